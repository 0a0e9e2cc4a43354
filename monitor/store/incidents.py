"""Incidents, open and closed."""

from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, select, true

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Incident, Subject
from monitor.store.statements import insert_into
from monitor.store.tables import incidents, targets

_INCIDENT = TypeAdapter(Incident)
_CHANGES_READ = 200


def save(connection: Connection, incident: Incident) -> None:
    changing = {
        "closed_at": incident.closed_at,
        "accepted": incident.accepted,
        "document": _INCIDENT.dump_json(incident, exclude_none=True).decode(),
    }
    statement = insert_into(connection, incidents).values(
        id=incident.id, target=incident.target, kind=incident.finding.kind, opened_at=incident.opened_at, **changing
    )
    connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=changing))


def get(connection: Connection, incident_id: str) -> Incident | None:
    return next(iter(_load(connection, incidents.c.id == incident_id)), None)


def still_open(connection: Connection, target: str | None = None) -> list[Incident]:
    return _load(connection, incidents.c.closed_at.is_(None) & _of(target))


def recent(
    connection: Connection, target: str | None = None, *, limit: int | None = None, owner: str | None = None
) -> list[Incident]:
    """Open and closed, newest first. With `owner`, without those of other configurations."""
    if owner is None:
        return _load(connection, _of(target), limit)
    ours = incidents.c.target.not_in(select(targets.c.name).where(targets.c.owner != owner))
    return [each for each in _load(connection, _of(target) & ours, limit) if each.owner in (None, owner)]


def last_accepted(connection: Connection, target: str) -> dict[Subject, datetime]:
    """When someone last took each kind of trouble as the new normal."""
    oldest_first = reversed(_load(connection, _of(target) & incidents.c.accepted))
    return {incident.finding.subject: incident.closed_at for incident in oldest_first if incident.closed_at}


def last_changes(connection: Connection, target: str) -> list[Incident]:
    """Newest first."""
    return _load(connection, _of(target) & (incidents.c.kind == Kind.SYSTEM_CHANGED), _CHANGES_READ)


def _of(target: str | None) -> ColumnElement[bool]:
    return true() if target is None else incidents.c.target == target


def _load(connection: Connection, where: ColumnElement[bool], limit: int | None = None) -> list[Incident]:
    query = select(incidents.c.document).where(where).order_by(incidents.c.opened_at.desc(), incidents.c.kind)
    return [_INCIDENT.validate_json(document) for document in connection.scalars(query.limit(limit))]
