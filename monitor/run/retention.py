"""Dropping old text. Scores, labels and incidents are never dropped."""

from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.review.sample import MONTH
from monitor.run.clock import time_for_retention
from monitor.store import asks, cache, incidents, reviews

_VERDICTS_KEPT_DAYS = 90


def prune(connection: Connection, settings: TargetSettings, retention_days: int | None, now: datetime) -> None:
    now = time_for_retention(connection, settings.name, now)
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
    asks.drop_texts(connection, settings.name, min([cutoff, *needed]))
