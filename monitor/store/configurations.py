"""The configurations that share this database, and which of them each target belongs to."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection, delete, select, update

from monitor.domain.alerts import CONFIGURATION, Incident
from monitor.domain.ownership import Profile
from monitor.store import incidents as incident_store
from monitor.store.statements import insert_into
from monitor.store.tables import configurations, outbox, targets
from monitor.store.targets import hold

_PROFILE = TypeAdapter(Profile)


def profiles(connection: Connection) -> dict[str, Profile]:
    """Each as it was last seen, without the targets that another has claimed since."""
    owner_of, found = owners(connection), {}
    for owner, document in connection.execute(select(configurations).order_by(configurations.c.id)):
        seen = _PROFILE.validate_json(document)
        kept = {name: target for name, target in seen.targets.items() if owner_of.get(name) == owner}
        found[owner] = replace(seen, targets=kept)
    return found


def channels(connection: Connection, owner: str) -> Collection[str]:
    document = connection.scalar(select(configurations.c.document).where(configurations.c.id == owner))
    return _PROFILE.validate_json(document).channels.keys() if document else ()


def save(connection: Connection, owner: str, profile: Profile) -> None:
    changing = {"document": _PROFILE.dump_json(profile).decode()}
    statement = insert_into(connection, configurations).values(id=owner, **changing)
    connection.execute(statement.on_conflict_do_update(index_elements=["id"], set_=changing))


def owners(connection: Connection) -> dict[str, str]:
    """By target. One that is removed from its configuration stays that configuration's."""
    rows = connection.execute(select(targets.c.name, targets.c.owner).where(targets.c.owner.is_not(None)))
    return {row.name: row.owner for row in rows}


def owner_of(connection: Connection, target: str) -> str | None:
    owner: str | None = connection.scalar(select(targets.c.owner).where(targets.c.name == target))
    return owner


def unclaimed(connection: Connection) -> set[str]:
    """The targets with a history from before owners were recorded."""
    where = targets.c.owner.is_(None), targets.c.last_run_id.is_not(None)
    return set(connection.scalars(select(targets.c.name).where(*where)))


def give(connection: Connection, owner: str, names: Iterable[str]) -> None:
    """A target goes with its messages."""
    for name in sorted(names):
        hold(connection, name)
        connection.execute(update(targets).where(targets.c.name == name).values(owner=owner))
        connection.execute(update(outbox).where(outbox.c.target == name).values(owner=owner))


def give_incident(connection: Connection, owner: str, incident: Incident) -> None:
    """For one about the configuration as a whole, which has no target to say whose it is."""
    incident_store.save(connection, replace(incident, owner=owner))
    connection.execute(update(outbox).where(outbox.c.incident_id == incident.id).values(owner=owner))


def merge(connection: Connection, old: str, *, into: str) -> None:
    give(connection, into, [name for name, owner in owners(connection).items() if owner == old])
    for incident in incident_store.recent(connection, CONFIGURATION):
        if incident.owner == old:
            give_incident(connection, into, incident)
    connection.execute(delete(configurations).where(configurations.c.id == old))


def incidents_for(connection: Connection, watched: Iterable[str], found: Iterable[Incident]) -> list[Incident]:
    """Leave out what belongs to another configuration than that of the `watched` targets."""
    owner_of = owners(connection)
    ours = {None, *map(owner_of.get, watched)}
    return [each for each in found if (each.owner or owner_of.get(each.target)) in ours]
