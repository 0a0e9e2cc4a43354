"""Which traces have been counted, in four bytes each, so that one outside the sample is known when it comes again."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time

import numpy as np
from sqlalchemy import Connection, delete, func, select

from monitor.domain.traffic import Query
from monitor.store.statements import insert_into
from monitor.store.tables import counted_traces

MAX_REMEMBERED = 10_000_000  # of each target
# The start of a record's key. It is compared within one minute's traces, so at 500 a second one in 300,000 clashes.
_BYTES = 4


class CountedTraces:
    """Use it in one transaction, while no other writer can add to the target's traffic."""

    def __init__(self, connection: Connection, target: str) -> None:
        self._connection, self._target = connection, target
        self._by_minute: dict[datetime, set[bytes]] = {}

    def add(self, record: Query) -> bool:
        """Whether it is new."""
        minute, fingerprint = record.at.replace(second=0, microsecond=0), bytes.fromhex(record.key)[:_BYTES]
        if minute not in self._by_minute:
            self._by_minute[minute] = set(self._stored(minute))
        is_new = fingerprint not in self._by_minute[minute]
        self._by_minute[minute].add(fingerprint)
        return is_new

    def save(self) -> None:
        if rows := [
            {"target": self._target, "minute": minute, "fingerprints": b"".join(fingerprints)}
            for minute, fingerprints in self._by_minute.items()
        ]:
            statement = insert_into(self._connection, counted_traces)
            changed = {"fingerprints": statement.excluded.fingerprints}
            self._connection.execute(
                statement.on_conflict_do_update(index_elements=["target", "minute"], set_=changed), rows
            )

    def _stored(self, minute: datetime) -> Iterator[bytes]:
        own = counted_traces.c.target == self._target, counted_traces.c.minute == minute
        packed = self._connection.scalar(select(counted_traces.c.fingerprints).where(*own)) or b""
        return (packed[start : start + _BYTES] for start in range(0, len(packed), _BYTES))


def highest_sampled(connection: Connection, target: str, day: date, size: int) -> str | None:
    """How the highest key of the day's sample began, though its record be gone. None if there was room for all."""
    in_day = counted_traces.c.minute.between(datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC))
    packed = connection.scalars(select(counted_traces.c.fingerprints).where(counted_traces.c.target == target, in_day))
    numbers = np.frombuffer(b"".join(packed), f">u{_BYTES}")
    return int(np.partition(numbers, size - 1)[size - 1]).to_bytes(_BYTES).hex() if len(numbers) > size else None


def forget(connection: Connection, target: str, before: datetime) -> None:
    """And the oldest of the rest, past the limit."""
    minute, ours = counted_traces.c.minute, counted_traces.c.target == target
    so_far = func.sum(func.length(counted_traces.c.fingerprints)).over(order_by=minute.desc())
    sizes = select(minute, so_far.label("so_far")).where(ours).subquery()
    overflow = select(func.max(sizes.c.minute)).where(sizes.c.so_far > MAX_REMEMBERED * _BYTES).scalar_subquery()
    connection.execute(delete(counted_traces).where(ours, (minute < before) | (minute <= overflow)))
