"""Configuration to scorers. The LLM judge and the model worker are shared by every target of a process."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from monitor.config.settings import Config
from monitor.domain.grades import Cache, Scorer, SpendLedger
from monitor.domain.metrics import (
    METRICS,
    Model,
    metric_named,
)
from monitor.grading.evaluator import Completion, Evaluator, Progress, no_progress
from monitor.scorers.checks.check import Check
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import DailyBudget, JudgeSettings
from monitor.scorers.local.judge import LocalJudge, quotable
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.worker import ModelWorker

if TYPE_CHECKING:
    from monitor.store.database import Database


class Judges:
    """Nothing is loaded or connected until there is an answer to grade."""

    def __init__(self, database: "Database | None" = None) -> None:
        """With a database, verdicts are reused and the judge's spending counts towards its daily budget."""
        self._database = database
        self._cache: Cache | None = None
        self._ledger: SpendLedger | None = None
        if database:
            # Imported here, so that scoring without a database does not wait for SQLAlchemy.
            from monitor.store.cache import StoredCache
            from monitor.store.spending import StoredLedger

            self._cache, self._ledger = StoredCache(database), StoredLedger(database)
        self._closing = AsyncExitStack()
        self._llm: LlmClient | None = None
        self.worker = ModelWorker()

    async def __aenter__(self) -> Self:
        await self._closing.enter_async_context(self.worker)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def evaluator(
        self,
        config: Config,
        target: str | None,
        metrics: Sequence[str],
        progress: Progress = no_progress,
        budget: DailyBudget | None = None,
    ) -> Evaluator:
        """A new evaluator, for one run of the target, if there is one."""
        usual = [name for each in config.targets if each.name == target for name in config.metrics_of(each)]
        checks = config.checks_among([*metrics, *usual], target)
        judged = [
            name for name in (*metrics, *usual) if metric_named(name).scorer is Model.JUDGE and name not in checks
        ]
        llm = config.judge and self.client(config.judge)

        def scorer_for(model: Model, names: Sequence[str]) -> Scorer:
            if model is Model.SIMILARITY:
                return SasScorer(config.sas, self.worker, self._cache)
            return (
                LlmJudge(llm, names, budget, judged)
                if llm
                else LocalJudge(config.local_judge, self.worker, names, self._cache)
            )

        return Evaluator(
            metrics=metrics,
            # Traffic is scored on a part of the defaults.
            metrics_listed=any(row.applies_to_traffic and name not in metrics for name, row in METRICS.items()),
            scorer_for=scorer_for,
            custom=config.judge.custom_metrics if config.judge else (),
            checks={name: Check(name, settings) for name, settings in checks.items() if name in metrics},
            judge_wavers=llm is not None,
            judge_also_reads=None if llm else quotable,
            drift_revision=await self._drift_revision(target),
            cache=self._cache,
            cache_scope=None if llm else sorted(config.local_judge.languages),
            progress=progress,
            with_traces=self._with_traces(config, target),
        )

    def _with_traces(self, config: Config, target: str | None) -> Completion | None:
        if not (self._database and (settings := next((each for each in config.targets if each.name == target), None))):
            return None
        from monitor.grading.traced_sources import TracedSources

        return TracedSources(self._database, settings).added_to

    async def _drift_revision(self, target: str | None) -> str:
        if not (self._database and target):
            return ""
        from monitor.store.targets import judge_state

        return (await self._database.fetch(judge_state, target)).revision

    def client(self, settings: JudgeSettings) -> LlmClient:
        if self._llm is None or self._llm.settings != settings:
            # A client that was replaced stays open, as runs under way may still be using it.
            self._llm = LlmClient(settings, self._ledger)
            self._closing.push_async_exit(self._llm)
        return self._llm
