"""Which traces have been counted, in four bytes each, so that one outside the sample is known when it comes again."""

from collections.abc import Iterator
from datetime import datetime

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


def forget(connection: Connection, target: str, before: datetime) -> None:
    """And the oldest of the rest, past the limit."""
    minute, ours = counted_traces.c.minute, counted_traces.c.target == target
    so_far = func.sum(func.length(counted_traces.c.fingerprints)).over(order_by=minute.desc())
    sizes = select(minute, so_far.label("so_far")).where(ours).subquery()
    overflow = select(func.max(sizes.c.minute)).where(sizes.c.so_far > MAX_REMEMBERED * _BYTES).scalar_subquery()
    connection.execute(delete(counted_traces).where(ours, (minute < before) | (minute <= overflow)))
