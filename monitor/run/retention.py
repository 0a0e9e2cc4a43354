"""Dropping old text. Scores, labels and incidents are never dropped."""

from datetime import timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.runs import Run, RunStatus
from monitor.review.sample import MONTH
from monitor.run.clock import time_for_retention
from monitor.run.history import StoredHistory
from monitor.store import asks, cache, incidents, reviews

_VERDICTS_KEPT_DAYS = 90


def prune(
    connection: Connection, settings: TargetSettings, retention_days: int | None, run: Run, past: StoredHistory
) -> None:
    now = time_for_retention(connection, settings.name, run.started_at)
    # A stored verdict's reason quotes the answer, so it goes no later than the answer does.
    cache.forget(connection, now - timedelta(days=min(retention_days or _VERDICTS_KEPT_DAYS, _VERDICTS_KEPT_DAYS)))
    if retention_days is None:
        return
    cutoff = now - timedelta(days=retention_days)
    # A sample gets its month to be labelled, however short the retention.
    reviews.drop_unlabelled(connection, settings.name, min(cutoff, now - MONTH))
    # An open incident shows each broken case beside its answer from the frozen baseline.
    baseline = timedelta(days=settings.baseline_days)
    needed = [each.since - baseline for each in incidents.still_open(connection, settings.name) if each.finding.drops]
    # While no new healthy answers come, the last ones must be there to be graded again.
    spared = [each.run.id or 0 for each in past.healthy] if needed or run.status is not RunStatus.MEASURED else []
    asks.drop_texts(connection, settings.name, min([cutoff, *needed]), spared)
