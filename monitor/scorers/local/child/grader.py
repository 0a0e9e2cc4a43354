"""The local judge's grades for one answer."""

import logging
from functools import cached_property, partial

from monitor.domain.answers import Item
from monitor.domain.grades import Failed, Grade, Score, Skipped
from monitor.domain.languages import ENGLISH, language_of
from monitor.domain.metrics import ANSWER_RELEVANCE, CONTEXT_RELEVANCE, CORRECTNESS, FAITHFULNESS
from monitor.scorers.judged import Declining, ruled_grades
from monitor.scorers.local.child.answer_relevance import answer_relevance
from monitor.scorers.local.child.answer_text import AnswerText
from monitor.scorers.local.child.context_relevance import context_relevance
from monitor.scorers.local.child.correctness import correctness
from monitor.scorers.local.child.declining import ParsedAnswer, parse
from monitor.scorers.local.child.faithfulness import ClaimChecker
from monitor.scorers.local.child.fitted import PASS_MARK
from monitor.scorers.local.child.inference import Entailment, JudgeModels
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.text import encodable
from monitor.scorers.local.jobs import ModelUnavailable
from monitor.scorers.local.judge import quotable

logger = logging.getLogger(__name__)

_ON_PASSAGES = (FAITHFULNESS, CONTEXT_RELEVANCE)


class ItemGrader:
    """One answer before the judge. A model is loaded, and a text read, only when a metric needs it."""

    def __init__(self, item: Item, models: JudgeModels) -> None:
        self._item = item
        self.models = models
        self._settings = models.settings
        self._readable = {ENGLISH, *(self._settings.languages if self._settings.multilingual_model else ())}
        self._answer = encodable(item.answer.text)
        self.passages = [encodable(text) for text in item.answer.contexts or ()]
        self.references = [encodable(text) for text in item.case.references]

    def grade(self, metric: str) -> Grade:
        # The answer's own language is no ground to skip it, or a system that began to babble would go unscored.
        languages = {self._case_language, *([self._passage_language] if metric in _ON_PASSAGES else [])}
        if unread := languages - self._readable:
            return Skipped(
                f"the local judge cannot read this language ({min(unread)}): configure an LLM judge under `judge`"
            )
        try:
            return self._grade(metric)
        except ModelUnavailable as error:
            return Failed(str(error))
        except Exception as error:  # one odd text must not fail the cases beside it
            logger.exception("The local judge broke on case %s", self._item.case.id)
            return Failed(f"The local judge broke: {type(error).__name__}: {str(error)[:300]}")

    def _grade(self, metric: str) -> Grade:
        if metric == CONTEXT_RELEVANCE:
            return context_relevance(self.question, self.passages, self.models)
        rulings: dict[str, Grade] = {}
        if not self._declining.declined:
            if metric == CORRECTNESS:
                rulings[metric] = correctness(self.answer_text(), self.references)
            elif metric == FAITHFULNESS and self.passages:
                rulings[metric] = self.claim_checker().grade(self.parsed.claims)
            elif metric == ANSWER_RELEVANCE:
                rulings[metric] = self._relevance
        return ruled_grades([metric], self._item, self._declining, rulings)[metric]

    @cached_property
    def question(self) -> Question:
        return Question(self._item.case.question, self._item.case.history)

    @cached_property
    def parsed(self) -> ParsedAnswer:
        sources = list(map(encodable, quotable(self._item)))
        return parse(self._statements, sources, self.models, self._entailment(self._answer_language))

    def answer_text(self) -> AnswerText:
        languages = self._case_language, self._answer_language
        foreign = next((language for language in languages if language != ENGLISH), None)
        said = self._statements or [self._answer.strip()[:100]]
        return AnswerText(self.question, said, self.models, self._entailment(*languages), foreign)

    def claim_checker(self) -> ClaimChecker:
        languages = (self._answer_language, self._passage_language)
        embed = self.models.embed if len(set(languages)) > 1 else None
        return ClaimChecker(self.question, self.passages, self._entailment(*languages), embed)

    @cached_property
    def _statements(self) -> list[str]:
        return statements(self._answer)

    @cached_property
    def _relevance(self) -> Score:
        return answer_relevance(self.question, self.parsed.claims, self.models)

    @cached_property
    def _declining(self) -> Declining:
        return self.parsed.declining(lambda: self._relevance.value >= PASS_MARK)

    @cached_property
    def _case_language(self) -> str:
        return language_of(" ".join([self.question.text, *self.references]), self._readable)

    @cached_property
    def _answer_language(self) -> str:
        # A few words do not show their language, but their question does.
        text = self._answer if len(self._answer.encode()) > 80 else f"{self.question.text} {self._answer}"
        return language_of(text, self._readable)

    @cached_property
    def _passage_language(self) -> str:
        return language_of(" ".join(passage[:300] for passage in self.passages), self._readable)

    def _entailment(self, *languages: str) -> Entailment:
        foreign = self._readable.intersection(languages) - {ENGLISH}
        return partial(self.models.infer, (foreign and self._settings.multilingual_model) or self._settings.model)
