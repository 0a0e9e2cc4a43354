"""An answer, and what it shares with a reference or lacks of it."""

import re
from collections.abc import Sequence, Set

from monitor.scorers.local.child.inference import Entailment, JudgeModels
from monitor.scorers.local.child.quantities import in_units_of, quantities, unmatched
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.sentence_index import SentenceIndex
from monitor.scorers.local.child.text import (
    keywords,
    names,
    share,
    terms,
    uninflected,
    words,
)

WHOLE_ANSWER_BYTES = 400
ON_TOPIC = 0.0, 0.5  # the rating and the similarity of an answer that is plainly on its question
PARTLY = 0.3  # of the reference's words
_ITEM_TERMS = 3
_NO_SUBJECT = re.compile(
    r"(?:i|we|you|it|they|he|she|that|about|around|up|only|just|at|in|on|from|by)\b", re.IGNORECASE
)
_AND = re.compile(r" (?:and|und|et|y) |[和、]")


class AnswerText:
    """`foreign` is its language or its references', unless both are English."""

    def __init__(
        self, question: Question, said: Sequence[str], models: JudgeModels, nli: Entailment, foreign: str | None
    ) -> None:
        self.question = question
        self.text = " ".join(said)
        self.index = SentenceIndex(said)
        self.models, self.nli, self.foreign = models, nli, foreign

    def off_topic(self, reference: str) -> tuple[float, float, float]:
        """The features from `off_topic` on. Only a short answer that shares no word with the question needs a model."""
        question, answer = self.question.standalone, self.text
        given = set(terms(in_units_of(self.text, reference)))
        if (
            self.index.terms <= given
            or self.index.terms & self.question.terms
            or len(answer.encode()) > WHOLE_ANSWER_BYTES
        ):
            return 0.0, *ON_TOPIC
        if terms(answer)[0] in given or _NO_SUBJECT.match(answer):
            return 0.0, min(*self.models.rate([(question, answer)]), ON_TOPIC[0]), ON_TOPIC[1]
        # The value itself suits the question, and would hide that the subject does not.
        asked, subject = self.models.embed([keywords(question), keywords(answer, without=given)])
        return 1.0, ON_TOPIC[0], min(asked @ subject, ON_TOPIC[1])

    def as_answers(self, given: str, expected: str) -> tuple[str, str]:
        return f"Question: {self.question.punctuated} Answer: {given}", f"The answer is {expected.rstrip('.')}."

    def recall(self, reference: str) -> float:
        wanted: Set[str] = set(terms(in_units_of(self.text, reference)))
        if not wanted:
            return float(bool(words(reference)) and set(words(reference)) <= set(words(self.text)))
        wanted = wanted - self.question.terms or wanted
        said: Set[str] = self.index.terms
        if self.foreign:
            wanted, said = uninflected(wanted, self.foreign), uninflected(said, self.foreign)
        return share(wanted, said)

    def lacks_an_item(self, reference: str) -> bool:
        """Whether nothing is said of some item of "red, green and blue"."""
        parts = re.split(f", |{_AND.pattern}", reference) if _AND.search(reference) else []
        return any(
            self.recall(part) == 0 for part in parts if 0 < len(set(terms(part)) - self.question.terms) <= _ITEM_TERMS
        )

    def lacking_figures(self, fact: str) -> float:
        """As a share of those that the question did not give."""
        own = unmatched(fact, self.question.text)
        given = quantities(self.text)
        return sum(not any(map(figure.equals, given)) for figure in own) / len(own) if own else 0.0

    def lacks_all_values(self, fact: str) -> bool:
        figures, own = unmatched(fact, self.question.text), names(fact) - self.question.terms
        return bool(figures or own) and (not figures or self.lacking_figures(fact) == 1) and not own & self.index.terms

    def lacking_names(self, text: str) -> set[str]:
        return names(text) - self.index.terms - self.question.terms
