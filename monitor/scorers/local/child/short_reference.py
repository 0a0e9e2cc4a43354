"""Correctness against a reference that is a name, a date or the like."""

import re
from typing import NamedTuple

from monitor.domain.grades import Score
from monitor.scorers.local.child.answer_text import ON_TOPIC, PARTLY, WHOLE_ANSWER_BYTES, AnswerText
from monitor.scorers.local.child.conflicts import Conflict
from monitor.scorers.local.child.fitted import PASS_MARK, grade
from monitor.scorers.local.child.quantities import in_units_of, unmatched
from monitor.scorers.local.child.text import (
    names,
    negates,
    quoted,
    terms,
    words,
)

_CLAUSE = re.compile(r"[,;] (?=not|but|rather|nicht|sondern)")


class PhraseFeatures(NamedTuple):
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


def grade_against_phrase(answer: AnswerText, phrase: str) -> Score:
    if (other := other_value(answer, phrase)).given:
        return Score(0.0, other.describe())
    features = phrase_features(answer, phrase)
    if grade(features) >= PASS_MARK:
        return Score(1.0, f"It gives the reference, {quoted(phrase)}.")
    if features.contradiction > 0 and not features.part_missing:
        return Score(0.0, f"It contradicts the reference, {quoted(phrase)}.")
    if features.whole:
        return Score(0.0, f"It mentions {quoted(phrase)}, but not as the answer to the question.")
    if features.recall >= PARTLY and not features.other_name:
        return Score(0.5, f"It gives only part of the reference, {quoted(phrase)}.")
    return Score(0.0, f"It does not give the reference, {quoted(phrase)}.")


def other_value(answer: AnswerText, phrase: str) -> Conflict:
    """Values are not weighed: 35 days is not 3 to 5, and C is not C#."""
    for expected in unmatched(phrase, answer.text):
        for given in unmatched(answer.text, f"{phrase} {answer.question.text}"):
            if expected.rivals(given):
                return Conflict(1.0, given.text, expected.text)
    wanted, said = set(words(phrase)), set(words(answer.text))
    bare = {word.rstrip("+#"): word for word in sorted(said - wanted)}
    twins = [(bare[stem], word) for word in sorted(wanted - said) if (stem := word.rstrip("+#")) in bare]
    return Conflict(1.0, *map(str.upper, twins[0])) if twins else Conflict()


def phrase_features(answer: AnswerText, phrase: str) -> PhraseFeatures:
    question = answer.question
    shown = answer.text
    if len(shown.encode()) > WHOLE_ANSWER_BYTES:
        shown = answer.index.excerpt(f"{question.text} {phrase}")
    [found] = answer.nli([answer.as_answers(in_units_of(phrase, shown), phrase)])
    wanted, recall = set(terms(phrase)), answer.recall(phrase)
    off_topic, rating, similarity = answer.off_topic(phrase) if recall == 1 else (0.0, *ON_TOPIC)
    clause = max(_CLAUSE.split(answer.index.closest(phrase)), key=lambda own: len(wanted.intersection(terms(own))))
    return PhraseFeatures(
        *found,
        recall=recall,
        whole=recall == 1,
        part_missing=answer.lacks_an_item(phrase),
        other_name=bool(
            answer.lacking_names(f"is {in_units_of(shown, phrase)}") and names(f"is {shown}") - wanted - question.terms
        ),
        other_polarity=negates(clause) != negates(phrase),
        offered=question.terms >= wanted,
        off_topic=off_topic,
        rating=rating,
        similarity=similarity,
        foreign=answer.foreign is not None,
    )
