"""Which records of logs retention has deleted, so that they are known when a log that has grown brings them back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time

from sqlalchemy import Connection, select

from monitor.domain.digest import digest
from monitor.domain.traffic import Query, question_key
from monitor.store import fingerprints
from monitor.store.statements import rows_in
from monitor.store.tables import forgotten_records

MAX_REMEMBERED = 10_000_000  # of each target
_HOUR = forgotten_records.c.hour


def add(connection: Connection, target: str, records: Iterable[tuple[str, datetime, str]]) -> None:
    """Each is a record's key, time and `question_key`."""
    packed = defaultdict[datetime, bytearray](bytearray)
    for key, at, question in records:
        packed[_hour(at)] += _fingerprint(key, at, question)
    if packed:
        stored = _stored(connection, target, packed)
        fingerprints.save(connection, _HOUR, target, {at: stored.get(at, b"") + new for at, new in packed.items()})
        fingerprints.keep_newest(connection, _HOUR, target, MAX_REMEMBERED)


def keys_among(connection: Connection, target: str, queries: Sequence[Query]) -> set[str]:
    """The queries must be masked as the records were."""
    stored = _stored(connection, target, {_hour(each.at) for each in queries})
    by_hour = {hour: fingerprints.unpacked(packed) for hour, packed in stored.items()}
    return {
        each.key
        for each in (queries if by_hour else ())
        if _fingerprint(each.key, each.at, question_key(each.case.question)) in by_hour.get(_hour(each.at), ())
    }


def _fingerprint(key: str, at: datetime, question: str) -> bytes:
    """Without an id, a key changes when feedback is filled in. So it serves only where there is no time of day."""
    return fingerprints.fingerprint(key if at.time() == time() else digest(at.timestamp(), question))


def _hour(at: datetime) -> datetime:
    return at.replace(minute=0, second=0, microsecond=0)


def _stored(connection: Connection, target: str, hours: Iterable[datetime]) -> dict[datetime, bytes]:
    query = select(_HOUR, forgotten_records.c.fingerprints).where(forgotten_records.c.target == target)
    return {row.hour: row.fingerprints for row in rows_in(connection, query, _HOUR, hours)}
