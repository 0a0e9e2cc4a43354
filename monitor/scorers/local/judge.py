"""The judge that needs no key: correctness, faithfulness, relevance and declining from local models."""

import asyncio
from collections.abc import Collection, Mapping, Sequence

from monitor.domain.answers import Item
from monitor.domain.digest import digest
from monitor.domain.grades import Cache, Failed, Grade, Grades, Tally
from monitor.domain.metrics import CONTEXT_RELEVANCE, JUDGED_METRICS
from monitor.scorers.judged import settled_grades
from monitor.scorers.local.jobs import JudgeJob, JudgeReply, JudgeRequest, ModelError
from monitor.scorers.local.limits import too_long
from monitor.scorers.local.settings import LocalJudgeSettings
from monitor.scorers.local.stored_outputs import StoredOutputs
from monitor.scorers.local.worker import ModelWorker

_METHOD = 5  # raise it when the same models would give other scores
_ITEMS_PER_JOB = 16


class LocalJudge:
    def __init__(
        self, settings: LocalJudgeSettings, worker: ModelWorker, metrics: Collection[str], cache: Cache | None = None
    ) -> None:
        self._cache = cache
        self._settings = settings
        self._worker = worker
        self.versions: Mapping[str, str] = {
            metric: digest("local judge", _METHOD, metric, _models_behind(metric, settings))
            for metric in JUDGED_METRICS
            if metric in metrics
        }

    async def score(self, items: Sequence[Item], tally: Tally) -> list[Grades]:
        grades = [self._without_models(item) for item in items]
        waiting = [(item, own) for item, own in zip(items, grades, strict=True) if len(own) < len(self.versions)]
        tally.advance(len(items) - len(waiting))
        for start in range(0, len(waiting), _ITEMS_PER_JOB):
            batch = waiting[start : start + _ITEMS_PER_JOB]
            stored = await asyncio.to_thread(StoredOutputs, self._cache, [item.case for item, _ in batch])
            requests = [
                JudgeRequest(item, [metric for metric in self.versions if metric not in own], stored.of(item.case))
                for item, own in batch
            ]
            try:
                replies = await self._worker.run(JudgeJob(self._settings, requests))
            except ModelError as error:
                replies = [JudgeReply(dict.fromkeys(request.metrics, Failed(str(error))), {}) for request in requests]
            for (item, own), reply in zip(batch, replies, strict=True):
                own.update(reply.grades)
                stored.add(item.case, reply.new_outputs)
            await asyncio.to_thread(stored.save)
            tally.advance(len(batch))
        return list(grades)

    def _without_models(self, item: Item) -> dict[str, Grade]:
        refused = {metric: failure for metric in self.versions if (failure := too_long(metric, item))}
        return {**refused, **settled_grades(self.versions, item)}


def quotable(item: Item) -> list[str]:
    """What an answer can quote without declining, however much it sounds like a refusal."""
    return [] if item.case.should_decline else [*item.case.references, *(item.answer.contexts or ())]


def _models_behind(metric: str, settings: LocalJudgeSettings) -> list[str | None]:
    if metric == CONTEXT_RELEVANCE:
        return [settings.relevance_model]
    return [settings.model, settings.multilingual_model, settings.embedding_model, settings.relevance_model]
