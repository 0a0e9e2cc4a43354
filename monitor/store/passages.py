"""The passages that answers came with. A target stores each once, for as long as a run that has its text needs it."""

from collections.abc import Collection, Iterable, Sequence

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, Select, delete, exists, insert, select

from monitor.domain.digest import digest
from monitor.store import targets
from monitor.store.statements import rows_in
from monitor.store.tables import passages, run_passages

_CHARACTERS_CACHED = 5_000_000


def save(connection: Connection, target: str, run_id: int, texts: Iterable[str]) -> dict[str, int]:
    """Gives the id of each."""
    targets.hold(connection, target)  # or retention could drop one between our finding it and using it
    by_key = {digest(target, text): text for text in dict.fromkeys(texts)}

    def stored() -> dict[str, int]:
        rows = rows_in(connection, select(passages.c.key, passages.c.id), passages.c.key, by_key)
        return {row.key: row.id for row in rows}

    ids = stored()
    # As JSON, since PostgreSQL's text cannot hold every character.
    new = [
        {"target": target, "key": key, "text": to_json(text).decode()} for key, text in by_key.items() if key not in ids
    ]
    if new:
        connection.execute(insert(passages), new)
        ids = stored()
    if ids:
        connection.execute(insert(run_passages), [{"run_id": run_id, "passage_id": each} for each in ids.values()])
    return {text: ids[key] for key, text in by_key.items()}


def release(connection: Connection, target: str, run_ids: Select[int]) -> None:
    """These runs need their passages no longer. Those that no other does are deleted."""
    targets.hold(connection, target)
    if connection.execute(delete(run_passages).where(run_passages.c.run_id.in_(run_ids))).rowcount:
        unused = ~exists().where(run_passages.c.passage_id == passages.c.id)
        connection.execute(delete(passages).where(passages.c.target == target, unused))


class PassageReader:
    """Keeps what it has read, within a bound, since the same few passages come again and again."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._size = connection, 0
        self._texts: dict[int, str] = {}

    def fetch(self, ids: Collection[int]) -> None:
        if self._size > _CHARACTERS_CACHED:
            self._texts, self._size = {}, 0
        query = select(passages.c.id, passages.c.text)
        for passage_id, text in rows_in(self._connection, query, passages.c.id, set(ids) - self._texts.keys()):
            self._texts[passage_id], self._size = from_json(text), self._size + len(text)

    def texts(self, ids: Sequence[int]) -> tuple[str, ...] | None:
        """Of those just fetched. None if retention has dropped one since its ask was read."""
        return tuple(map(self._texts.__getitem__, ids)) if self._texts.keys() >= set(ids) else None
