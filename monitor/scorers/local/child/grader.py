"""The local judge's rulings on one answer."""

import logging
from collections.abc import Sequence
from functools import cached_property

from monitor.domain.answers import Item
from monitor.domain.grades import Failed, Grade, Grades, Skipped
from monitor.scorers.judged import ruled_grades
from monitor.scorers.local.child.correctness import ReferenceMatcher
from monitor.scorers.local.child.declining import ParsedAnswer, read
from monitor.scorers.local.child.entailment import Entailment
from monitor.scorers.local.child.faithfulness import ClaimChecker
from monitor.scorers.local.child.language import ENGLISH, language_of
from monitor.scorers.local.child.models import BiEncoder, CrossEncoder, Models
from monitor.scorers.local.child.relevance import relevance
from monitor.scorers.local.child.text import encodable, statements
from monitor.scorers.local.jobs import ModelSource, ModelUnavailable
from monitor.scorers.local.settings import LocalJudgeSettings

logger = logging.getLogger(__name__)

_QUESTION_BYTES = 600  # its end is kept; more would crowd the answer out of the model's window
_ON_PASSAGES = ("faithfulness", "context_relevance")


def grade_item(item: Item, metrics: Sequence[str], settings: LocalJudgeSettings, models: Models) -> Grades:
    grader = ItemGrader(item, settings, models)
    return {metric: grader.grade(metric) for metric in metrics}


class ItemGrader:
    """One answer before the judge. A model is loaded, and a text read, only when a metric needs it."""

    def __init__(self, item: Item, settings: LocalJudgeSettings, models: Models) -> None:
        self._item = item
        self._settings = settings
        self._models = models
        self._readable = {ENGLISH, *(settings.languages if settings.multilingual_model else ())}
        self._question = _ending(item.case.question)
        self._answer = encodable(item.answer.text)
        self._passages = [encodable(text) for text in item.answer.contexts or ()]
        self.references = [encodable(text) for text in item.case.references]

    def grade(self, metric: str) -> Grade:
        # The answer's own language is no ground to skip it, or a system that began to babble would go unscored.
        languages = {self._case_language, *([self._passage_language] if metric in _ON_PASSAGES else [])}
        if unread := languages - self._readable:
            return Skipped(
                f"the local judge cannot read this language ({min(unread)}): configure an LLM judge under `judge`"
            )
        try:
            return self._rule(metric)
        except ModelUnavailable as error:
            return Failed(str(error))
        except Exception as error:  # one odd text must not fail the cases beside it
            logger.exception("The local judge broke on case %s", self._item.case.id)
            return Failed(f"The local judge broke: {type(error).__name__}: {str(error)[:300]}")

    def _rule(self, metric: str) -> Grade:
        if metric == "context_relevance":
            # A follow-up such as "and in Spain?" needs the question before it.
            earlier = [turn.content for turn in self._item.case.history if turn.role == "user"][-1:]
            ranker = self._models.of_kind(CrossEncoder, self._source(self._settings.relevance_model))
            return relevance(_ending(" ".join([*earlier, self._question])), self._passages, ranker)
        declining = self.reading.declining
        rulings: dict[str, Grade] = {}
        if metric == "correctness" and not declining.declined:
            rulings[metric] = self.comparison().grade(self.references)
        elif metric == "faithfulness" and not declining.declined and self._passages:
            rulings[metric] = self.claim_checker().grade(self.reading.claims)
        return ruled_grades([metric], self._item, declining, rulings)[metric]

    @cached_property
    def reading(self) -> ParsedAnswer:
        return read(self._answer, self._embedder(), self._entailment(self._answer_language))

    def comparison(self) -> ReferenceMatcher:
        languages = self._case_language, self._answer_language
        claims = statements(self._answer) or [self._answer.strip()[:100]]
        return ReferenceMatcher(self._question, claims, self._entailment(*languages), languages)

    def claim_checker(self) -> ClaimChecker:
        languages = (self._answer_language, self._passage_language)
        embedder = self._embedder() if len(set(languages)) > 1 else None
        return ClaimChecker(self._question, self._passages, self._entailment(*languages), embedder)

    @cached_property
    def _case_language(self) -> str:
        return language_of(" ".join([self._question, *self.references]), self._readable)

    @cached_property
    def _answer_language(self) -> str:
        # A few words do not show their language, but their question does.
        text = self._answer if len(self._answer.encode()) > 80 else f"{self._question} {self._answer}"
        return language_of(text, self._readable)

    @cached_property
    def _passage_language(self) -> str:
        return language_of(" ".join(passage[:300] for passage in self._passages), self._readable)

    def _entailment(self, *languages: str) -> Entailment:
        foreign = self._readable.intersection(languages) - {ENGLISH}
        name = (foreign and self._settings.multilingual_model) or self._settings.model
        return Entailment(name, self._models.of_kind(CrossEncoder, self._source(name)))

    def _embedder(self) -> BiEncoder:
        return self._models.of_kind(BiEncoder, self._source(self._settings.embedding_model))

    def _source(self, name: str) -> ModelSource:
        return ModelSource(name, self._settings.device, self._settings.token)


def _ending(question: str) -> str:
    return question.strip().encode(errors="replace")[-_QUESTION_BYTES:].decode(errors="ignore")
