"""Correctness against a reference of sentences, of which the question may ask for only some."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from monitor.domain.grades import Score
from monitor.scorers.local.child import conflicts
from monitor.scorers.local.child.answer_relevance import answer_features
from monitor.scorers.local.child.answer_text import PARTLY, AnswerText
from monitor.scorers.local.child.conflicts import Conflict, ConflictFeatures
from monitor.scorers.local.child.fitted import PASS_MARK, grade
from monitor.scorers.local.child.inference import CERTAIN, Inference
from monitor.scorers.local.child.markdown import statements
from monitor.scorers.local.child.polar import is_bare
from monitor.scorers.local.child.quantities import in_units_of
from monitor.scorers.local.child.sentence_index import SentenceIndex
from monitor.scorers.local.child.text import (
    is_phrase,
    mass,
    names,
    quoted,
    share,
    terms,
)

_MOST_SENTENCES = 30  # of the reference and of the answer, that a model reads
_FIRST_SENTENCE_BONUS = 3.0  # added to the reranker's rating: writers put the answer first
_RATING_SPREAD, _WIDEST_GAP = 3.0, 8.0
_TOUCHES = 0.25  # of the main sentence's words


class CoverageFeatures(NamedTuple):
    """A search reranker weighs the sentences by the question; the heaviest is the main one."""

    main_entailment: float
    main_contradiction: float
    borne_out: float
    """Whether the reference entails the answer's sentence that is closest to the main one."""
    main_recall: float
    distinct_recall: float
    """The same for the main sentence's own words, which no side remark has."""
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
    rating_gap: float
    """How far the reranker rates the answer below the reference, as a reply to the question."""
    reference_length: float
    reference_sentences: float


class Coverage(NamedTuple):
    features: CoverageFeatures
    main: str
    least_covered: str


def facts_of(reference: str) -> list[str]:
    """Its sentences, or none if it is a phrase."""
    said = statements(reference)
    facts = [fact for fact in said if not is_bare(fact) and not fact.endswith(":")]
    return [] if is_phrase(" ".join(said)) else facts


def grade_against_prose(answer: AnswerText, facts: list[str]) -> Score:
    features, main, least_covered = coverage(answer, facts)
    covers = grade(features) >= PASS_MARK
    conflict_features, conflict = find_conflict(answer, facts)
    if conflict.said and grade(conflict_features) < PASS_MARK:
        # One wrong side detail leaves an answer partly right.
        return Score(0.5 if covers and conflict.fact != main and len(facts) > 2 else 0.0, conflict.describe())
    if covers and (left_out := unanswered(answer, facts)):
        return Score(0.5, f"It answers only part of the question, and leaves out {quoted(left_out)}")
    if covers:
        return Score(1.0, f"It gives the reference's main point, {quoted(main)}")
    if features.main_contradiction > 0 and features.main_recall >= PARTLY:
        return Score(0.0, f"It contradicts {quoted(main)}")
    if (features.recall and max(features.main_entailment, features.borne_out) > 0) or features.recall >= PARTLY:
        return Score(0.5, f"It is partly right, but leaves out some or all of {quoted(least_covered)}")
    return Score(0.0, f"It does not state {quoted(main)}")


def find_conflict(answer: AnswerText, facts: list[str]) -> tuple[ConflictFeatures, Conflict]:
    return conflicts.find(answer.index.sentences, facts, answer.question.text, answer.nli)


def coverage(answer: AnswerText, facts: list[str]) -> Coverage:
    question, said = answer.question, answer.index.sentences
    reference, facts = " ".join(facts), facts[:_MOST_SENTENCES]
    ratings = np.array(answer.models.rate([(question.text, fact) for fact in facts]) if facts[1:] else [0.0])
    ratings[0] += _FIRST_SENTENCE_BONUS
    weights, order = softmax(ratings / _RATING_SPREAD), np.argsort(-ratings, kind="stable")
    main = facts[order[0]]
    recalls = np.array([answer.recall(fact) for fact in facts])
    wanted = set(terms(reference))
    likeliest = sorted(said, key=lambda own: -len(wanted.intersection(terms(own))))[:_MOST_SENTENCES]
    similarities = (answer.models.embed(facts) @ answer.models.embed(likeliest).T).max(axis=1)
    first = _stated(answer, main)
    off_topic, rating, similarity = answer.off_topic(reference)
    informative = answer.index.terms - question.terms
    # What the reference bears out counts only so far as it is on the main point: side remarks are true too.
    on_the_point = recalls[order[0]] >= _TOUCHES or is_phrase(answer.text)
    precision = share(informative, set(terms(in_units_of(answer.text, reference))))
    distinct = set(terms(main)).difference(question.terms, *(terms(fact) for fact in facts if fact != main))
    own_rating, reference_rating = (answer_features(question, own, answer.models).rating for own in (said, facts))
    features = CoverageFeatures(
        main_entailment=first.entailment,
        main_contradiction=first.contradiction,
        borne_out=_borne_out(answer, main, facts) if on_the_point else -CERTAIN,
        main_recall=recalls[order[0]],
        distinct_recall=share(distinct, answer.index.terms) if distinct else recalls[order[0]],
        weighted_recall=weights @ recalls,
        recall=answer.recall(reference),
        precision=precision * similarities[order[0]],
        main_similarity=similarities[order[0]],
        weighted_similarity=weights @ similarities,
        least_similarity=similarities.min(),
        figures_missing=weights @ [answer.lacking_figures(fact) for fact in facts],
        names_missing=weights @ [share(names(fact) - question.terms, answer.lacking_names(fact)) for fact in facts],
        items_missing=weights @ [answer.lacks_an_item(fact) for fact in facts],
        all_values_missing=answer.lacks_all_values(main) / len(facts),
        off_topic=off_topic,
        rating=rating,
        similarity=similarity,
        rating_gap=np.clip(own_rating - reference_rating, -_WIDEST_GAP, 0),
        reference_length=math.log1p(mass(wanted)),
        reference_sentences=math.log(len(facts)),
    )
    return Coverage(features, main, facts[int((weights * (1 - recalls)).argmax())])


def unanswered(answer: AnswerText, facts: list[str]) -> str | None:
    """A sentence that is left out, though the question asks for it: one of several things, or of the steps."""
    parts, left = answer.question.parts, facts[:_MOST_SENTENCES]
    is_brief = mass(answer.index.terms) < mass(set(terms(" ".join(facts)))) / 2.5
    if answer.question.asks_for_steps and len(facts) > 2 and is_brief and answer.recall(" ".join(facts)) < PARTLY:
        return min(left, key=answer.recall)
    for part in parts if len(left) >= len(parts) > 1 else ():
        fact = left.pop(int(np.argmax(answer.models.rate([(part, fact) for fact in left]))))
        if (answer.lacks_all_values(fact) or answer.recall(fact) < PARTLY) and _stated(answer, fact).entailment < 0:
            return fact
    return None


def _stated(answer: AnswerText, fact: str) -> Inference:
    if answer.index.quotes(fact):
        return Inference(CERTAIN, -CERTAIN)
    return answer.nli([(f"{answer.question.punctuated} {answer.index.excerpt(fact)}", fact)])[0]


def _borne_out(answer: AnswerText, main: str, facts: list[str]) -> float:
    closest, reference = answer.index.closest(main), SentenceIndex(facts)
    if reference.quotes(closest):
        return CERTAIN
    if is_phrase(answer.text):
        pair = answer.as_answers(reference.excerpt(f"{answer.question.text} {closest}"), closest)
    else:
        pair = f"{answer.question.punctuated} {reference.excerpt(closest)}", closest
    return answer.nli([pair])[0].entailment
