"""The door that all traffic passes, from logs and from traces: it is masked, counted, sampled and stored."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from monitor.config.targets import Target, TargetSettings
from monitor.datasets.rows import BadRow
from monitor.datasets.values import spelling_key
from monitor.domain.traffic import Query
from monitor.store import counted_traces, forgotten_records, traffic
from monitor.store.database import Database
from monitor.traffic.counting import count_signals
from monitor.traffic.own_questions import OwnQuestions
from monitor.traffic.privacy import fit_to_keep, pseudonym_salt
from monitor.traffic.repeats import Repeats

MAX_PROBLEMS = 100
# Small enough for flat memory, and for a run to get the write lock in between.
_BATCH_RECORDS, _BATCH_CHARACTERS = 2000, 4_000_000


@dataclass
class Intake:
    added: int = 0
    duplicates: int = 0
    rejected: int = 0
    own_questions: int = 0  # left out, as the monitor asked them
    without_answer: int = 0
    past_retention: int = 0  # stored all the same, so that a set can be drawn from an old log
    problems: list[BadRow] = field(default_factory=list)  # the first of the rejected


def admit(
    connection: Connection,
    target: TargetSettings,
    queries: Sequence[Query],
    *,
    sampled: bool,
    now: datetime | None = None,
) -> list[Query]:
    """Gives those that are new. A log is stored whole, and what is `sampled` only while its key is among the lowest.

    Keys are hashes, so that sample is fair in whatever order records come, and to whichever replica.
    """
    name, size = target.name, target.traffic.kept_per_day
    queries = _fit(connection, target, queries)
    traffic.keep_for(connection, name, target.traffic.retention_days)
    # A log that has grown brings back what retention deleted. That has been counted, and has had its grace.
    forgotten = set() if sampled else forgotten_records.keys_among(connection, name, queries)
    returned = traffic.add(connection, name, [query for query in queries if query.key in forgotten], returned=True)
    queries = [query for query in queries if query.key not in forgotten]
    days = sorted({query.at.date() for query in queries}) if sampled else []
    highest = {day: traffic.highest_key_kept(connection, name, day, size) for day in days}
    kept, left_out = list[Query](), list[Query]()
    for query in queries:
        (left_out if query.key > (highest.get(query.at.date()) or query.key) else kept).append(query)
    added = traffic.add(connection, name, kept, sampled=sampled, arrived_at=now)
    for day in days if added else ():
        traffic.trim_sample(connection, name, day, size)
    count_signals(connection, target, added + left_out)
    return returned + added + left_out


def restore(connection: Connection, target: TargetSettings, queries: Sequence[Query]) -> list[Query]:
    """Of traces that have been counted, store again those that retention took from the sample, and give them.

    The room that it left is not for those that were left out, or being sent twice would improve a trace's chance.
    """
    name, size = target.name, target.traffic.kept_per_day
    restored = list[Query]()
    for day in sorted({query.at.date() for query in queries}):
        highest = traffic.highest_key_kept(connection, name, day, size)
        highest = highest or counted_traces.highest_sampled(connection, name, day, size)
        of_day = (query for query in queries if query.at.date() == day)
        if sampled := [query for query in of_day if not highest or query.key[: len(highest)] <= highest]:
            restored += traffic.add(connection, name, _fit(connection, target, sampled), sampled=True, returned=True)
            traffic.trim_sample(connection, name, day, size)
    return restored


def amend(connection: Connection, target: TargetSettings, changes: Sequence[tuple[Query, Query]]) -> None:
    """Each pair is a record as it was admitted, and as a late span or late feedback has made it."""
    # Both are fitted, as the old one was counted under its group's usual spelling too.
    fitted = _fit(connection, target, [query for pair in changes for query in pair])
    changed = [(old, new) for old, new in zip(fitted[::2], fitted[1::2], strict=True) if old != new]
    withdrawn, amended = [old for old, _ in changed], [new for _, new in changed]
    stored = traffic.ids_by_key(connection, target.name, (query.key for query in amended))
    for query in amended:
        if query.key in stored:
            traffic.rewrite(connection, stored[query.key], query)
    count_signals(connection, target, amended, withdrawn=withdrawn)


def _fit(connection: Connection, target: TargetSettings, queries: Sequence[Query]) -> list[Query]:
    """`TRIAL` and `trial` are one user group, under the spelling that is stored already or else comes first."""
    salt = pseudonym_salt(connection)
    fitted = [fit_to_keep(query, salt, mask=target.traffic.mask) for query in queries]
    if not (groups := [query.user_group for query in fitted if query.user_group]):
        return fitted
    usual = {spelling_key(name): name for name in reversed([*traffic.recent_groups(connection, target.name), *groups])}
    return [replace(each, user_group=each.user_group and usual[spelling_key(each.user_group)]) for each in fitted]


def take_in(
    database: Database,
    target: TargetSettings,
    rows: Iterable[Query | BadRow],
    now: datetime,
    intake: Intake,
    loaded: Target | None = None,
) -> None:
    """If reading breaks off, what was read before is stored and counted in `intake`. `loaded` has the eval set."""
    batch: list[Query] = []
    characters, cutoff = 0, now - timedelta(days=target.traffic.retention_days)
    repeats = Repeats(target)

    def store(queries: list[Query]) -> None:
        with database.write() as connection:
            own = loaded and OwnQuestions(connection, loaded)
            real = [query for query in queries if not (own and own.includes_logged(query))]
            real = repeats.with_stored_keys(connection, real)
            added = admit(connection, target, real, sampled=False, now=now)
            if len(added) < len(real):
                _take_late_feedback(connection, target, real)
        intake.added += len(added)
        intake.duplicates += len(real) - len(added)
        intake.own_questions += len(queries) - len(real)

    try:
        for row in rows:
            if isinstance(row, BadRow):
                intake.rejected += 1
                intake.problems += [row] * (intake.rejected <= MAX_PROBLEMS)
                continue
            intake.past_retention += row.at < cutoff
            batch.append(row)
            intake.without_answer += row.answer is None
            characters += _size(row)
            if len(batch) >= _BATCH_RECORDS or characters >= _BATCH_CHARACTERS:
                full, batch, characters = batch, [], 0
                store(full)
    finally:
        if batch:
            store(batch)


def _take_late_feedback(connection: Connection, target: TargetSettings, queries: Sequence[Query]) -> None:
    """A record that comes again may have gained the user's reaction."""
    reacted = {each.key: each for each in queries if (each.thumbs_down, each.asked_again) != (None, None)}
    changes = []
    for stored in traffic.load(connection, traffic.ids_by_key(connection, target.name, reacted).values()).values():
        said = {name: getattr(reacted[stored.key], name) for name in ("thumbs_down", "asked_again")}
        if (new := replace(stored, **{name: each for name, each in said.items() if each is not None})) != stored:
            changes.append((stored, new))
    if changes:
        amend(connection, target, changes)


def _size(query: Query) -> int:
    said = (query.answer.text, *(query.answer.contexts or ())) if query.answer else ()
    return len(query.case.question) + sum(len(turn.content) for turn in query.case.history) + sum(map(len, said))
