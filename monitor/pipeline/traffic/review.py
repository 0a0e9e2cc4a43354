"""Real answers for the monthly review."""

import random
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.analysis.review import Pool, ReviewItem
from monitor.domain.answers import Item
from monitor.domain.traffic import RECENT_DAYS, Drawn
from monitor.store import traffic, traffic_copies

_CANDIDATES = 2000


def real_answers(connection: Connection, target: str, now: datetime, size: int) -> list[ReviewItem]:
    """Recent ones, which retention leaves longest. Those already scored go first, as they also test the judge."""
    since = now - timedelta(days=RECENT_DAYS)
    graded = traffic.graded(connection, target, now, None, limit=_CANDIDATES)
    scored = [each.record.id for each in graded if each.drawn is Drawn.RANDOM and each.record.at >= since]
    random.shuffle(scored)
    others = [each.id for each in traffic.ungraded(connection, target, since, now, offered=None, limit=_CANDIDATES)]
    taken = traffic_copies.records_in_review(connection, target)
    chosen = [each for each in (*scored, *others) if each not in taken][:size]
    rulings = traffic.rulings(connection, chosen)
    return [
        ReviewItem(
            target=target,
            origin=traffic_copies.review_origin(record_id),
            pool=Pool.TRAFFIC,
            drawn_at=now,
            item=Item(query.case, query.answer),
            rulings=rulings.get(record_id, {}),
        )
        for record_id, query in traffic.load(connection, chosen).items()
        if query.answer
    ]
