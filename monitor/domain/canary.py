"""What one canary check leaves for the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True, kw_only=True)
class CanaryState:
    """A stored format. Cases go by their keys."""

    checked_at: datetime | None = None
    cursor: int = 0  # how far round the steady cases the checks have come
    set_aside: Mapping[str, datetime] = field(default_factory=dict)  # cases that changed lately, and when
    changed: Mapping[str, datetime] = field(default_factory=dict)  # those confirmed since the last run
    runs_started: tuple[datetime, ...] = ()  # in the last day
