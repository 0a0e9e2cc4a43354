"""Turning the text of shared options into values."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from monitor.datasets.settings import FIELDS, Columns
from monitor.domain.errors import InputError
from monitor.domain.metrics import CORRECTNESS

if TYPE_CHECKING:
    from monitor.config.settings import Config

Field = TypeVar("Field", bound=str)


def files_of(config: "Config") -> list[Path]:
    """What no output may replace: the configuration, its mounted secrets, the eval sets and the database."""
    return [*config.sources, *filter(None, [*(target.dataset for target in config.targets), config.database_file])]


def parse_pass_rates(options: list[str] | None) -> dict[str, float]:
    rates = {}
    for option in options or ():
        named, _, share = option.rpartition("=")
        metric = named.strip() or CORRECTNESS
        if not re.fullmatch(r"\s*(0?\.[0-9]+|0|1(\.0*)?)\s*", share):
            raise InputError(
                f"--min-pass-rate {option}: expected a share from 0 to 1, such as 0.9 or faithfulness=0.9."
            )
        rates[metric] = float(share)
    return rates


def parse_time(text: str | None, option: str) -> datetime | None:
    """An ISO 8601 date or time. Without a zone it is UTC."""
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        written = datetime.fromisoformat(text)
        moment = written.astimezone(UTC) if written.tzinfo else written.replace(tzinfo=UTC)
        if moment.year >= 1970:
            return moment
    raise InputError(f"{option} {text}: expected an ISO 8601 time, such as 2026-03-02T06:00Z.")


def parse_columns(options: list[str] | None) -> Columns:
    return parse_mapping(options, FIELDS)


def parse_mapping(options: list[str] | None, fields: Sequence[Field]) -> dict[Field, str | None]:
    columns: dict[Field, str | None] = {}
    for option in options or ():
        given, equals, name = option.partition("=")
        field = next((field for field in fields if field == given.strip()), None)
        if field is None or not equals:
            raise InputError(f"--column {option}: write FIELD=NAME, where FIELD is one of {', '.join(fields)}.")
        if field in columns:
            raise InputError(f"--column gives {field} twice.")
        columns[field] = name.strip() or None
    return columns
