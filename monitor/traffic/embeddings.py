"""Embedding each question once."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from monitor.domain.digest import digest
from monitor.grading.evaluator import Progress, no_progress
from monitor.store import traffic
from monitor.store.database import Database
from monitor.traffic.topics import Vectors

Embed = Callable[[Sequence[str], str], Awaitable[Vectors]]

# The model's time grows with length, and people ask at the start or the end of what they paste.
_END_CHARACTERS = 150
_TEXTS_PER_SAVE = 512  # also how long another target's run can wait for the model process


@dataclass(frozen=True)
class Embeddings:
    database: Database
    target: str
    model: str
    embed: Embed
    progress: Progress = no_progress

    async def of(self, questions: Sequence[tuple[str, datetime]]) -> Vectors:
        """A row for each question. Its time says when retention takes the embedding."""
        keys = [digest(self.model, shortened(text)) for text, _ in questions]
        known = await self.database.fetch(traffic.vectors, self.target, set(keys))
        missing = {
            key: (shortened(text), at) for key, (text, at) in zip(keys, questions, strict=True) if key not in known
        }
        waiting = sorted(missing, key=lambda key: len(missing[key][0]))  # like lengths need less padding
        advance = (self.progress if waiting else no_progress)("Embedding", len(waiting))
        for start in range(0, len(waiting), _TEXTS_PER_SAVE):
            batch = waiting[start : start + _TEXTS_PER_SAVE]
            rows = await self.embed([missing[key][0] for key in batch], self.model)
            known |= {key: row.astype("<f2").tobytes() for key, row in zip(batch, rows, strict=True)}
            await self.database.commit(
                traffic.add_vectors, self.target, {key: (known[key], missing[key][1]) for key in batch}
            )
            advance(len(batch))
        if not keys:
            return np.empty((0, 0), np.float32)
        return np.frombuffer(b"".join(known[key] for key in keys), "<f2").reshape(len(keys), -1).astype(np.float32)


def shortened(question: str) -> str:
    if len(question) <= 2 * _END_CHARACTERS + 3:
        return question
    return f"{question[:_END_CHARACTERS]} … {question[-_END_CHARACTERS:]}"
