"""What requests may carry, and finding the things that they name. Pages and API share both."""

from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Annotated, TypeVar

from fastapi import HTTPException, Query
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator
from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.domain.alerts import LONGEST_SILENCE, Incident
from monitor.domain.runs import Run
from monitor.domain.text import storable
from monitor.review.editing import with_edits
from monitor.store import incidents, runs
from monitor.store.targets import Silence
from monitor.web.prefix import OWN_PATH
from monitor.web.service import Service

T = TypeVar("T")

_CLOCK_SKEW = timedelta(minutes=5)


def _in_utc(at: datetime) -> datetime:
    if not 1970 <= at.year < 9999:
        raise ValueError("expected a time since 1970")
    return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)


def _plain_line_breaks(text: object) -> object:
    """A browser sends each as two characters, though it counts one against `maxlength`."""
    return text.replace("\r\n", "\n") if isinstance(text, str) else text


Line = Annotated[str, Field(max_length=500), AfterValidator(storable)]
Paragraph = Annotated[str, Field(max_length=10_000), BeforeValidator(_plain_line_breaks), AfterValidator(storable)]
OwnPath = Annotated[str, AfterValidator(lambda path: path if OWN_PATH.fullmatch(path) else "")]
Instant = Annotated[datetime, AfterValidator(_in_utc)]
PageNumber = Annotated[int, Query(alias="page", ge=1, le=1_000_000)]
RowId = Annotated[int, Field(ge=0, lt=2**31)]
Offset = Annotated[int, Query(ge=0, le=10_000_000)]
Limit = Annotated[int, Query(ge=1, le=1000)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, use_attribute_docstrings=True)


class RunRequest(Body):
    """Empty: a run takes its endpoint and eval set from the configuration alone."""


class Marker(Body):
    label: Annotated[str, Field(min_length=1, max_length=200), AfterValidator(storable)]
    """What was deployed, such as `index v42`."""
    at: Instant | None = None
    """When; now if left out. UTC unless it has an offset."""
    run: bool = False
    """Also queue a run, to check the deployment now."""

    @field_validator("at")
    @classmethod
    def _has_happened(cls, at: datetime | None) -> datetime | None:
        if at and at > datetime.now(UTC) + _CLOCK_SKEW:
            raise ValueError("it is in the future")
        return at


class Signed(Body):
    by: Annotated[str, Field(max_length=100), AfterValidator(storable)] = ""
    """Who is doing this. There is one token for everyone, so it is taken on trust."""


class Acceptance(Signed):
    reason: Line = ""
    """Why, for whoever looks later."""


class SilenceRequest(Body):
    hours: float = Field(gt=0, le=LONGEST_SILENCE / timedelta(hours=1))
    """How long to hold back the target's alerts."""
    reason: Line = ""
    """Why, for whoever looks later."""

    @property
    def silence(self) -> Silence:
        return Silence(datetime.now(UTC) + timedelta(hours=self.hours), self.reason)


def found(value: T | None, what: str) -> T:
    if value is None:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no {what}.")
    return value


def configured(service: Service, name: str) -> TargetSettings | None:
    return next((each for each in service.monitor.config.targets if each.name == name), None)


def find_settings(service: Service, name: str) -> TargetSettings:
    return found(configured(service, name), f"target {name[:100]!r} in the configuration")


def find_target(service: Service, name: str) -> Target:
    """For what needs the eval set."""
    find_settings(service, name).require_dataset()
    return edited_target(service, name)


def edited_target(service: Service, name: str) -> Target:
    """One that has only traffic has the cases that people have added, which can become its first eval set."""
    with service.monitor.database.read() as connection:
        return with_edits(connection, readable_target(service, name))


def target_if_readable(service: Service, connection: Connection, name: str) -> Target | None:
    return (target := service.targets.get(name)) and with_edits(connection, target)


def readable_target(service: Service, name: str) -> Target:
    """As its file has it."""
    if target := service.targets.get(find_settings(service, name).name):
        return target
    raise HTTPException(HTTPStatus.CONFLICT, f"The eval set of {name} cannot be read. Its open incident says why.")


def find_run(connection: Connection, run_id: int) -> Run:
    return found(runs.get(connection, run_id), f"run {run_id}")


def find_incident(connection: Connection, incident_id: str) -> Incident:
    return found(incidents.get(connection, incident_id), "such incident")
