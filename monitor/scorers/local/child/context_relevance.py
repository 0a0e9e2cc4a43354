"""Whether the passages hold what the question needs."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor.domain.grades import Score
from monitor.scorers.local.child.fitted import PASS_MARK, grade
from monitor.scorers.local.child.inference import JudgeModels
from monitor.scorers.local.child.question import Question
from monitor.scorers.local.child.text import mass, quoted, sentences, share, terms

_CERTAIN = 6.0  # a rating past which the other passages are not read
_WHOLE_BYTES, _PIECE_BYTES = 700, 500  # in a full window, the reranker overlooks one pertinent sentence
_READ_AGAIN = 2


class PassageFeatures(NamedTuple):
    """The ratings are a search reranker's, of the best piece of any passage."""

    rating: float
    rating_after_question: float
    rating_after_answer: float
    asked_words: float
    """The share of the question's words that one piece holds."""
    question_length: float
    follow_up: float


class PassagePiece(NamedTuple):
    passage: int
    text: str


def context_relevance(question: Question, passages: Sequence[str], models: JudgeModels) -> Score:
    if not any(map(sentences, passages)):
        return Score(0.0, "The passages are empty.")
    features, (place, text) = passage_features(question, passages, models)
    value = grade(features)
    if value >= PASS_MARK:
        return Score(value, f"Passage {place} bears on the question: {quoted(text)}")
    return Score(value, f"No passage holds what the question needs. Passage {place} comes closest: {quoted(text)}")


def passage_features(
    question: Question, passages: Sequence[str], models: JudgeModels
) -> tuple[PassageFeatures, PassagePiece]:
    """With the best piece."""
    shares = {
        PassagePiece(place, text): share(question.terms, set(terms(text)))
        for place, passage in enumerate(passages, 1)
        for text in _pieces(passage, question)
    }
    ratings: dict[PassagePiece, float] = {}
    for piece in sorted(shares, key=shares.__getitem__, reverse=True):
        [ratings[piece]] = models.rate([(question.text, piece.text)])
        if ratings[piece] >= _CERTAIN:
            break
    best = heapq.nlargest(_READ_AGAIN, ratings, key=ratings.__getitem__)
    after_question, after_answer = (
        max(models.rate([(text, piece.text) for piece in best]))
        for text in (question.after_question, question.after_answer)
    )
    features = PassageFeatures(
        max(ratings[best[0]], after_question) if question.leans_back else ratings[best[0]],
        after_question,
        after_answer,
        asked_words=max(shares.values()),
        question_length=math.log1p(mass(question.terms)),
        follow_up=bool(question.earlier),
    )
    return features, best[0]


def _pieces(passage: str, question: Question) -> Iterator[str]:
    """Runs of whole sentences. Among others, the reranker undervalues one with all of the question's words."""
    own = sentences(passage)
    yield from [sentence for sentence in own if question.terms and question.terms <= set(terms(sentence))][:1]
    size = _WHOLE_BYTES if len(passage.encode()) <= _WHOLE_BYTES else _PIECE_BYTES
    run: list[str] = []
    for sentence in own:
        if len(run) > 1 and len(" ".join([*run, sentence]).encode()) > size:
            yield " ".join(run)
            run = []
        run.append(sentence)
    if run:
        yield " ".join(run)
