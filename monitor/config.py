"""YAML and environment to settings. Each part owns the model of its own section."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from monitor.channels.settings import AlertSettings
from monitor.datasets.rows import Unreadable
from monitor.datasets.yaml_files import yaml_documents
from monitor.domain.alerts import CONFIGURATION
from monitor.domain.errors import InputError
from monitor.domain.metrics import DEFAULT_METRICS, is_built_in
from monitor.domain.settings import Section, Share
from monitor.pipeline.settings import TargetSettings
from monitor.scorers.llm.settings import JudgeSettings
from monitor.scorers.local.settings import LocalJudgeSettings, SasSettings

if TYPE_CHECKING:
    from monitor.store.database import Database

MAX_BYTES = 16 * 2**20
_ERRORS_SHOWN = 10
_REFERENCE = re.compile(r"\$\$\{|\$\{(?:file:(?P<file>[^}]+)|(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?)\}|\$\{")
_TYPED = re.compile(r"true|false|True|False|-?(0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")

Place = tuple[str | int, ...]


class ServerSettings(Section):
    """Where the daemon listens, and who may see its pages and API."""

    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback, the pages and the API are served only with a token."""
    port: int = Field(default=9464, ge=1, le=65535)
    """The one port for metrics, health, pages and API."""
    token: SecretStr | None = Field(default=None, min_length=1)
    """Needed for everything but /metrics, /healthz and /readyz."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s@?#]+$")
    """The address at which people reach the pages, for the links in alerts."""

    @property
    def link_root(self) -> str:
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(self.host, self.host)
        return (self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}").rstrip("/")


class Config(Section):
    """The configuration of rag-monitor."""

    database: SecretStr = SecretStr("sqlite:///monitor.db")
    """sqlite:///FILE, or postgresql://USER:PASSWORD@HOST/NAME."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    judge: JudgeSettings | None = None
    """Leave it out to judge with local models."""
    local_judge: LocalJudgeSettings = Field(default_factory=LocalJudgeSettings)
    sas: SasSettings = Field(default_factory=SasSettings)
    pass_marks: dict[str, Share] = Field(default_factory=dict)
    """The score at which a case passes a metric. It is 0.7 unless set; precision, nDCG and MRR have none."""
    targets: tuple[TargetSettings, ...] = ()
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    parallel_runs: int = Field(default=16, ge=1, le=256)
    """How many targets one process checks at once. Each holds a PostgreSQL connection while it runs."""
    retention_days: int | None = Field(default=None, ge=1, le=36500)
    """Drop the text of answers, passages and reasons older than this. Scores stay. By default all is kept."""

    _folder: Path = PrivateAttr(default=Path())
    _sources: tuple[Path, ...] = PrivateAttr(default=())

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that were read: the configuration and its mounted secrets."""
        return self._sources

    @property
    def database_file(self) -> Path | None:
        scheme, _, path = self.database.get_secret_value().partition(":///")
        return self._folder / path if scheme.startswith("sqlite") else None

    def open_database(self) -> "Database":
        from monitor.store.database import Database

        return Database(self.database.get_secret_value(), self._folder)

    def watches(self, name: str) -> bool:
        """False for a target that was removed, whose history and incidents are still stored."""
        return name == CONFIGURATION or any(target.name == name for target in self.targets)

    def select(self, name: str | None) -> tuple[TargetSettings, ...]:
        """The named target, or all of them."""
        if not self.targets:
            raise InputError("The configuration has no targets. `rag-monitor init URL` writes one.")
        if chosen := tuple(target for target in self.targets if name in (None, target.name)):
            return chosen
        raise InputError(f"There is no target {name!r}. There are: {self._names()}.")

    def select_one(self, name: str | None) -> TargetSettings:
        target, *others = self.select(name)
        if others:
            raise InputError(f"Choose a target with --target. There are: {self._names()}.")
        return target

    def metrics_of(self, target: TargetSettings | None) -> tuple[str, ...]:
        """What to score: the target's list, or else the defaults with every metric that the configuration names."""
        if target and target.metrics:
            return tuple(dict.fromkeys(target.metrics))
        named = [*target.floors, *target.pass_marks] if target else []
        return tuple(dict.fromkeys([*DEFAULT_METRICS, *self._custom_metrics(), *self.pass_marks, *named]))

    def pass_marks_of(self, target: TargetSettings | None) -> dict[str, float]:
        return self.pass_marks | (target.pass_marks if target else {})

    def require_known_metrics(self, metrics: Iterable[str], where: str) -> None:
        known = [*DEFAULT_METRICS, *self._custom_metrics()]
        for metric in metrics:
            if metric not in known and not is_built_in(metric):
                raise InputError(f"{where}: there is no metric {metric!r}{_suggestion(metric, known)}")

    def _custom_metrics(self) -> Collection[str]:
        return self.judge.custom_metrics if self.judge else ()

    def _names(self) -> str:
        return ", ".join(target.name for target in self.targets)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        self.require_known_metrics(self.pass_marks, "pass_marks")
        names: set[str] = set()
        for index, target in enumerate(self.targets):
            where = f"targets[{index}]"
            if target.name in names:
                raise ValueError(f"{where}.name: there is already a target {target.name!r}")
            names.add(target.name)
            for key in "metrics", "floors", "pass_marks":
                self.require_known_metrics(getattr(target, key) or (), f"{where}.{key}")
            if unscored := [metric for metric in target.floors if metric not in self.metrics_of(target)]:
                raise ValueError(f"{where}.floors: {unscored[0]} has a floor but is not in `metrics`")
        self.alerts.require_known_targets(names | {CONFIGURATION})
        return self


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
            problem = f"unknown setting{_suggestion(str(details['loc'][-1]), _keys(Config.model_json_schema()))}"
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


def _suggestion(word: str, known: Iterable[str]) -> str:
    closest = get_close_matches(word, set(known), n=1, cutoff=0.7)
    if closest == [word]:
        return " here; check its indentation"
    return f"; did you mean {closest[0]}?" if closest else ""


def _dotted(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).lstrip(".")
