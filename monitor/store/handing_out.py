"""Queues that several people work through at once: answers to label, and drafted questions."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, Table, select, update

_KEPT_FOR = timedelta(minutes=15)


def hand_out(connection: Connection, table: Table, waiting: Sequence[int], left: int, now: datetime) -> int | None:
    """The next id after the one just `left`, going round again for those skipped. Call while holding the target.

    One that somebody else was given in the last minutes comes only when there is no other.
    """
    connection.execute(update(table).where(table.c.id == left).values(handed_out_at=None))
    lately = select(table.c.id, table.c.handed_out_at).where(
        table.c.handed_out_at.between(now - _KEPT_FOR, now + _KEPT_FOR)
    )
    taken: dict[int, datetime] = dict(connection.execute(lately).all())
    others = (each for each in waiting if each != left)
    chosen = min(others, key=lambda each: (taken.get(each, now - _KEPT_FOR), each < left, each), default=None)
    connection.execute(update(table).where(table.c.id == chosen).values(handed_out_at=now))
    return chosen
