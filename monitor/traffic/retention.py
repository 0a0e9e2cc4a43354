"""Forgetting traffic, wherever its text has been copied. Only what people labelled stays."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.incidents.announce import Announcer
from monitor.review.sample import close_if_done
from monitor.store import targets, traffic, traffic_copies


def forget_old(connection: Connection, watched: Sequence[TargetSettings], announcer: Announcer, now: datetime) -> None:
    """For every target that has had traffic, whether it is still configured or not."""
    configured = {target.name: target.traffic.retention_days for target in watched}
    for name, stored_days in sorted(traffic.retentions(connection).items()):
        targets.hold(connection, name)
        traffic.keep_for(connection, name, days := configured.get(name, stored_days))
        cutoff = now - timedelta(days=days)
        traffic.forget(connection, name, cutoff)
        traffic_copies.forget_drafts(connection, name, cutoff)
        _forget_reviews(connection, name, announcer, now)
        _forget_quotes(connection, name, cutoff)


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
        kept = replace(kept, scores=(), predictions=(), uncovered=None, problems=())
    if kept != report:
        traffic.save_report(connection, target, kept)
