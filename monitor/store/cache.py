"""Verdicts and embeddings kept for reuse."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, delete, select

from monitor.store.database import Database, StoreError
from monitor.store.statements import in_batches, insert_missing, rows_in
from monitor.store.tables import cache

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StoredCache:
    """All of it can be computed again, so a database outage costs time and no run."""

    database: Database

    def recall(self, keys: Collection[str]) -> dict[str, bytes]:
        try:
            with self.database.read() as connection:
                rows = rows_in(connection, select(cache.c.key, cache.c.value), cache.c.key, keys)
                return {row.key: row.value for row in rows}
        except StoreError as error:
            log.warning("Stored verdicts could not be read: %s", error)
            return {}

    def remember(self, values: Mapping[str, bytes]) -> None:
        now = datetime.now(UTC)
        rows = [{"key": key, "stored_at": now, "value": values[key]} for key in sorted(values)]
        try:
            with self.database.write() as connection:
                insert_missing(connection, cache, rows)
        except StoreError as error:
            log.warning("Verdicts could not be stored for reuse: %s", error)


def forget(connection: Connection, before: datetime) -> None:
    connection.execute(delete(cache).where(cache.c.stored_at < before))


def discard(connection: Connection, keys: Collection[str]) -> None:
    for batch in in_batches(keys):
        connection.execute(delete(cache).where(cache.c.key.in_(batch)))
