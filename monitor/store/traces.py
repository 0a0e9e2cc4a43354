"""Traces that wait for the rest of their spans, those joined a short while ago, and counts of what became of them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, delete, func, select, update

from monitor.domain.traces import PROBE_PREFIX, TraceOutcome
from monitor.store.statements import add_to, in_batches, insert_into, rows_in
from monitor.store.tables import trace_counts, trace_steps, traces
from monitor.store.traffic import erase_securely

NO_TARGET = ""

_BEYOND_ANY_WAIT = timedelta(days=1)  # only a clock that was ahead sets a later time

_NO_STEPS = "[]"  # all that is left of users' spans in a probe's trace, which can go on coming for days


class Arrival(NamedTuple):
    """Spans of one trace that came in one request."""

    target: str
    trace_id: str
    has_entry: bool
    document: str


class TraceState(NamedTuple):
    trace_id: str
    has_entry: bool
    joined: int  # how many of its arrivals had come when it was last joined
    outcome: str | None  # what it was then counted as
    counted_on: date | None
    stub: str | None  # its record without the text, if its steps were not kept


def add(
    connection: Connection, arrivals: Sequence[Arrival], *, with_entry: datetime, without: datetime, max_size: int
) -> list[Arrival]:
    """Each trace is due at one of the two times. Gives the arrivals that were left out of traces past `max_size`."""
    if not arrivals:
        return []
    rows = [
        {
            "trace_id": each.trace_id,
            "target": each.target,
            "waiting": True,
            "due_at": with_entry if each.has_entry else without,
            "has_entry": each.has_entry,
            "size": len(each.document),
            "joined": 0,
        }
        for each in sorted(arrivals)
    ]
    statement = insert_into(connection, traces)
    old, new = traces.c, statement.excluded
    changes = {
        "waiting": True,
        "due_at": case((old.has_entry, bindparam("with_entry", with_entry, old.due_at.type)), else_=new.due_at),
        "has_entry": old.has_entry | new.has_entry,
        "size": old.size + new.size,
    }
    upsert = statement.on_conflict_do_update(
        index_elements=["trace_id", "target"], set_=changes, where=old.size < max_size
    )
    taken = set(map(tuple, connection.execute(upsert.returning(old.target, old.trace_id), rows)))
    steps = [
        {"trace_id": each.trace_id, "target": each.target, "document": each.document}
        for each in arrivals
        if each[:2] in taken and each.document != _NO_STEPS
    ]
    if steps:
        connection.execute(trace_steps.insert(), steps)
    return [each for each in arrivals if each[:2] not in taken]


def targets_due(connection: Connection, now: datetime) -> list[str]:
    return list(connection.scalars(select(traces.c.target).where(traces.c.waiting, _is_due(now)).distinct()))


def due(connection: Connection, target: str, now: datetime, *, limit: int, room: int) -> tuple[list[TraceState], bool]:
    """Up to `limit`, or until their steps fill `room` characters; and whether more may be due.

    They are held until the transaction ends. Those that another replica holds are left to it.
    """
    query = select(traces.c.size, *(traces.c[name] for name in TraceState._fields))
    query = query.where(traces.c.waiting, _is_due(now), traces.c.target == target).limit(limit)
    states = []
    for size, *state in connection.execute(query.with_for_update(skip_locked=True)).all():
        states.append(TraceState(*state))
        if (room := room - size) <= 0:
            return states, True
    return states, len(states) == limit


def documents(connection: Connection, trace_ids: Collection[str], target: str | None = None) -> dict[str, list[str]]:
    """Each trace's arrivals, in the order in which they came."""
    found, steps = defaultdict[str, list[str]](list), trace_steps.c
    query = select(steps.trace_id, steps.target, steps.document).order_by(steps.id)
    for row in rows_in(connection, query, steps.trace_id, trace_ids):
        if target in (None, row.target):
            found[row.trace_id].append(row.document)
    return found


def has_probes(connection: Connection, target: str) -> bool:
    """Whether a trace that the monitor began is still remembered."""
    own = traces.c.trace_id.between(PROBE_PREFIX, PROBE_PREFIX.ljust(32, "f")), traces.c.target == target
    return connection.execute(select(traces.c.trace_id).where(*own).limit(1)).first() is not None


def settle(connection: Connection, target: str, states: Sequence[tuple[TraceState, datetime]]) -> None:
    """Each is remembered until its time, and waits again if more of it comes. One with a stub loses its steps."""
    rows = [{**state._asdict(), "own_id": state.trace_id, "due_at": until} for state, until in states]
    for row in rows:
        del row["trace_id"]
    own = traces.c.trace_id == bindparam("own_id"), traces.c.target == target
    connection.execute(update(traces).where(*own).values(waiting=False), rows)
    erase_securely(connection)
    for batch in in_batches(state.trace_id for state, _ in states if state.stub):
        connection.execute(delete(trace_steps).where(trace_steps.c.trace_id.in_(batch), trace_steps.c.target == target))


def any_expired(connection: Connection, now: datetime) -> bool:
    return (
        connection.execute(select(traces.c.trace_id).where(~traces.c.waiting, _is_due(now)).limit(1)).first()
        is not None
    )


def forget(connection: Connection, now: datetime, *, limit: int | None = None) -> None:
    """Those whose time to be remembered is over. Their steps go with them."""
    expired = ~traces.c.waiting, _is_due(now)
    ids = select(traces.c.trace_id).where(*expired).limit(limit).with_for_update(skip_locked=True)
    erase_securely(connection)
    connection.execute(delete(traces).where(traces.c.trace_id.in_(ids), *expired))


def count(connection: Connection, target: str, counts: Mapping[tuple[date, str], int], service: str = "") -> None:
    """`counts` is by day and outcome."""
    for (day, outcome), amount in sorted(counts.items()):
        if amount:
            key = {"target": target, "day": day, "outcome": outcome, "service": service}
            add_to(connection, trace_counts, key, {"count": amount})


def outcomes(connection: Connection, target: str, since: date) -> dict[TraceOutcome, int]:
    counts = trace_counts.c
    query = select(counts.outcome, func.sum(counts["count"])).where(counts.target == target, counts.day >= since)
    return {
        TraceOutcome(name): int(total) for name, total in connection.execute(query.group_by(counts.outcome)) if total
    }


def unknown_services(connection: Connection, since: date) -> dict[str, int]:
    """Spans by service, the busiest first."""
    counts, total = trace_counts.c, func.sum(trace_counts.c["count"])
    query = select(counts.service, total).where(counts.outcome == TraceOutcome.UNKNOWN_SERVICE)
    query = query.where(counts.target == NO_TARGET, counts.day >= since).group_by(counts.service)
    return {service: int(spans) for service, spans in connection.execute(query.order_by(total.desc(), counts.service))}


def forget_counts(connection: Connection, target: str, before: date) -> None:
    """With those of unknown services."""
    counts = trace_counts.c
    connection.execute(delete(trace_counts).where(counts.target.in_((target, NO_TARGET)), counts.day < before))


def _is_due(now: datetime) -> ColumnElement[bool]:
    return (traces.c.due_at <= now) | (traces.c.due_at > now + _BEYOND_ANY_WAIT)
