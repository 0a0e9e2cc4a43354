"""Reading the configuration file, and the eval sets that it names."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.settings import Config, suggestion
from monitor.config.targets import Target, TargetSettings
from monitor.datasets.load import load_eval_set
from monitor.datasets.rows import Unreadable
from monitor.datasets.yaml_files import yaml_documents
from monitor.domain.cases import Case
from monitor.domain.errors import InputError

MAX_BYTES = 16 * 2**20
_ERRORS_SHOWN = 10
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:file:(?P<file>[^}]+)|(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?)\}|\$\{")
_TYPED = re.compile(r"true|false|True|False|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")

Place = tuple[str | int, ...]


def load_config(path: Path, *, ignore: Collection[str] = ()) -> Config:
    """Read and check a file. Sections named in `ignore` keep their defaults, so their secrets need not be there."""
    folder, sources = path.absolute().parent, [path]
    try:
        written = {key: value for key, value in _document(path).items() if key not in ignore}
        config = Config.model_validate(expanded(written, (), folder, sources), context={"folder": folder})
    except (InputError, Unreadable) as error:
        raise InputError(f"{path}: {error}") from None
    except ValidationError as error:
        problems = [_explained(details) for details in error.errors()[:_ERRORS_SHOWN]]
        raise InputError(f"{path}: " + "\n  ".join(problems)) from None
    config._folder, config._sources = folder, tuple(sources)
    return config


def load_target(config: Config, settings: TargetSettings, cases: Sequence[Case] = ()) -> Target:
    """Read the target's eval set, unless its `cases` are given."""
    return Target(
        settings=settings,
        cases=cases or load_eval_set(settings.dataset, settings.columns).cases,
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


def _document(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError("there is no such file. Name one with --config, or write one with `rag-monitor init URL`")
    documents = yaml_documents(_text(path), _unquoted, max_aliased=MAX_BYTES)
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
            return _text(sources[-1]).strip()
        if not (name := reference["name"]):
            raise InputError(f"{_dotted(place)}: write ${{NAME}} or ${{file:PATH}}, or $${{ for the characters ${{")
        if reference["default"] is not None:
            return os.environ.get(name) or reference["default"]
        if name not in os.environ:
            raise InputError(f"{_dotted(place)}: the environment variable {name} is not set")
        return os.environ[name]

    if isinstance(value, dict):
        return {key: expanded(item, (*place, key), folder, sources) for key, item in value.items()}
    if isinstance(value, list):
        return [expanded(item, (*place, index), folder, sources) for index, item in enumerate(value)]
    return _REFERENCE.sub(fill, value) if isinstance(value, str) else value


def _explained(details: ErrorDetails) -> str:
    problem = details["msg"].removeprefix("Value error, ")
    match details["type"]:
        case "extra_forbidden":
            problem = f"unknown setting{suggestion(str(details['loc'][-1]), _keys(Config.model_json_schema()))}"
        case "missing":
            problem = "this setting is required"
        case "string_type":
            problem = "expected text; put it in quotes"
        case "model_type" | "dict_type":
            problem = "expected a mapping of settings"
        case "tuple_type":
            problem = "expected a list"
    return f"{_dotted(details['loc'])}: {problem}" if details["loc"] else problem


def _keys(schema: dict[str, Any]) -> Iterator[str]:
    return (key for section in (schema, *schema["$defs"].values()) for key in section.get("properties", ()))


def _dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
