"""Knowing a logged record that has no id when it comes again with something changed, such as its feedback."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.datasets.values import spelling_key
from monitor.domain.traffic import Query
from monitor.store import traffic
from monitor.traffic.privacy import fit_to_keep, pseudonym_salt


class Repeats:
    """For one file or request. Its own records are different events, however alike."""

    def __init__(self, target: TargetSettings) -> None:
        self._target = target
        self._stored_up_to: int | None = None
        self._matched: set[str] = set()

    def with_stored_keys(self, connection: Connection, queries: Sequence[Query]) -> list[Query]:
        """Each repeat takes the key of the record that it repeats."""
        name = self._target.name
        if self._stored_up_to is None:
            self._stored_up_to = traffic.last_id(connection)
        timed = {query.key: query for query in queries if query.is_known_by_time}
        if not (
            earlier := traffic.asked_at(connection, name, {each.at for each in timed.values()}, self._stored_up_to)
        ):
            return list(queries)
        self._matched |= timed.keys() & earlier.keys()
        unmatched = [record_id for key, record_id in earlier.items() if key not in self._matched]
        alike = defaultdict[tuple[datetime, str], list[Query]](list)
        for _, stored in sorted(traffic.load(connection, unmatched).items()):
            alike[stored.at, stored.case.question].append(stored)
        salt, times, keys = pseudonym_salt(connection), {at for at, _ in alike}, {}
        for query in timed.values():
            if query.key not in earlier and query.at in times:
                fitted = fit_to_keep(query, salt, mask=self._target.traffic.mask)
                others = alike[query.at, fitted.case.question]
                if same := next((each for each in others if _is_same_event(each, fitted)), None):
                    others.remove(same)
                    keys[query.key] = same.key
        self._matched.update(keys.values())
        return [replace(query, key=keys[query.key]) if query.key in keys else query for query in queries]


def _is_same_event(one: Query, other: Query) -> bool:
    """Of two with the same time and question. Without sessions, only their answers and groups tell two users apart."""
    if one.session and other.session:
        return one.session == other.session
    answers = {each.answer and each.answer.text for each in (one, other)}
    groups = {spelling_key(each.user_group) for each in (one, other) if each.user_group}
    return len(answers) == 1 and len(groups) <= 1
