"""Edits to eval sets. They are kept here, since the team's file is theirs, and may be read-only."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Select, insert, select, update

from monitor.domain.edits import CaseEdit, EditState
from monitor.store.statements import in_batches
from monitor.store.tables import case_edits as edits

_EDIT = TypeAdapter(CaseEdit)


def add(connection: Connection, target: str, edit: CaseEdit) -> CaseEdit:
    document = _EDIT.dump_json(edit, exclude_defaults=True).decode()
    added = connection.execute(insert(edits).values(target=target, document=document).returning(edits.c.id))
    return replace(edit, id=added.scalar_one())


def still_open(connection: Connection, target: str) -> list[CaseEdit]:
    """Oldest first. Their state depends on the file, so it is not stored."""
    return _load(connection, _of(target).where(edits.c.closed_as.is_(None)).order_by(edits.c.id))


def closed(connection: Connection, target: str, *, limit: int) -> list[CaseEdit]:
    """Newest first."""
    query = _of(target).where(edits.c.closed_as.is_not(None))
    return _load(connection, query.order_by(edits.c.id.desc()).limit(limit))


def get(connection: Connection, target: str, edit_id: int) -> CaseEdit | None:
    return next(iter(_load(connection, _of(target).where(edits.c.id == edit_id)) if 0 < edit_id < 2**31 else ()), None)


def close(connection: Connection, ids: Iterable[int], state: EditState) -> None:
    for batch in in_batches(ids):
        connection.execute(update(edits).where(edits.c.id.in_(batch)).values(closed_as=state))


def _of(target: str) -> Select[*tuple[Any, ...]]:
    return select(edits.c.id, edits.c.closed_as, edits.c.document).where(edits.c.target == target)


def _load(connection: Connection, query: Select[*tuple[Any, ...]]) -> list[CaseEdit]:
    return [
        replace(_EDIT.validate_json(document), id=edit_id, state=EditState(closed_as or EditState.APPLIED))
        for edit_id, closed_as, document in connection.execute(query)
    ]
