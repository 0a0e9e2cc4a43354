"""Forgetting traffic, wherever its text has been copied. Only what people labelled stays."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.text import moment
from monitor.domain.traffic import GRACE_DAYS, period_of
from monitor.incidents.announce import Announcer
from monitor.review.sample import close_if_done
from monitor.store import counted_traces, incidents, targets, traces, traffic, traffic_copies, traffic_counts
from monitor.traffic import topic_names

log = logging.getLogger(__name__)

_LONGEST_USUAL_GAP, _WEEK = timedelta(days=8), timedelta(days=7)
_LONGEST_WAIT = timedelta(days=39)  # a monthly schedule comes back within this
_COUNTS_KEPT = timedelta(days=90)


def forget_old(
    connection: Connection,
    watched: Sequence[TargetSettings],
    announcer: Announcer,
    clock: datetime,
    as_of: datetime | None = None,
) -> None:
    """For every target that has had traffic, whether it is still configured or not."""
    traces.forget(connection, clock)  # the daemon does that too, but there may be none
    configured = {target.name: target.traffic.retention_days for target in watched}
    for name, stored_days in sorted(traffic.retentions(connection).items()):
        targets.hold(connection, name)
        traffic.keep_for(connection, name, days := configured.get(name, stored_days))
        trusted, doubted_since = trusted_time(*traffic.retention_clock(connection, name), clock)
        traffic.set_retention_clock(connection, name, trusted, doubted_since)
        now = min(as_of or trusted, trusted)
        cutoff = now - timedelta(days=days)
        traffic.forget(connection, name, cutoff, arrived_before=now - timedelta(days=min(days, GRACE_DAYS)))
        traces.forget_counts(connection, name, (now - _COUNTS_KEPT).date())
        counted_traces.forget(connection, name, now - _COUNTS_KEPT)
        # An open incident needs its frozen baseline.
        needed = min([now, *(each.since for each in incidents.still_open(connection, name))]) - _COUNTS_KEPT
        traffic_counts.forget(connection, name, topics_before=cutoff, counts_before=period_of(min(needed, cutoff)))
        topic_names.renew(connection, name)
        traffic_copies.forget_drafts(connection, name, cutoff)
        traffic_copies.forget_examples(connection, name)
        _forget_reviews(connection, name, announcer, now)
        _forget_quotes(connection, name, cutoff)


def trusted_time(
    last: datetime | None, doubted_since: datetime | None, clock: datetime
) -> tuple[datetime, datetime | None]:
    """The time to delete by, and since when the clock has been in doubt, given those of the last pass.

    A long gap may be a clock that jumped. Deleting cannot be undone, so it then waits a week.
    """
    if last is None or clock - last <= _LONGEST_USUAL_GAP:
        return clock, None
    if doubted_since is None or not timedelta(0) <= clock - doubted_since <= _LONGEST_WAIT:
        log.warning("Traffic was last pruned on %s. In case the clock is wrong, that waits a week.", moment(last))
        return last, clock
    return (clock, None) if clock - doubted_since >= _WEEK else (last, doubted_since)


def _forget_reviews(connection: Connection, target: str, announcer: Announcer, now: datetime) -> None:
    in_review = traffic_copies.records_in_review(connection, target)
    gone = in_review - traffic.questions(connection, in_review).keys()
    if traffic_copies.forget_unlabelled(connection, target, gone):
        summary = "Nothing is left to label: the rest of the sample has passed its retention."
        close_if_done(connection, target, announcer, now, summary)


def _forget_quotes(connection: Connection, target: str, cutoff: datetime) -> None:
    if (report := traffic.report(connection, target, to_change=True)) is None:
        return
    if expired := {note for note, oldest in report.quotes.items() if oldest < cutoff}:
        traffic_copies.forget_notes(connection, target, expired)
    kept = replace(report, quotes={note: at for note, at in report.quotes.items() if note not in expired})
    if report.topics_since and report.topics_since < cutoff:
        kept = replace(kept, topics=(), topics_since=None)
    if not traffic.count(connection, target) or (report.checked_at and report.checked_at < cutoff):
        kept = replace(kept, scores=(), predictions=(), uncovered=None, watched=(), problems=())
    if kept != report:
        traffic.save_report(connection, target, kept)
