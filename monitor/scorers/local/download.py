"""Putting the configured models in the Hugging Face cache, so that they later load with no network."""

import asyncio
from collections.abc import Iterable

from monitor.scorers.local.jobs import FetchJob, ModelSource
from monitor.scorers.local.settings import LocalJudgeSettings, SasSettings
from monitor.scorers.local.worker import ModelWorker


def download_models(
    sas: SasSettings | None, judge: LocalJudgeSettings | None, embedders: Iterable[str] = ()
) -> list[str]:
    """Download each model and prove that it loads. Returns their names; raises ModelError."""
    sources = {name: ModelSource(name) for name in embedders}
    if judge:
        names = (judge.model, judge.multilingual_model, judge.relevance_model, judge.embedding_model)
        sources |= {name: ModelSource(name, token=judge.token) for name in names if name}
    if sas:
        sources[sas.model] = ModelSource(sas.model, token=sas.token)
    asyncio.run(_fetch(sources.values()))
    return list(sources)


async def _fetch(sources: Iterable[ModelSource]) -> None:
    async with ModelWorker() as worker:
        for source in sources:
            await worker.run(FetchJob(source))
