"""Semantic answer similarity (Risch et al. 2021) to the closest reference."""

import asyncio
from collections.abc import Mapping, Sequence

from monitor.domain.answers import Item
from monitor.domain.digest import digest
from monitor.domain.grades import Cache, Failed, Grade, Grades, Tally
from monitor.scorers.judged import settled_grades
from monitor.scorers.local.jobs import ModelError, ModelUnavailable, SimilarityJob
from monitor.scorers.local.limits import too_long
from monitor.scorers.local.settings import SasSettings
from monitor.scorers.local.worker import ModelWorker

_METHOD = 1  # raise it when the same model would give other scores
_ITEMS_PER_JOB = 128


class SasScorer:
    def __init__(self, settings: SasSettings, worker: ModelWorker, cache: Cache | None = None) -> None:
        self._settings = settings
        self._worker = worker
        self._cache = cache
        self.versions: Mapping[str, str] = {"sas": digest("sas", _METHOD, settings.model)}

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        grades = [settled_grades(["sas"], item).get("sas") or too_long("sas", item) for item in items]
        waiting = [index for index, grade in enumerate(grades) if grade is None]
        tally.advance(len(items) - len(waiting))
        while waiting:
            batch = waiting[:_ITEMS_PER_JOB]
            try:
                compared = await self._compare([items[index] for index in batch])
            except ModelError as error:
                batch = waiting if isinstance(error, ModelUnavailable) else batch
                compared = [Failed(str(error))] * len(batch)
            for index, grade in zip(batch, compared, strict=True):
                grades[index] = grade
            waiting = waiting[len(batch) :]
            tally.advance(len(batch))
        return [{"sas": grade} for grade in grades if grade is not None]

    async def _compare(self, items: Sequence[Item]) -> list[Grade]:
        keys = {
            text: digest("embedding", self.versions["sas"], text) for item in items for text in item.case.references
        }
        stored = await asyncio.to_thread(self._cache.recall, list(keys.values())) if self._cache is not None else {}
        known = {text: stored[key] for text, key in keys.items() if key in stored}
        answers = [(answer.text, case.references) for case, answer in items]
        grades, new = await self._worker.run(SimilarityJob(self._settings, answers, known))
        if self._cache is not None and new:
            await asyncio.to_thread(self._cache.remember, {keys[text]: vector for text, vector in new.items()})
        return grades
