"""Tables that remember events in eight bytes each, packed into one row for each target and stretch of time."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import Column, Connection, delete, func, select

from monitor.store.statements import insert_into

# Of the start of a hash. A clash drops a new event as a repeat, and four bytes clash at the rate of busy traffic.
BYTES = 8


def fingerprint(key: str) -> bytes:
    return bytes.fromhex(key)[:BYTES]


def unpacked(packed: bytes) -> set[bytes]:
    return {packed[start : start + BYTES] for start in range(0, len(packed), BYTES)}


def save(connection: Connection, start: Column[datetime], target: str, packed: Mapping[datetime, bytes]) -> None:
    """In place of what the rows held. `start` is the table's column of times."""
    if rows := [{"target": target, start.name: at, "fingerprints": each} for at, each in packed.items()]:
        statement = insert_into(connection, start.table)
        changed = {"fingerprints": statement.excluded.fingerprints}
        connection.execute(statement.on_conflict_do_update(index_elements=["target", start.name], set_=changed), rows)


def keep_newest(connection: Connection, start: Column[datetime], target: str, limit: int) -> None:
    ours = start.table.c.target == target
    so_far = func.sum(func.length(start.table.c.fingerprints)).over(order_by=start.desc())
    sizes = select(start.label("start"), so_far.label("so_far")).where(ours).subquery()
    overflow = select(func.max(sizes.c.start)).where(sizes.c.so_far > limit * BYTES).scalar_subquery()
    connection.execute(delete(start.table).where(ours, start <= overflow))
