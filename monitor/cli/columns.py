"""The `--column` option of the commands that read a file of cases."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from monitor.domain.errors import InputError

if TYPE_CHECKING:
    from monitor.datasets.settings import Columns

Field = TypeVar("Field", bound=str)

ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="Read FIELD from the column or dotted path NAME; with no NAME, leave it unread. May be repeated.",
    ),
]


def parse_columns(options: list[str] | None) -> "Columns":
    from monitor.datasets.settings import FIELDS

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
