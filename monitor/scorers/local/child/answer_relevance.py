"""Whether an answer addresses its question, rightly or not."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from monitor.domain.grades import Score
from monitor.scorers.local.child.fitted import PASS_MARK, grade
from monitor.scorers.local.child.inference import JudgeModels
from monitor.scorers.local.child.polar import is_bare, is_polar_question, polarity
from monitor.scorers.local.child.quantities import quantities
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.text import mass, names, quoted, share, terms, words

_EXCERPT_BYTES = 350
_MOST_SENTENCES = 30


class AnswerFeatures(NamedTuple):
    """The ratings are a search reranker's. The similarities are those of the closest sentence."""

    rating: float
    similarity: float
    rating_in_conversation: float
    similarity_in_conversation: float
    asked_words: float
    """The share of the question's words that the answer takes up."""
    earlier_words: float
    """The share of the answer's words that the conversation used."""
    gives_a_value: float
    """A figure or a name, which a terse answer may be and nothing more."""
    length: float
    question_length: float
    follow_up: float


def answer_relevance(question: Question, statements: Sequence[str], models: JudgeModels) -> Score:
    said = " ".join(statements)
    if not statements:
        return Score(0.0, "It says nothing about the question.")
    if polarity(said) is not None and is_polar_question(question.text):
        return Score(1.0, f"It answers the question: {quoted(statements[0])}")
    if is_bare(said):
        return Score(0.0, f"The question is not one for a yes or a no: {quoted(said)}")
    if words(said) == words(question.text):
        return Score(0.0, "It only repeats the question.")
    value = grade(answer_features(question, statements, models))
    return Score(value, f"It {'addresses' if value >= PASS_MARK else 'does not address'} the question: {quoted(said)}")


def answer_features(question: Question, statements: Sequence[str], models: JudgeModels) -> AnswerFeatures:
    statements = statements[:_MOST_SENTENCES]
    asked = [question.text, question.after_question]
    similarities = models.embed(statements) @ models.embed(asked).T
    # The sentence closest to the question, and what follows it.
    start = int(similarities[:, 0].argmax())
    excerpt = " ".join([*statements[start:], *statements[:start]]).encode()[:_EXCERPT_BYTES].decode(errors="ignore")
    said = " ".join(statements)
    own = set(terms(said))
    ratings, closest = models.rate([(text, excerpt) for text in asked]), similarities.max(axis=0).tolist()
    return AnswerFeatures(
        rating=max(ratings) if question.leans_back else ratings[0],
        similarity=max(closest) if question.leans_back else closest[0],
        rating_in_conversation=ratings[1],
        similarity_in_conversation=closest[1],
        asked_words=share(question.terms, own),
        earlier_words=share(own, {term for text in question.earlier for term in terms(text)}),
        gives_a_value=bool(quantities(said) or names(said)),
        length=math.log1p(mass(own)),
        question_length=math.log1p(mass(question.terms)),
        follow_up=bool(question.earlier),
    )
