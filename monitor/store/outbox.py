"""Messages waiting for a channel. They are queued with the change they announce, and marked only once sent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, case, func, insert, select, true, update

from monitor.domain.alerts import Message
from monitor.domain.ownership import Scope
from monitor.store.tables import incidents, outbox, targets
from monitor.store.targets import silences

_MESSAGE = TypeAdapter(Message)


class State(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    ABANDONED = "abandoned"
    CANCELLED = "cancelled"  # its incident ended during a silence


@dataclass(frozen=True, slots=True)
class Queued:
    id: int
    message: Message
    queued_at: datetime
    attempts: int
    next_attempt_at: datetime
    last_error: str | None


@dataclass(frozen=True, slots=True)
class Backlog:
    """The messages about one target that one channel has not taken."""

    target: str
    channel: str
    state: State
    messages: int
    oldest: datetime
    last_error: str | None
    held: bool = False  # by a silence

    @property
    def shown_state(self) -> str:
        return "held by the silence" if self.held else self.state


def queue(connection: Connection, message: Message, channels: Iterable[str], now: datetime, owner: str | None) -> None:
    row = {
        "owner": owner,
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


def channels_reached(connection: Connection, incident_id: str) -> list[str]:
    sent = outbox.c.incident_id == incident_id, outbox.c.state == State.SENT
    return list(connection.scalars(select(outbox.c.channel).where(*sent).distinct()))


def last_message(connection: Connection, incident_id: str) -> Message | None:
    query = select(outbox.c.message).where(outbox.c.incident_id == incident_id).order_by(outbox.c.id.desc())
    document = connection.scalar(query.limit(1))
    return _MESSAGE.validate_json(document) if document else None


def channels_waiting(connection: Connection, scope: Scope, due_by: datetime | None) -> list[str]:
    query = select(outbox.c.channel).where(outbox.c.state == State.PENDING, _within(scope)).distinct()
    return list(connection.scalars(query.where(outbox.c.next_attempt_at <= due_by) if due_by else query))


def pending(connection: Connection, scope: Scope, channel: str) -> list[Queued]:
    """Oldest first."""
    query = select(outbox).where(outbox.c.state == State.PENDING, outbox.c.channel == channel, _within(scope))
    return [
        Queued(
            row.id,
            _MESSAGE.validate_json(row.message),
            row.queued_at,
            row.attempts,
            row.next_attempt_at,
            row.last_error,
        )
        for row in connection.execute(query.order_by(outbox.c.id))
    ]


def readdress(connection: Connection, scope: Scope, names: Mapping[str, str]) -> None:
    """Follow channels that were renamed, from each old name to its new one."""
    if names:
        renamed = case(names, value=outbox.c.channel)
        connection.execute(update(outbox).where(_within(scope), outbox.c.channel.in_(names)).values(channel=renamed))


def settle(connection: Connection, queued_id: int, state: State, error: str | None = None) -> None:
    """Without an attempt, and unless another process has sent it meanwhile."""
    unsent = outbox.c.id == queued_id, outbox.c.state == State.PENDING
    connection.execute(update(outbox).where(*unsent).values(state=state, last_error=error))


def record_attempt(connection: Connection, queued_id: int, state: State, retry_at: datetime, error: str | None) -> None:
    values = {"state": state, "attempts": outbox.c.attempts + 1, "next_attempt_at": retry_at, "last_error": error}
    connection.execute(update(outbox).where(outbox.c.id == queued_id).values(values))


def backlog(connection: Connection, watched: Iterable[str] | None = None) -> list[Backlog]:
    """With `watched`, without what belongs to another configuration than that of those targets."""
    group, silenced = (outbox.c.target, outbox.c.channel, outbox.c.state), silences(connection, datetime.now(UTC))
    query = select(*group, func.count(), func.min(outbox.c.queued_at), func.max(outbox.c.last_error))
    if watched is not None:
        ours = select(targets.c.owner).where(targets.c.name.in_(watched))
        query = query.where(outbox.c.owner.is_(None) | outbox.c.owner.in_(ours))
    rows = connection.execute(query.where(outbox.c.state.in_([State.PENDING, State.ABANDONED])).group_by(*group))
    return [
        Backlog(target, channel, State(state), count, at, error, held=state == State.PENDING and target in silenced)
        for target, channel, state, count, at, error in rows
    ]


def latest_of_open_incidents(connection: Connection, scope: Scope) -> list[Message]:
    """Without those that a silence is holding back."""
    still_open = select(incidents.c.id).where(incidents.c.closed_at.is_(None))
    released = (outbox.c.state == State.SENT) | outbox.c.target.not_in(silences(connection, datetime.now(UTC)))
    newest = select(func.max(outbox.c.id)).where(outbox.c.incident_id.in_(still_open), _within(scope), released)
    documents = connection.scalars(
        select(outbox.c.message).where(outbox.c.id.in_(newest.group_by(outbox.c.incident_id)))
    )
    return [_MESSAGE.validate_json(document) for document in documents]


def _within(scope: Scope) -> ColumnElement[bool]:
    # During a rolling upgrade, the first release still queues messages, and names no owner.
    of_target = select(targets.c.owner).where(targets.c.name == outbox.c.target).scalar_subquery()
    ours = func.coalesce(outbox.c.owner, of_target) == scope.owner
    return ours & (true() if scope.only is None else outbox.c.target.in_(scope.only))
