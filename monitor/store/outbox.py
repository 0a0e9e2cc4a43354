"""Messages waiting for a channel. They are queued with the change they announce, and marked only once sent."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from pydantic import TypeAdapter
from sqlalchemy import Connection, func, insert, select, update

from monitor.domain.alerts import Message
from monitor.store.tables import incidents, outbox

_MESSAGE = TypeAdapter(Message)


class State(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    ABANDONED = "abandoned"


@dataclass(frozen=True, slots=True)
class Queued:
    id: int
    message: Message
    queued_at: datetime
    attempts: int
    next_attempt_at: datetime


@dataclass(frozen=True, slots=True)
class Backlog:
    """The messages about one target that one channel has not taken."""

    target: str
    channel: str
    state: State
    messages: int
    oldest: datetime
    last_error: str | None


def queue(connection: Connection, message: Message, channels: Iterable[str], now: datetime) -> None:
    row = {
        "target": message.target,
        "incident_id": message.incident_id,
        "state": State.PENDING,
        "queued_at": now,
        "attempts": 0,
        "next_attempt_at": now,
        "message": _MESSAGE.dump_json(message, exclude_none=True).decode(),
    }
    for channel in channels:
        connection.execute(insert(outbox).values(channel=channel, **row))


def channels_told(connection: Connection, incident_id: str) -> list[str]:
    return list(connection.scalars(select(outbox.c.channel).where(outbox.c.incident_id == incident_id).distinct()))


def channels_waiting(connection: Connection, due_by: datetime | None) -> list[str]:
    query = select(outbox.c.channel).where(outbox.c.state == State.PENDING).distinct()
    return list(connection.scalars(query.where(outbox.c.next_attempt_at <= due_by) if due_by else query))


def pending(connection: Connection, channel: str) -> list[Queued]:
    """Oldest first."""
    query = select(outbox).where(outbox.c.state == State.PENDING, outbox.c.channel == channel).order_by(outbox.c.id)
    return [
        Queued(row.id, _MESSAGE.validate_json(row.message), row.queued_at, row.attempts, row.next_attempt_at)
        for row in connection.execute(query)
    ]


def record_attempt(connection: Connection, queued_id: int, state: State, retry_at: datetime, error: str | None) -> None:
    values = {"state": state, "attempts": outbox.c.attempts + 1, "next_attempt_at": retry_at, "last_error": error}
    connection.execute(update(outbox).where(outbox.c.id == queued_id).values(values))


def backlog(connection: Connection) -> list[Backlog]:
    group = outbox.c.target, outbox.c.channel, outbox.c.state
    query = select(*group, func.count(), func.min(outbox.c.queued_at), func.max(outbox.c.last_error))
    rows = connection.execute(query.where(outbox.c.state.in_([State.PENDING, State.ABANDONED])).group_by(*group))
    return [
        Backlog(target, channel, State(state), count, at, error) for target, channel, state, count, at, error in rows
    ]


def latest_of_open_incidents(connection: Connection) -> list[Message]:
    still_open = select(incidents.c.id).where(incidents.c.closed_at.is_(None))
    newest = select(func.max(outbox.c.id)).where(outbox.c.incident_id.in_(still_open)).group_by(outbox.c.incident_id)
    documents = connection.scalars(select(outbox.c.message).where(outbox.c.id.in_(newest)))
    return [_MESSAGE.validate_json(document) for document in documents]
