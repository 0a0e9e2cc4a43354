import asyncio
from math import log2

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Skipped
from monitor.grading.evaluator import Evaluator

RETRIEVAL = ["precision@1", "precision@3", "recall@2", "recall@10", "ndcg@3", "mrr"]


def grade(metrics, answer, **case):
    evaluator = Evaluator(metrics=metrics, scorer_for=None)
    return asyncio.run(evaluator.grade([Item(Case(id="a", question="?", **case), answer)]))[0]


def retrieval(retrieved, relevant):
    return grade(RETRIEVAL, Answer(text="", document_ids=retrieved), relevant_document_ids=relevant)


def test_repeats_of_a_document_are_removed_before_the_cut():
    values = [each.value for each in retrieval(tuple("xxaab"), tuple("abc")).values()]
    ndcg = (1 / log2(3) + 1 / log2(4)) / (1 + 1 / log2(3) + 1 / log2(4))
    assert values == pytest.approx([0, 2 / 3, 1 / 3, 2 / 3, ndcg, 1 / 2])


def test_precision_divides_by_k_however_few_came():
    assert retrieval(("a",), ("a",))["precision@3"].value == 1 / 3


def test_ids_not_exposed_are_skipped_but_none_retrieved_scores_zero():
    assert isinstance(retrieval(None, ("a",))["mrr"], Skipped)
    assert retrieval((), ("a",))["mrr"].value == 0


@given(st.lists(st.sampled_from("abcde")), st.lists(st.sampled_from("abcde"), min_size=1))
def test_retrieval_metrics_stay_between_zero_and_one(retrieved, relevant):
    assert all(0 <= each.value <= 1 for each in retrieval(tuple(retrieved), tuple(relevant)).values())


@pytest.mark.parametrize(
    ("answer", "reference", "expected"),
    [
        ("  PARIS. ", "Paris", 1),
        ("e-mail", "E mail", 1),
        ("1,000 euros!", "1000 Euros", 1),
        ("北京。", "北京", 1),
        ("**24 months**", "24 months", 1),
        ("### Paris", "Paris", 1),
        ("- 5 apples", "5 apples", 1),
        ("3 \u2013 5 days", "3-5 days", 1),
        ("\u2212$200", "-$200", 1),
        ("March 4, 2019", "march 4 2019", 1),
        ("B-52", "B52", 1),
        ("60 %.", "60%", 1),
        ("10 000", "10,000", 1),
        ("२४ महीने", "24 महीने", 1),
        ("酸枣仁", "酸枣仁", 1),
        ("35 days", "3-5 days", 0),
        ("$200", "-$200", 0),
        ("5 mg", ".5 mg", 0),
        ("C", "C#", 0),
        ("60%", "60", 0),
        ("A", "A-.", 0),
        ("温度5度", "温度-5度", 0),
        ("1/2", "12", 0),
        ("1/2", "1-2", 0),
        ("10:30", "1030", 0),
        ("1, 2", "12", 0),
        ("0,125", "125", 0),
        ("10²", "102", 0),
        ("2019-04-03", "2019-03-04", 0),
        ("1.5", "15", 0),
        ("1,5", "15", 0),
        ("-5", "5", 0),
        ("C++", "C", 0),
        ("", "?", 0),
    ],
)
def test_exact_match_ignores_case_punctuation_and_spacing_but_not_meaning(answer, reference, expected):
    grades = grade(["exact_match"], Answer(text=answer), acceptable_answer_variants=("x", reference))
    assert grades["exact_match"].value == expected


VALUES = st.from_regex(r"-?[1-9][0-9]?([-./:][0-9]{1,2})?%?", fullmatch=True)


@given(VALUES, VALUES, st.sampled_from(["{}", "{}.", "**{}**", '"{}"!', "({})"]))
def test_two_values_match_only_if_they_are_the_same_whatever_surrounds_them(one, other, dress):
    def matches(reference):
        return grade(["exact_match"], Answer(text=dress.format(one)), reference_answer=reference)["exact_match"].value

    assert matches(one)
    assert matches(other) == (one == other)


@pytest.mark.parametrize(
    ("answer", "indicator", "expected"),
    [
        ("You have 30\nDays.", "30 days", 0),
        ("You have 130 days.", "30 days", 1),
        ("It costs $5 (net).", "$5 (net)", 0),
        ("我们不能退款给你", "不能退款", 0),
        ("I don\u2019t know", "don't know", 0),
    ],
)
def test_a_failure_indicator_is_found_as_whole_words(answer, indicator, expected):
    grades = grade(["no_failure_indicator"], Answer(text=answer), failure_indicators=(indicator,))
    assert grades["no_failure_indicator"].value == expected


def test_a_failure_indicator_that_the_reference_itself_says_fails_no_answer():
    case = {"reference_answer": "Within 60 days.", "failure_indicators": ("60 days", "never")}
    answers = Answer(text="60 days"), Answer(text="Never in 60 days")
    assert [grade(["no_failure_indicator"], each, **case)["no_failure_indicator"].value for each in answers] == [1, 0]
