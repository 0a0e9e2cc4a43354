"""Configuration to scorers. The LLM judge and the model worker are shared by every target of a process."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from monitor.config.settings import Config
from monitor.domain.grades import Cache, Scorer, SpendLedger
from monitor.domain.metrics import JUDGED_METRICS, is_built_in, is_retrieval
from monitor.grading.evaluator import Evaluator, Progress, no_progress
from monitor.scorers.lexical import LEXICAL_METRICS, LexicalScorer
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import DailyBudget
from monitor.scorers.local.judge import LocalJudge
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.worker import ModelWorker
from monitor.scorers.retrieval import RetrievalScorer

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
        scorers: list[Scorer] = []
        judge = None
        if judged := [metric for metric in metrics if metric in JUDGED_METRICS or not is_built_in(metric)]:
            judge = self._judge(config, judged, budget)
            scorers.append(judge)
        if "sas" in metrics:
            scorers.append(SasScorer(config.sas, self.worker, self._cache))
        if by_ids := [metric for metric in metrics if is_retrieval(metric)]:
            scorers.append(RetrievalScorer(by_ids))
        if by_characters := [metric for metric in metrics if metric in LEXICAL_METRICS]:
            scorers.append(LexicalScorer(by_characters))
        return Evaluator(
            metrics=metrics,
            scorers=scorers,
            judge=judge,
            judge_wavers=config.judge is not None,
            drift_revision=await self._drift_revision(target),
            cache=self._cache,
            progress=progress,
        )

    async def _drift_revision(self, target: str | None) -> str:
        if not (self._database and target):
            return ""
        from monitor.store.incidents import drift_revision

        return await self._database.fetch(drift_revision, target)

    def _judge(self, config: Config, metrics: Sequence[str], budget: DailyBudget | None) -> Scorer:
        if config.judge is None:
            return LocalJudge(config.local_judge, self.worker, metrics)
        if self._llm is None or self._llm.settings != config.judge:
            # A client that was replaced stays open, as runs under way may still be using it.
            self._llm = LlmClient(config.judge, self._ledger)
            self._closing.push_async_exit(self._llm)
        return LlmJudge(self._llm, metrics, budget)
