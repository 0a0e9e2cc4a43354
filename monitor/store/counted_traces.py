"""Which traces have been counted, in eight bytes each, so that one outside the sample is known when it comes again."""

from datetime import UTC, date, datetime, time

import numpy as np
from sqlalchemy import Connection, delete, select

from monitor.domain.traffic import Query
from monitor.store import fingerprints
from monitor.store.fingerprints import BYTES
from monitor.store.tables import counted_traces

MAX_REMEMBERED = 10_000_000  # of each target


class CountedTraces:
    """Use it in one transaction, while no other writer can add to the target's traffic."""

    def __init__(self, connection: Connection, target: str) -> None:
        self._connection, self._target = connection, target
        self._by_minute: dict[datetime, set[bytes]] = {}

    def add(self, record: Query) -> bool:
        """Whether it is new."""
        minute, fingerprint = record.at.replace(second=0, microsecond=0), fingerprints.fingerprint(record.key)
        if minute not in self._by_minute:
            self._by_minute[minute] = self._stored(minute)
        is_new = fingerprint not in self._by_minute[minute]
        self._by_minute[minute].add(fingerprint)
        return is_new

    def save(self) -> None:
        packed = {minute: b"".join(each) for minute, each in self._by_minute.items()}
        fingerprints.save(self._connection, counted_traces.c.minute, self._target, packed)

    def _stored(self, minute: datetime) -> set[bytes]:
        own = counted_traces.c.target == self._target, counted_traces.c.minute == minute
        packed = self._connection.scalar(select(counted_traces.c.fingerprints).where(*own)) or b""
        return fingerprints.unpacked(packed)


def highest_sampled(connection: Connection, target: str, day: date, size: int) -> str | None:
    """How the highest key of the day's sample began, though its record be gone. None if there was room for all."""
    in_day = counted_traces.c.minute.between(datetime.combine(day, time.min, UTC), datetime.combine(day, time.max, UTC))
    packed = connection.scalars(select(counted_traces.c.fingerprints).where(counted_traces.c.target == target, in_day))
    numbers = np.frombuffer(b"".join(packed), f">u{BYTES}")
    return int(np.partition(numbers, size - 1)[size - 1]).to_bytes(BYTES).hex() if len(numbers) > size else None


def forget(connection: Connection, target: str, before: datetime) -> None:
    """And the oldest of the rest, past the limit."""
    minute = counted_traces.c.minute
    connection.execute(delete(counted_traces).where(counted_traces.c.target == target, minute < before))
    fingerprints.keep_newest(connection, minute, target, MAX_REMEMBERED)
