"""Keeping a target's history in order when the clock has been wrong."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.schedule import is_in_the_future
from monitor.domain.text import moment
from monitor.store import redating, runs, targets

log = logging.getLogger(__name__)

_TICK = timedelta(milliseconds=1)
_WEEK = timedelta(days=7)
_LONGEST_USUAL_GAP = timedelta(days=32)  # between the runs of a monthly schedule


def time_for_run(connection: Connection, target: str, now: datetime) -> datetime:
    """When a run that begins now is dated: always after all that the target has stored.

    What a clock that was ahead has dated in the future moves back. If it is likelier that the clock is behind now, the
    history keeps its dates.
    """
    if not (ahead := redating.times_after(connection, target, now)):
        return now
    first, last, earlier = ahead[0], ahead[-1], runs.last_started_before(connection, target, now)
    room = now - earlier if earlier else _WEEK
    # Runs made by a clock that was ahead would fit in since the last sound one, or else lie far beyond it.
    was_ahead = last - first < room or (earlier and first - earlier > _LONGEST_USUAL_GAP)
    if not (was_ahead and is_in_the_future(last, now)):
        return last + _TICK
    log.warning("A clock that was ahead dated runs of %s up to %s. They are moved back.", target, moment(last))
    scale = min(1, 0.9 * room / (last - first + _TICK))

    def moved(at: datetime) -> datetime:
        return at if at <= now else min(now - _TICK - (last - max(at, first)) * scale, now)

    targets.hold(connection, target)
    redating.move_back(connection, target, moved, now)
    redating.shorten_silence(connection, target, last - now, now)
    return now


def time_for_retention(connection: Connection, target: str, now: datetime) -> datetime:
    """A long gap between runs may be a clock that jumped. Deleting cannot be undone, so it then waits a week."""
    settled = runs.last_started_before(connection, target, now - _WEEK)
    return settled if settled and now - settled > _WEEK + _LONGEST_USUAL_GAP else now
