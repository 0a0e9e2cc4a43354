"""When traffic is due to be checked, and why it is not being measured. `status` imports this: keep it light."""

from datetime import UTC, datetime, time, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.traffic import RECENT_DAYS, TrafficReport, period_of
from monitor.store import traffic

UNFINISHED = "The last check has not finished, so these figures are from the one before."


def is_due(connection: Connection, target: str, now: datetime) -> bool:
    """Whether the day's work is."""
    report = traffic.report(connection, target)
    if report is None or ((last := _sound(report.checked_at)) and last.date() >= now.date()):
        return False
    return traffic.count(connection, target, until=now) > 0


def is_watch_due(connection: Connection, target: str, now: datetime) -> bool:
    """Whether a period has ended since the signals were last looked at."""
    report = traffic.report(connection, target)
    if report is None or ((last := _sound(report.watched_at)) and period_of(last) >= period_of(now)):
        return False
    return traffic.count(connection, target, now - timedelta(days=RECENT_DAYS), now) > 0


def due_at(connection: Connection, target: TargetSettings) -> datetime | None:
    """The schedule's first slot after the UTC day of the last check, if there has been one."""
    report = traffic.report(connection, target.name)
    last = _sound(report.checked_at) if report else None
    return target.timetable.next_after(datetime.combine(last.date(), time(23, 59, 59), UTC)) if last else None


def lapses(connection: Connection, target: str, now: datetime, *, may_take: timedelta | None = None) -> list[str]:
    """Why the traffic is not being measured. A check that has not finished counts as broken after `may_take`."""
    if not traffic.count(connection, target, now - timedelta(days=RECENT_DAYS)):
        return [f"No record of traffic has come in the last {RECENT_DAYS} days."]
    report = traffic.report(connection, target) or TrafficReport()
    if (last := _sound(report.checked_at)) is None:
        return ["Its traffic has not been checked yet."]
    under_way = may_take is not None and now - last <= may_take
    return [each for each in report.problems if not (under_way and each == UNFINISHED)]


def _sound(at: datetime | None) -> datetime | None:
    """What a clock that was ahead has dated must not hold up the checks until then."""
    return None if at and at > datetime.now(UTC) + timedelta(days=1) else at
