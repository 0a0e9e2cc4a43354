"""When a target is due, with the meaning that cron gives an expression."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RUNS_SAMPLED = 50
_CLOCK_SKEW = timedelta(minutes=1)


def is_in_the_future(at: datetime, now: datetime) -> bool:
    """By more than the clocks of two sound machines differ."""
    return at > now + _CLOCK_SKEW


def cron_fields(expression: str) -> str:
    """The five fields of an expression. Raises ValueError unless cron would take it and it ever fires."""
    fields = _SHORTHANDS.get(expression.strip().lower(), expression)
    if len(fields.split()) != 5:
        raise ValueError('expected five cron fields (minute, hour, day, month, weekday), such as "0 6 * * *"')
    try:
        next(CronSim(fields, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        raise ValueError(f"not a cron expression that can fire: {error}") from None
    except StopIteration:
        raise ValueError("this cron expression never fires") from None
    return fields


@dataclass(frozen=True, slots=True)
class Schedule:
    """Across a clock change a fixed time fires once, and a time that the change skips fires right after it."""

    fields: str
    zone: ZoneInfo

    def next_after(self, moment: datetime) -> datetime:
        # From inside a repeated hour, the first match by the wall clock can be one that has already passed.
        return next(slot for local in self._from(moment) if (slot := local.astimezone(UTC)) > moment)

    def is_due(self, last_run: datetime | None, now: datetime) -> bool:
        """A new target is due at once, and any number of missed slots make one run."""
        return last_run is None or is_in_the_future(last_run, now) or self.next_after(last_run) <= now

    def runs_per_day(self, now: datetime) -> float:
        first, *_, last = islice(self._from(now), _RUNS_SAMPLED + 1)
        return _RUNS_SAMPLED / ((last - first) / timedelta(days=1))

    def _from(self, moment: datetime) -> CronSim:
        return CronSim(self.fields, moment.astimezone(self.zone))
