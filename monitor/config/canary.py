"""A target's `canary` section."""

from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.config.schedule import cron_fields
from monitor.domain.settings import Section


class CanarySettings(Section):
    """A few steady cases asked between runs, and checked with no model. A confirmed change starts a full run."""

    schedule: Annotated[str, AfterValidator(cron_fields)] = "*/15 * * * *"
    """When to check, as in a crontab, in the target's time zone."""
    size: int = Field(default=5, ge=1, le=100)
    """Cases asked at each check."""
    max_runs_per_day: int = Field(default=4, ge=1, le=96)
    """The most runs that the canary may start in any 24 hours."""
