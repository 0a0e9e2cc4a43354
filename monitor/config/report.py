"""The `report` section."""

from collections.abc import Sequence
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, model_validator

from monitor.channels.settings import ChatSettings, EmailSettings, one_or_more
from monitor.config.schedule import Schedule, cron_fields
from monitor.domain.digest import digest
from monitor.domain.settings import Section

MAX_DAYS = 366


class ReportSettings(Section):
    """The report for people who are not on call. It is sent only if it has a channel."""

    schedule: Annotated[str, AfterValidator(cron_fields)] = "0 8 * * 1"
    """When the daemon sends it, as in a crontab."""
    timezone: ZoneInfo = ZoneInfo("UTC")
    """The time zone of the schedule, and of the report's dates."""
    days: int = Field(default=7, ge=1, le=MAX_DAYS)
    """How many days it covers."""
    email: Annotated[tuple[EmailSettings, ...], one_or_more(EmailSettings)] = ()
    """As under `alerts`. The report with its charts is attached."""
    slack: Annotated[tuple[ChatSettings, ...], one_or_more(ChatSettings)] = ()
    """As under `alerts`."""

    @property
    def timetable(self) -> Schedule:
        return Schedule(self.schedule, self.timezone)

    @property
    def channels(self) -> dict[str, EmailSettings | ChatSettings]:
        """By a name that holds no secret, and does not depend on a place in a list."""
        by_type: dict[str, Sequence[EmailSettings | ChatSettings]] = {"email": self.email, "slack": self.slack}
        return {
            f"{kind}:{digest(each.destination, each.targets)[:8]}": each
            for kind, entries in by_type.items()
            for each in entries
        }

    @model_validator(mode="after")
    def _has_no_filters_of_alerts(self) -> Self:
        if any(each.model_fields_set & {"kinds", "min_severity"} for each in (*self.email, *self.slack)):
            raise ValueError("`kinds` and `min_severity` choose among alerts; a report takes only `targets`")
        return self
