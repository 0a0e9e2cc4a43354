"""The configuration as a whole. Each part owns the model of its own section."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from pydantic import Field, PrivateAttr, SecretStr, field_validator, model_validator

from monitor.channels.settings import AlertSettings
from monitor.config.report import ReportSettings
from monitor.config.targets import TargetSettings
from monitor.domain.alerts import CONFIGURATION
from monitor.domain.errors import InputError
from monitor.domain.metrics import DEFAULT_METRICS, metric_named
from monitor.domain.network import is_loopback, origin_of
from monitor.domain.settings import Section, Share
from monitor.scorers.checks.settings import Checks, CheckSettings
from monitor.scorers.llm.settings import JudgeSettings
from monitor.scorers.local.settings import LocalJudgeSettings, LocalWriterSettings, SasSettings

if TYPE_CHECKING:
    from monitor.store.database import Database

PROXY_ADVICE = "Set server.token, or server.proxy_signs_in if the proxy signs people in itself."


class ServerSettings(Section):
    """Where the daemon listens, and who may see its pages and API."""

    host: str = "127.0.0.1"
    """The address to listen on. Beyond loopback, the pages and the API are served only with a token."""
    port: int = Field(default=9464, ge=1, le=65535)
    """The one port for metrics, health, pages and API."""
    token: SecretStr | None = Field(default=None, min_length=1)
    """Needed for everything but /healthz, /readyz and a direct scrape of /metrics."""
    proxy_signs_in: bool = False
    """Set it if your proxy signs people in itself. A request that came through it is then treated as a direct one."""
    public_url: str | None = Field(default=None, pattern=r"^https?://[^\s@?#]+$")
    """The address at which people reach the pages, for the links in alerts."""

    @field_validator("public_url")
    @classmethod
    def _has_a_host(cls, url: str | None) -> str | None:
        if url:
            origin_of(url)
        return url

    @property
    def link_root(self) -> str:
        host = {"0.0.0.0": "localhost", "::": "localhost"}.get(self.host, self.host)
        return (self.public_url or f"http://{f'[{host}]' if ':' in host else host}:{self.port}").rstrip("/")

    @property
    def public_host(self) -> str | None:
        """The host of `public_url`, unless only this machine can use it."""
        host = urlsplit(self.public_url or "").hostname
        return host if host and not is_loopback(host) else None

    @property
    def dead_links_notice(self) -> str | None:
        """Why the links in alerts will be refused, if they will."""
        if self.token or not self.public_host:
            return None
        if not is_loopback(self.host):
            return "The pages at server.public_url stay closed until server.token is set."
        return None if self.proxy_signs_in else f"server.public_url is reached through a proxy. {PROXY_ADVICE}"


class Config(Section):
    """The configuration of rag-monitor."""

    database: SecretStr = SecretStr("sqlite:///monitor.db")
    """sqlite:///FILE, or postgresql://USER:PASSWORD@HOST/NAME."""
    server: ServerSettings = Field(default_factory=ServerSettings)
    """Where the daemon listens, and who may see its pages and API."""
    judge: JudgeSettings | None = None
    """Leave it out to judge with local models."""
    local_judge: LocalJudgeSettings = Field(default_factory=LocalJudgeSettings)
    """The models that judge answers when there is no `judge`."""
    local_writer: LocalWriterSettings = Field(default_factory=LocalWriterSettings)
    """The models that write an eval set when there is no `judge`."""
    sas: SasSettings = Field(default_factory=SasSettings)
    """The model behind the metric `sas`, semantic answer similarity."""
    checks: Checks = Field(default_factory=dict)
    """Checks for every target, and for `score`."""
    pass_marks: dict[str, Share] = Field(default_factory=dict)
    """The score at which a case passes a metric. It is 0.7 unless set; precision, nDCG and MRR have none."""
    targets: tuple[TargetSettings, ...] = ()
    """The RAG systems to watch."""
    alerts: AlertSettings = Field(default_factory=AlertSettings)
    """Where alerts go."""
    report: ReportSettings = Field(default_factory=ReportSettings)
    """When and where the weekly report is sent."""
    parallel_runs: int = Field(default=16, ge=1, le=256)
    """How many targets one process checks at once. Each holds a PostgreSQL connection while it runs."""
    retention_days: int | None = Field(default=None, ge=1, le=36500)
    """Drop the text of answers, passages and reasons older than this. Scores stay. By default all is kept."""

    _folder: Path = PrivateAttr(default=Path())
    _sources: tuple[Path, ...] = PrivateAttr(default=())
    _written_token: object = PrivateAttr(default=None)  # before any ${...} is filled in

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

    def select_probed(self, name: str | None) -> tuple[TargetSettings, ...]:
        """The same, passing over those that have only traffic, unless that leaves none."""
        chosen = self.select(name)
        return tuple(target for target in chosen if not target.is_traffic_only) or chosen

    def select_one(self, name: str | None) -> TargetSettings:
        target, *others = self.select(name)
        if others:
            raise InputError(f"Choose a target with --target. There are: {self._names()}.")
        return target

    def metrics_of(self, target: TargetSettings | None) -> tuple[str, ...]:
        """What to score: the target's list, or else the defaults with every metric that the configuration names."""
        checks = [*self.checks, *(target.checks if target else ())]
        if target and target.metrics:
            return tuple(dict.fromkeys([*target.metrics, *checks]))
        named = [*target.floors, *target.pass_marks] if target else []
        return tuple(dict.fromkeys([*DEFAULT_METRICS, *self._custom_metrics(), *checks, *self.pass_marks, *named]))

    def checks_among(self, metrics: Iterable[str], target: str | None) -> dict[str, CheckSettings]:
        """The target's own come first, then those of the whole configuration, and then another target's."""
        nearest = self.checks | next((each.checks for each in self.targets if each.name == target), {})
        found = {}
        for name in metrics:
            elsewhere = [each.checks[name] for each in self.targets if name in each.checks]
            if name not in nearest and any(check != elsewhere[0] for check in elsewhere):
                raise InputError(f"The check {name} differs between targets. Choose one with --target.")
            if name in nearest or elsewhere:
                found[name] = nearest.get(name) or elsewhere[0]
        return found

    def pass_marks_of(self, target: TargetSettings | None) -> dict[str, float]:
        return self.pass_marks | (target.pass_marks if target else {})

    def require_known_metrics(self, metrics: Iterable[str], where: str, *, quoting: bool = False) -> None:
        """Nothing from the configuration is quoted, as a typo can put a secret anywhere."""
        known = [*DEFAULT_METRICS, *self._custom_metrics(), *self._check_names()]
        for number, metric in enumerate(metrics, 1):
            if metric not in known and metric_named(metric).custom:
                entry = repr(metric) if quoting else f"entry {number}"
                raise InputError(f"{where}: {entry} is not a metric{suggestion(metric, known)}")

    def _custom_metrics(self) -> Collection[str]:
        return self.judge.custom_metrics if self.judge else ()

    def _check_names(self) -> set[str]:
        return {*self.checks, *(name for target in self.targets for name in target.checks)}

    def _names(self) -> str:
        return ", ".join(target.name for target in self.targets)

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        self.require_known_metrics(self.pass_marks, "pass_marks")
        if not self._check_names().isdisjoint(self._custom_metrics()):
            raise ValueError("checks: one has the name of a metric under judge.custom_metrics; rename either")
        names: set[str] = set()
        for index, target in enumerate(self.targets):
            where = f"targets[{index}]"
            if target.name in names:
                raise ValueError(f"{where}.name: an earlier target has the same name")
            names.add(target.name)
            for key in "metrics", "floors", "pass_marks":
                self.require_known_metrics(getattr(target, key) or (), f"{where}.{key}")
            if unscored := [metric for metric in target.floors if metric not in self.metrics_of(target)]:
                raise ValueError(f"{where}.floors: {unscored[0]} has a floor but is not in `metrics`")
        self.alerts.require_known_targets(names | {CONFIGURATION})
        if any(names.isdisjoint([each]) for channel in self.report.channels.values() for each in channel.targets or ()):
            raise ValueError("report: a channel's `targets` has an entry that is not the name of a target")
        return self


def suggestion(word: str, known: Iterable[str]) -> str:
    closest = get_close_matches(word, set(known), n=1, cutoff=0.7)
    if closest == [word]:
        return " here; check its indentation"
    return f"; did you mean {closest[0]}?" if closest else ""
