"""Giving a sample of each period's questions a topic that stays the same from day to day."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np
from sqlalchemy import Connection

from monitor.config.targets import TargetSettings
from monitor.domain.traffic import MISCELLANEOUS, period_of
from monitor.store import traffic, traffic_counts
from monitor.store.traffic_counts import StoredTopic
from monitor.traffic.counting import count_signals
from monitor.traffic.embeddings import Embeddings, shortened
from monitor.traffic.expected import SORTED_A_PERIOD
from monitor.traffic.shortfalls import BASELINE_DAYS
from monitor.traffic.topics import Vectors, cluster_labels, nearest, topic_name, word_counts

MAX_TOPICS = 100
LOOK_BACK = timedelta(days=BASELINE_DAYS + 7)

_LEAST_LIKENESS = 0.35  # the cosine of a question with its topic's centre
# In one field every question is like every topic. So a topic must also fit nearly as well as the question's own
# neighbours do: within the first margin for it to belong there, and the second for it to need no topic of its own.
_NEIGHBOURS, _BELONGS_WITHIN, _STRAYS_FROM = 8, 0.12, 0.15
_FEWEST_IN_TOPIC, _LEAST_SHARE = 8, 0.02
_QUESTIONS_AT_ONCE = 1500


async def sort_new_records(embeddings: Embeddings, target: TargetSettings, after_id: int, now: datetime) -> int:
    """Oldest first, so that a topic that is new in a log is new here too. Gives the next call's `after_id`."""
    database, since = embeddings.database, now - LOOK_BACK
    waiting: dict[int, tuple[str, datetime]] = {}
    periods, up_to = await database.fetch(_periods_with_news, target.name, after_id, since, now)
    for period in periods:
        waiting |= await database.fetch(traffic_counts.to_sort, target.name, period, now, SORTED_A_PERIOD)
        if waiting and (len(waiting) > _QUESTIONS_AT_ONCE - SORTED_A_PERIOD or period == periods[-1]):
            questions = [(shortened(text), at) for text, at in waiting.values()]
            vectors = await embeddings.of(questions)
            known = await database.fetch(traffic_counts.topics, target.name, embeddings.model)
            last = max(await database.fetch(traffic_counts.last_topic_number, target.name), MISCELLANEOUS)
            numbers, topics = await asyncio.to_thread(sort_into_topics, questions, vectors, known, last + 1)
            await database.commit(_save, target, dict(zip(waiting, numbers, strict=True)), topics)
            waiting = {}
    return up_to


def sort_into_topics(
    questions: Sequence[tuple[str, datetime]], vectors: Vectors, known: Sequence[StoredTopic], next_number: int
) -> tuple[list[int], list[StoredTopic]]:
    """Each question's topic, and the topics that were used. Enough questions that fit none make a new one."""
    centres = [np.frombuffer(each.vector, "<f4") for each in known]
    local = _likeness_to_neighbours(vectors)
    strays = np.flatnonzero(nearest(vectors, np.array(centres)) < np.maximum(local - _STRAYS_FROM, _LEAST_LIKENESS))
    labels = cluster_labels(vectors[strays])
    topics, texts = list(known), [text for text, _ in questions]
    for label, size in Counter(labels.tolist()).most_common(max(MAX_TOPICS - len(known), 0)):
        if size >= max(_FEWEST_IN_TOPIC, _LEAST_SHARE * min(len(questions), SORTED_A_PERIOD)):
            centre = vectors[strays[labels == label]].mean(axis=0)
            centres.append((centre / np.linalg.norm(centre)).astype("<f4"))
            topics.append(
                StoredTopic(next_number + len(topics) - len(known), "", centres[-1].tobytes(), questions[0][1])
            )
    needed = np.maximum(local - _BELONGS_WITHIN, _LEAST_LIKENESS)
    likeness = np.column_stack([*(vectors @ centre for centre in centres), needed])
    closest = likeness.argmax(axis=1)
    used, everywhere = [], word_counts(texts)
    for place, topic in enumerate(topics):
        if members := np.flatnonzero(closest == place).tolist():
            name = topic.name or topic_name(topic.number, [texts[each] for each in members], everywhere, len(texts))
            seen_at = max(topic.seen_at, *(questions[each][1] for each in members))
            used.append(topic._replace(name=name, seen_at=seen_at))
    numbers = [*(topic.number for topic in topics), MISCELLANEOUS]
    return [numbers[place] for place in closest], used


def _likeness_to_neighbours(vectors: Vectors) -> Vectors:
    """Each question's cosine with the centre of the few others that are most like it. Repeats count once."""
    distinct, place = np.unique(vectors, axis=0, return_inverse=True)
    if len(distinct) <= _NEIGHBOURS:
        return np.zeros(len(vectors), np.float32)
    cosines = distinct @ distinct.T
    np.fill_diagonal(cosines, -1)
    centres = distinct[np.argpartition(-cosines, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS]].sum(axis=1)
    likeness: Vectors = (distinct * centres).sum(axis=1) / np.linalg.norm(centres, axis=1)
    return likeness[place.ravel()]


def _periods_with_news(
    connection: Connection, target: str, after_id: int, since: datetime, now: datetime
) -> tuple[list[int], int]:
    periods, up_to = set(), traffic.last_id(connection)
    for record_id, at in traffic_counts.unsorted(connection, target, after_id, since):
        if at <= now:
            periods.add(period_of(at))
        else:
            up_to = min(up_to, record_id - 1)
    return sorted(periods), up_to


def _save(
    connection: Connection, target: TargetSettings, by_record: Mapping[int, int], topics: Sequence[StoredTopic]
) -> None:
    traffic_counts.save_topics(connection, target.name, target.traffic.embedding_model, topics)
    queries = traffic.load(connection, traffic_counts.set_topics(connection, by_record))
    by_key = {query.key: by_record[each] for each, query in queries.items()}
    count_signals(connection, target, queries.values(), topics=by_key)
