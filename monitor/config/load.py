"""Reading the configuration file, and the eval sets that it names."""

import json
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError

from monitor.config.mistakes import Mistake, Place, explained, mistakes_in, shown_key
from monitor.config.settings import Config, ServerSettings
from monitor.config.targets import Target, TargetSettings
from monitor.datasets.load import load_eval_set
from monitor.datasets.rows import Unreadable
from monitor.datasets.yaml_files import yaml_documents
from monitor.domain.cases import Case
from monitor.domain.errors import InputError

MAX_BYTES = 16 * 2**20
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:file:(?P<file>[^}]+)|(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?)\}|\$\{")
_PLAIN_FILE_NAME = re.compile(r"^[\w .-]+\.[A-Za-z]{2,5}$")  # any other may have had a secret run into it
_TYPED = re.compile(r"true|false|True|False|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


def load_config(path: Path, *, ignore: Collection[str] = (), if_available: Collection[str] = ()) -> Config:
    """Read and check a file.

    Sections named in `ignore` keep their defaults, so their secrets need not be there. Those in `if_available` do so
    only if a secret is missing.
    """
    folder, sources = path.absolute().parent, [path]
    # A command that sends no alert needs none of the report's secrets either.
    if "alerts" in (*ignore, *if_available):
        if_available = (*if_available, "report")
    try:
        if not path.exists():
            raise InputError("there is no such file. Name one with --config, or write one with `rag-monitor init URL`")
        text = _text(path)
        written = {key: value for key, value in _document(text).items() if key not in ignore}
        config = Config.model_validate(expanded(written, (), folder, sources), context={"folder": folder})
    except Mistake as mistake:
        if (section := str(mistake.place[0])) in if_available:
            return load_config(path, ignore=(*ignore, section), if_available=if_available)
        raise InputError(f"{path}: {explained([mistake], text)}") from None
    except (InputError, Unreadable) as error:
        raise InputError(f"{path}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {explained(mistakes_in(error), text)}") from None
    config._folder, config._sources, config._written_token = folder, tuple(sources), _written_token(written)
    return config


def load_token(path: Path, last_good: Config) -> SecretStr | None:
    """`server.token` alone, even from a file with a mistake in it, or else from where the last good version took it."""
    written = last_good._written_token
    with suppress(InputError, Unreadable):
        written = _written_token(_document(_text(path))) or written
    with suppress(InputError, ValidationError):
        return ServerSettings.model_validate({"token": expanded(written, (), path.absolute().parent, [])}).token
    return None


def _written_token(document: dict[str, Any]) -> object:
    return server.get("token") if isinstance(server := document.get("server"), dict) else None


def load_target(config: Config, settings: TargetSettings, cases: Sequence[Case] = ()) -> Target:
    """Read the target's eval set, unless its `cases` are given."""
    dataset = settings.require_dataset()
    if not (cases or _PLAIN_FILE_NAME.search(dataset.name) or dataset.exists()):
        raise InputError(f"The dataset of {settings.name}: there is no such file.")
    cases = cases or load_eval_set(dataset, settings.columns).cases
    settings.require_endpoint().require_context(cases)
    return _with_defaults(config, settings, cases)


def load_watched(config: Config, settings: TargetSettings) -> Target:
    """The same, where a target that has only traffic will do. That one has no cases."""
    return _with_defaults(config, settings, ()) if settings.is_traffic_only else load_target(config, settings)


def _with_defaults(config: Config, settings: TargetSettings, cases: Sequence[Case]) -> Target:
    return Target(
        settings=settings,
        cases=cases,
        metrics=config.metrics_of(settings),
        pass_marks=config.pass_marks_of(settings),
    )


def editor_schema() -> dict[str, Any]:
    """The JSON Schema of the file as it is written, where any number or choice may also be a ${...} reference."""

    def widened(node: Any) -> Any:
        if isinstance(node, list):
            return [widened(item) for item in node]
        if not isinstance(node, dict):
            return node
        node = {key: widened(value) for key, value in node.items()}
        if node.get("writeOnly"):
            node.pop("default", None)  # it would read as asterisks
        if node.get("type") in ("integer", "number", "boolean") or "enum" in node or "pattern" in node:
            told = {key: node.pop(key) for key in ("title", "description", "default") if key in node}
            return told | {"anyOf": [node, {"type": "string", "pattern": r"\$\{"}]}
        return node

    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {**dialect, **widened(Config.model_json_schema()), "patternProperties": {"^x-": {}}}


def _document(text: str) -> dict[str, Any]:
    documents = yaml_documents(text, _unquoted, MAX_BYTES, shown_key)
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise InputError("expected one YAML mapping, with keys such as `targets`")
    # As in Compose, a key that starts with x- is a place for YAML anchors. One with nothing under it is as if absent.
    return {key: value for key, value in documents[0].items() if value is not None and not key.startswith("x-")}


def _unquoted(text: str) -> object:
    """Only JSON's numbers and booleans, so that `007` and `no` stay text."""
    return json.loads(text.lower()) if _TYPED.fullmatch(text) else text


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than {MAX_BYTES // 2**20} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as UTF-8") from None


def expanded(value: object, place: Place, folder: Path, sources: list[Path]) -> object:
    """Fill in ${...} after parsing, so that no variable's value is ever read as YAML."""

    def fill(reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        if reference["file"]:
            sources.append(folder / reference["file"])
            try:
                return _text(sources[-1]).strip()
            except InputError as error:
                raise Mistake(place, str(error)) from None
        if not (name := reference["name"]):
            raise Mistake(place, "write ${NAME} or ${file:PATH}, or $${ for the characters ${")
        if reference["default"] is not None:
            return os.environ.get(name) or reference["default"]
        if name not in os.environ:
            raise Mistake(place, f"the environment variable {name} is not set")
        return os.environ[name]

    if isinstance(value, dict):
        return {key: expanded(item, (*place, key), folder, sources) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, (*place, index), folder, sources) for index, item in enumerate(value)]
    return _REFERENCE.sub(fill, value) if isinstance(value, str) else value
