"""Whether an answer gives what the question asks for, as a reference has it: 1, 0.5 or 0."""

import math
import re
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from monitor.domain.grades import Score
from monitor.scorers.local.child import conflicts
from monitor.scorers.local.child.conflicts import Conflict, ConflictFeatures
from monitor.scorers.local.child.fitted import PASS_MARK, grade
from monitor.scorers.local.child.inference import CERTAIN, Entailment, Inference, JudgeModels
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.polar import is_bare, polarity, stance
from monitor.scorers.local.child.quantities import in_units_of, quantities, unmatched
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.sentence_index import SentenceIndex
from monitor.scorers.local.child.text import (
    is_phrase,
    keywords,
    mass,
    names,
    negates,
    quoted,
    share,
    terms,
    uninflected,
    words,
)

_MOST_REFERENCES = 20
_MOST_SENTENCES = 30  # of the reference and of the answer, that a model reads
_WHOLE_ANSWER_BYTES = 400
_FIRST_SENTENCE_BONUS = 3.0  # added to the reranker's rating: writers put the answer first
_RATING_SPREAD = 3.0
_ITEM_TERMS = 3
_ON_TOPIC = 0.0, 0.5  # the rating and the similarity of an answer that is plainly on its question
_TOUCHES, _PARTLY = 0.25, 0.3  # shares of the reference's words
_CLAUSE = re.compile(r"[,;] (?=not|but|rather|nicht|sondern)")
_NO_SUBJECT = re.compile(
    r"(?:i|we|you|it|they|he|she|that|about|around|up|only|just|at|in|on|from|by)\b", re.IGNORECASE
)
_AND = re.compile(r" (?:and|und|et|y) |[和、]")


class PhraseFeatures(NamedTuple):
    """For a reference that is a name, a date or the like."""

    entailment: float
    contradiction: float
    recall: float
    """The share that the answer holds of what the reference adds to the question."""
    whole: float
    part_missing: float
    other_name: float
    other_polarity: float
    offered: float
    """The question names the reference, as in "Paris or Rome?", so that naming it shows nothing."""
    off_topic: float
    """The answer shares no word with the question, and opens with a subject of its own: "Delivery takes 30 days"."""
    rating: float
    """The reranker's, for such an answer without a subject."""
    similarity: float
    """How near that subject is to the question's."""
    foreign: float


class CoverageFeatures(NamedTuple):
    """For a reference of sentences. A search reranker weighs them by the question; the heaviest is the main one."""

    main_entailment: float
    main_contradiction: float
    borne_out: float
    """Whether the reference entails the answer's sentence that is closest to the main one."""
    main_recall: float
    weighted_recall: float
    recall: float
    precision: float
    main_similarity: float
    weighted_similarity: float
    least_similarity: float
    figures_missing: float
    names_missing: float
    items_missing: float
    all_values_missing: float
    """The answer has none of the main sentence's figures and names, and the reference says little else."""
    off_topic: float
    rating: float
    similarity: float
    reference_length: float
    reference_sentences: float


class Coverage(NamedTuple):
    features: CoverageFeatures
    main: str
    least_covered: str


class ReferenceMatcher:
    """One answer, to be held against references. `foreign` is its language or theirs, unless both are English."""

    def __init__(
        self, question: Question, said: Sequence[str], models: JudgeModels, nli: Entailment, foreign: str | None
    ) -> None:
        self._question = question
        self._answer = " ".join(said)
        self._index = SentenceIndex(said)
        self._models, self._nli, self._foreign = models, nli, foreign

    def grade(self, references: Sequence[str]) -> Score:
        best = None
        for reference in self.likeliest(references):
            score = self._against(reference)
            if score.value == 1:
                return score
            best = score if best is None or score.value > best.value else best
        assert best is not None
        return best

    def likeliest(self, references: Sequence[str]) -> list[str]:
        """Those that share words with the answer, best first, or else the first two."""
        ranked = sorted(dict.fromkeys(map(str.strip, references)), key=self._recall, reverse=True)[:_MOST_REFERENCES]
        return [reference for place, reference in enumerate(ranked) if place < 2 or self._recall(reference)]

    def _against(self, reference: str) -> Score:
        plain = " ".join(statements(reference)) or reference
        if plain.casefold().rstrip(".") == self._answer.casefold().rstrip("."):
            return Score(1.0, f"It is the reference, {quoted(plain)}.")
        if (by_stance := self._by_stance(plain)) is not None:
            return by_stance
        facts = facts_of(reference)
        return self._against_prose(facts) if facts else self._against_phrase(plain)

    def _by_stance(self, reference: str) -> Score | None:
        texts = (reference, self._answer)
        if any(map(is_bare, texts)):
            expected, given = (stance(text, self._question.punctuated, self._nli) for text in texts)
        else:
            expected, given = map(polarity, texts)
        if expected is None or given is None:
            return None
        said = "yes" if given else "no"
        if given != expected:
            return Score(0.0, f"It says {said}, and the reference says the opposite: {quoted(reference)}.")
        if is_bare(self._answer) and unmatched(reference, self._question.text):
            return Score(0.5, f"It says {said}, but leaves out the figures of {quoted(reference)}.")
        return Score(1.0, f"It says {said}, as the reference does.") if any(map(is_bare, texts)) else None

    def _against_phrase(self, phrase: str) -> Score:
        if (other := self.other_value(phrase)).given:
            return Score(0.0, _describe(other))
        features = self.phrase_features(phrase)
        if grade(features) >= PASS_MARK:
            return Score(1.0, f"It gives the reference, {quoted(phrase)}.")
        if features.contradiction > 0 and not features.part_missing:
            return Score(0.0, f"It contradicts the reference, {quoted(phrase)}.")
        if features.whole:
            return Score(0.0, f"It mentions {quoted(phrase)}, but not as the answer to the question.")
        if features.recall >= _PARTLY and not features.other_name:
            return Score(0.5, f"It gives only part of the reference, {quoted(phrase)}.")
        return Score(0.0, f"It does not give the reference, {quoted(phrase)}.")

    def _against_prose(self, facts: list[str]) -> Score:
        features, main, least_covered = self.coverage(facts)
        covers = grade(features) >= PASS_MARK
        conflict_features, conflict = self.conflict(facts)
        if conflict.said and grade(conflict_features) < PASS_MARK:
            # One wrong side detail leaves an answer partly right.
            return Score(0.5 if covers and conflict.fact != main and len(facts) > 2 else 0.0, _describe(conflict))
        if covers and (unanswered := self.unanswered(facts)):
            return Score(0.5, f"It answers only part of the question, and leaves out {quoted(unanswered)}")
        if covers:
            return Score(1.0, f"It gives the reference's main point, {quoted(main)}")
        if features.main_contradiction > 0 and features.main_recall >= _PARTLY:
            return Score(0.0, f"It contradicts {quoted(main)}")
        if (features.recall and max(features.main_entailment, features.borne_out) > 0) or features.recall >= _PARTLY:
            return Score(0.5, f"It is partly right, but leaves out some or all of {quoted(least_covered)}")
        return Score(0.0, f"It does not state {quoted(main)}")

    def other_value(self, phrase: str) -> Conflict:
        """Values are not weighed: 35 days is not 3 to 5, and C is not C#."""
        for expected in unmatched(phrase, self._answer):
            for given in unmatched(self._answer, f"{phrase} {self._question.text}"):
                if expected.rivals(given):
                    return Conflict(1.0, given.text, expected.text)
        wanted, said = set(words(phrase)), set(words(self._answer))
        bare = {word.rstrip("+#"): word for word in sorted(said - wanted)}
        twins = [(bare[stem], word) for word in sorted(wanted - said) if (stem := word.rstrip("+#")) in bare]
        return Conflict(1.0, *map(str.upper, twins[0])) if twins else Conflict()

    def phrase_features(self, phrase: str) -> PhraseFeatures:
        question = self._question
        shown = self._answer
        if len(shown.encode()) > _WHOLE_ANSWER_BYTES:
            shown = self._index.excerpt(f"{question.text} {phrase}")
        [found] = self._nli([self._as_answers(in_units_of(phrase, shown), phrase)])
        wanted, recall = set(terms(phrase)), self._recall(phrase)
        off_topic, rating, similarity = self._off_topic(phrase) if recall == 1 else (0.0, *_ON_TOPIC)
        clause = max(_CLAUSE.split(self._index.closest(phrase)), key=lambda own: len(wanted.intersection(terms(own))))
        return PhraseFeatures(
            *found,
            recall=recall,
            whole=recall == 1,
            part_missing=self._lacks_an_item(phrase),
            other_name=bool(
                self._lacking_names(f"is {in_units_of(shown, phrase)}")
                and names(f"is {shown}") - wanted - question.terms
            ),
            other_polarity=negates(clause) != negates(phrase),
            offered=question.terms >= wanted,
            off_topic=off_topic,
            rating=rating,
            similarity=similarity,
            foreign=self._foreign is not None,
        )

    def conflict(self, facts: list[str]) -> tuple[ConflictFeatures, Conflict]:
        return conflicts.find(self._index.sentences, facts, self._question.text, self._nli)

    def coverage(self, facts: list[str]) -> Coverage:
        question, said = self._question, self._index.sentences
        reference, facts = " ".join(facts), facts[:_MOST_SENTENCES]
        ratings = np.array(self._models.rate([(question.text, fact) for fact in facts]) if facts[1:] else [0.0])
        ratings[0] += _FIRST_SENTENCE_BONUS
        weights, order = softmax(ratings / _RATING_SPREAD), np.argsort(-ratings, kind="stable")
        main = facts[order[0]]
        recalls = np.array([self._recall(fact) for fact in facts])
        wanted = set(terms(reference))
        likeliest = sorted(said, key=lambda own: -len(wanted.intersection(terms(own))))[:_MOST_SENTENCES]
        similarities = (self._models.embed(facts) @ self._models.embed(likeliest).T).max(axis=1)
        first = self._stated(main)
        off_topic, rating, similarity = self._off_topic(reference)
        informative = self._index.terms - question.terms
        # What the reference bears out counts only so far as it is on the main point: side remarks are true too.
        on_the_point = recalls[order[0]] >= _TOUCHES or is_phrase(self._answer)
        precision = share(informative, set(terms(in_units_of(self._answer, reference))))
        features = CoverageFeatures(
            main_entailment=first.entailment,
            main_contradiction=first.contradiction,
            borne_out=self._borne_out(main, facts) if on_the_point else -CERTAIN,
            main_recall=recalls[order[0]],
            weighted_recall=weights @ recalls,
            recall=self._recall(reference),
            precision=precision * similarities[order[0]],
            main_similarity=similarities[order[0]],
            weighted_similarity=weights @ similarities,
            least_similarity=similarities.min(),
            figures_missing=weights @ [self._lacking_figures(fact) for fact in facts],
            names_missing=weights @ [share(names(fact) - question.terms, self._lacking_names(fact)) for fact in facts],
            items_missing=weights @ [self._lacks_an_item(fact) for fact in facts],
            all_values_missing=self._lacks_all_values(main) / len(facts),
            off_topic=off_topic,
            rating=rating,
            similarity=similarity,
            reference_length=math.log1p(mass(wanted)),
            reference_sentences=math.log(len(facts)),
        )
        return Coverage(features, main, facts[int((weights * (1 - recalls)).argmax())])

    def unanswered(self, facts: list[str]) -> str | None:
        """A sentence that is left out, though the question asks for it: one of several things, or of the steps."""
        parts, left = self._question.parts, facts[:_MOST_SENTENCES]
        is_brief = mass(self._index.terms) < mass(set(terms(" ".join(facts)))) / 2.5
        if self._question.asks_for_steps and len(facts) > 2 and is_brief and self._recall(" ".join(facts)) < _PARTLY:
            return min(left, key=self._recall)
        for part in parts if len(left) >= len(parts) > 1 else ():
            fact = left.pop(int(np.argmax(self._models.rate([(part, fact) for fact in left]))))
            if (self._lacks_all_values(fact) or self._recall(fact) < _PARTLY) and self._stated(fact).entailment < 0:
                return fact
        return None

    def _off_topic(self, reference: str) -> tuple[float, float, float]:
        """The features from `off_topic` on. Only a short answer that shares no word with the question needs a model."""
        question, answer = self._question.standalone, self._answer
        given = set(terms(in_units_of(self._answer, reference)))
        if (
            self._index.terms <= given
            or self._index.terms & self._question.terms
            or len(answer.encode()) > _WHOLE_ANSWER_BYTES
        ):
            return 0.0, *_ON_TOPIC
        if terms(answer)[0] in given or _NO_SUBJECT.match(answer):
            return 0.0, min(*self._models.rate([(question, answer)]), _ON_TOPIC[0]), _ON_TOPIC[1]
        # The value itself suits the question, and would hide that the subject does not.
        asked, subject = self._models.embed([keywords(question), keywords(answer, without=given)])
        return 1.0, _ON_TOPIC[0], min(asked @ subject, _ON_TOPIC[1])

    def _stated(self, fact: str) -> Inference:
        if self._index.quotes(fact):
            return Inference(CERTAIN, -CERTAIN)
        return self._nli([(f"{self._question.punctuated} {self._index.excerpt(fact)}", fact)])[0]

    def _borne_out(self, main: str, facts: list[str]) -> float:
        closest, reference = self._index.closest(main), SentenceIndex(facts)
        if reference.quotes(closest):
            return CERTAIN
        if is_phrase(self._answer):
            pair = self._as_answers(reference.excerpt(f"{self._question.text} {closest}"), closest)
        else:
            pair = f"{self._question.punctuated} {reference.excerpt(closest)}", closest
        return self._nli([pair])[0].entailment

    def _as_answers(self, given: str, expected: str) -> tuple[str, str]:
        return f"Question: {self._question.punctuated} Answer: {given}", f"The answer is {expected.rstrip('.')}."

    def _recall(self, reference: str) -> float:
        wanted: Set[str] = set(terms(in_units_of(self._answer, reference)))
        if not wanted:
            return float(bool(words(reference)) and set(words(reference)) <= set(words(self._answer)))
        wanted = wanted - self._question.terms or wanted
        said: Set[str] = self._index.terms
        if self._foreign:
            wanted, said = uninflected(wanted, self._foreign), uninflected(said, self._foreign)
        return share(wanted, said)

    def _lacks_an_item(self, reference: str) -> bool:
        """Whether nothing is said of some item of "red, green and blue"."""
        parts = re.split(f", |{_AND.pattern}", reference) if _AND.search(reference) else []
        return any(
            self._recall(part) == 0 for part in parts if 0 < len(set(terms(part)) - self._question.terms) <= _ITEM_TERMS
        )

    def _lacking_figures(self, fact: str) -> float:
        """As a share of those that the question did not give."""
        own = unmatched(fact, self._question.text)
        given = quantities(self._answer)
        return sum(not any(map(figure.equals, given)) for figure in own) / len(own) if own else 0.0

    def _lacks_all_values(self, fact: str) -> bool:
        figures, own = unmatched(fact, self._question.text), names(fact) - self._question.terms
        return (
            bool(figures or own) and (not figures or self._lacking_figures(fact) == 1) and not own & self._index.terms
        )

    def _lacking_names(self, text: str) -> set[str]:
        return names(text) - self._index.terms - self._question.terms


def facts_of(reference: str) -> list[str]:
    """Its sentences, or none if it is a phrase."""
    said = statements(reference)
    facts = [fact for fact in said if not is_bare(fact) and not fact.endswith(":")]
    return [] if is_phrase(" ".join(said)) else facts


def _describe(conflict: Conflict) -> str:
    if conflict.given:
        return f"It says {quoted(conflict.given)} where the reference says {quoted(conflict.expected)}."
    return f"It contradicts {quoted(conflict.fact)}"
