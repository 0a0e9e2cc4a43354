"""An entry of `targets` in the configuration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, TypeVar
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, ValidationError, model_validator
from pydantic_core import InitErrorDetails

from monitor.config.canary import CanarySettings
from monitor.config.schedule import Schedule, cron_fields
from monitor.config.traffic import TrafficSettings
from monitor.datasets.settings import Columns
from monitor.detection.settings import DetectionSettings
from monitor.domain.cases import Case
from monitor.domain.edits import CaseEdit
from monitor.domain.errors import InputError
from monitor.domain.settings import ConfigPath, Share
from monitor.endpoints.settings import EndpointSettings
from monitor.scorers.checks.settings import Checks

T = TypeVar("T")

MIN_COVERAGE = 0.9


class TargetSettings(DetectionSettings):
    """A RAG system to watch."""

    name: str = Field(pattern=r"^\w[\w. -]{0,62}$")
    """Names the target in alerts and metrics. Its history is kept under this name."""
    dataset: ConfigPath | None = None
    """The eval set: JSON Lines, JSON, YAML, CSV, TSV or xlsx. Omit it and `endpoint` to watch only traffic."""
    columns: Columns = Field(default_factory=dict)
    """Our field names mapped to the file's columns, where they are not recognised."""
    endpoint: EndpointSettings | None = None
    """How to ask the system. With no `endpoint` either, only traffic is watched."""
    schedule: Annotated[str, AfterValidator(cron_fields)] = "0 6 * * *"
    """When to run, as in a crontab. If both a day of the month and a weekday are given, either one fires."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The time zone of the schedule, such as Europe/Berlin."""
    metrics: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Leave it out for all that apply. If listed, only these and `checks` run or load."""
    checks: Checks = Field(default_factory=dict)
    """Metrics of your own that need no model: a pattern, a length, a JSON Schema or a Python function."""
    pass_marks: dict[str, Share] = Field(default_factory=dict)
    """The score at which a case passes a metric, for this target alone."""
    min_coverage: float = Field(default=MIN_COVERAGE, gt=0, le=1)
    """The share of cases that must be answered and graded for a run to have measured."""
    remind_after_days: float = Field(default=7, gt=0, le=3650)
    """How long an open incident stays quiet before a reminder."""
    max_latency_seconds: float | None = Field(default=None, gt=0)
    """Raise endpoint_slow above this 95th percentile, as well as when the median doubles."""
    review_size: int = Field(default=30, ge=0, le=500)
    """How many answers are drawn at random each month for people to review. 0 draws none."""
    judge_anchors: int = Field(default=10, ge=0, le=100)
    """How many frozen answers each run grades again to see whether the judge has moved. 0 turns that off."""
    trace_url: str | None = Field(default=None, pattern=r"^https?://\S*\{trace_id\}\S*$")
    """A trace's address in your own tool, with {trace_id} in it. Pages and alerts then link to traces."""
    canary: CanarySettings | None = None
    """Checks between runs, which find a fault in minutes. Off unless set."""
    traffic: TrafficSettings = Field(default_factory=TrafficSettings)
    """How the answers that real users get are taken in, kept and watched."""

    @model_validator(mode="after")
    def _probed_or_not(self) -> Self:
        missing = [name for name in ("dataset", "endpoint") if getattr(self, name) is None]
        if missing and (self.dataset or self.endpoint or self.canary):
            errors = [InitErrorDetails(type="missing", loc=(name,), input=None) for name in missing]
            raise ValidationError.from_exception_data(type(self).__name__, errors)
        return self

    @property
    def is_traffic_only(self) -> bool:
        return self.endpoint is None

    def has_dataset(self, file: Path) -> bool:
        return self.dataset is not None and self.dataset.resolve() == file.resolve()

    def require_dataset(self) -> Path:
        return self._required(self.dataset)

    def require_endpoint(self) -> EndpointSettings:
        return self._required(self.endpoint)

    def _required(self, setting: T | None) -> T:
        if setting is None:
            raise InputError(
                f"Only the traffic of {self.name} is watched. Give it a `dataset` and an `endpoint` first."
            )
        return setting

    @property
    def timetable(self) -> Schedule:
        return Schedule(self.schedule, self.timezone)

    @property
    def canary_timetable(self) -> Schedule | None:
        return Schedule(self.canary.schedule, self.timezone) if self.canary else None

    @property
    def service_names(self) -> tuple[str, ...]:
        return (self.name,) if self.traffic.service_names is None else self.traffic.service_names

    def trace_link(self, trace_id: str | None) -> str | None:
        return self.trace_url.replace("{trace_id}", quote(trace_id, safe="")) if self.trace_url and trace_id else None


@dataclass(frozen=True, kw_only=True)
class Target:
    """A target with its eval set read and the configuration's defaults applied."""

    settings: TargetSettings
    cases: Sequence[Case]
    metrics: Sequence[str]
    pass_marks: Mapping[str, float]
    # Set by `review.editing.with_edits`, after which `cases` are those in force.
    in_file: Sequence[Case] | None = None
    edits: Sequence[CaseEdit] = ()

    @property
    def name(self) -> str:
        return self.settings.name
