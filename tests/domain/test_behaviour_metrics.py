import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.answers import Answer, Item
from monitor.domain.behaviour_metrics import citations_valid, has_citation, language_match, not_truncated
from monitor.domain.cases import Case, Turn
from monitor.domain.grades import Score

QUESTION = "How long does it take to get a refund?"
PASSAGES = ("Refunds take 30 days. See https://help.example.com/refunds.", "Shipping is free.")
FILES = ("docs/refunds.pdf#page=3", "shipping.md")
UUIDS = ("3f2b8c1e-77aa-4c1d-9e0f-0123456789ab", "9a1c0d2e-11bb-4c1d-9e0f-ba9876543210")


def scored(metric, text, question=QUESTION, history=(), **answer):
    grade = metric(Item(Case(id="q", question=question, history=history), Answer(text=text, **answer)))
    return grade.value if isinstance(grade, Score) else None


@pytest.mark.parametrize(
    ("mark", "ids", "valid"),
    [
        ("[1]", None, 1),
        ("[1, 2]", None, 1),
        ("[1][3]", None, 0.5),
        ("[1-4]", None, 0),
        ("[^2]", None, 1),
        ("[doc2]", FILES, 1),
        ("[ID: 0]", UUIDS, 1),
        ("[Source 7]", UUIDS, 0),
        ("[refunds.pdf]", FILES, 1),
        ("[refunds.pdf#page=3]", FILES, 1),
        ("[refunds.pdf#page=30]", FILES, 0),
        ("[old-refunds.pdf]", FILES, 0),
        ("(Source: shipping.md, p. 4)", FILES, 1),
        ("\n\nSources: Shipping; returns.md", FILES, 0.5),
        ("\n**Source:** the handbook", FILES, None),
        ("[the policy](https://help.example.com/refunds)", FILES, 1),
        ("[the policy](https://help.example.com/invented)", FILES, 0),
        ("[kb-17]", ("kb-17", "kb-4"), 1),
        ("[kb-99]", ("kb-17", "kb-4"), 0),
        ("[doc2]", ("doc7", "doc8"), 0),
        ("[4711]", ("4711", "4712"), 1),
        ("[refunds.pdf]", UUIDS, None),
        ("【4:0†source】", UUIDS, None),
    ],
)
def test_a_citation_is_held_against_what_was_retrieved(mark, ids, valid):
    text = f"Refunds take 30 days {mark}."
    assert scored(has_citation, text, contexts=PASSAGES, document_ids=ids) == 1
    assert scored(citations_valid, text, contexts=PASSAGES, document_ids=ids) == valid


def test_titles_make_names_checkable_where_ids_are_opaque():
    sources = {"document_ids": UUIDS, "titles": ("Refund policy", "Shipping")}
    assert scored(citations_valid, "30 days [Refund policy] [terms.pdf].", **sources) == 0.5


def test_marks_that_a_preset_removed_still_count():
    answer = {"contexts": PASSAGES, "removed": ("[doc1]", "[doc5]")}
    assert (scored(has_citation, "30 days.", **answer), scored(citations_valid, "30 days.", **answer)) == (1, 0.5)


def test_without_sources_a_citation_is_neither_valid_nor_invented():
    assert scored(citations_valid, "30 days [1].") is None
    assert scored(citations_valid, "30 days [1].", contexts=()) == 0


@pytest.mark.parametrize(
    "text",
    [
        "It was refunded [sic].",
        "Use `rows[0]`.",
        "```\nrows[1]\n```",
        "- [x] done",
        "In [2023] it rose.",
        "(see below)",
        "It has two sources: coal and gas.",
    ],
)
def test_other_brackets_are_no_citations(text):
    assert scored(has_citation, text, contexts=PASSAGES, document_ids=("4711",)) == 0


@pytest.mark.parametrize(
    ("text", "whole"),
    [
        ("30 days", 1),
        ("Refunds take 30 days. They go to your card [1]", 1),
        ('Refunds take 30 days. The policy says "no exceptions."', 1),
        ("You need:\n- a receipt\n- the original box", 1),
        ("Refunds take 30 days.\n\nKind regards,\nthe support team", 1),
        ("Refunds take 30 days. See https://help.example.com/refunds", 1),
        ("Refunds take 30 days. Happy to help 🙂", 1),
        ("| Plan | Days |\n|---|---|\n| Basic | 30 |", 1),
        ("退款需要30天。", 1),
        ("Refunds take 30 days. They are paid back onto", 0),
        ("Refunds take 30 days and", 0),
        ("Refunds take 30 days.\n\nIn addition", 0),
        ("Refunds take 30 days [refunds.pd", 0),
        ("Do this:\n1. Find the receipt.\n2. Send it", 0),
        ("Run this:\n```sh\nrefund --all", 0),
        ("退款需要30天。之后我们会", 0),
        (" ", None),
    ],
)
def test_an_ending_shows_whether_an_answer_was_cut(text, whole):
    assert scored(not_truncated, text) == whole


def test_the_finish_reason_is_believed_over_the_ending():
    assert scored(not_truncated, "Refunds take 30 days.", finish_reason="MAX_TOKENS") == 0
    assert scored(not_truncated, "Refunds take 30 days. No receipt needed", finish_reason="stop") == 1


GERMAN = "Die Erstattung dauert in der Regel dreißig Tage und erfolgt auf Ihre Karte."


@pytest.mark.parametrize(
    ("question", "text", "matches"),
    [
        (QUESTION, "You get the money back within 30 days.", 1),
        (QUESTION, GERMAN, 0),
        (QUESTION, "退款通常需要三十天才能到账。", 0),
        ("Wie lange dauert es, bis ich mein Geld zurückbekomme?", GERMAN, 1),
        ("Wie lange dauert es, bis ich mein Geld zurückbekomme?", "You get the money back within 30 days.", 0),
        (QUESTION, "Gabriel García Márquez", None),
        ("vpn?", GERMAN, None),
    ],
)
def test_an_answer_is_held_against_its_questions_language(question, text, matches):
    assert scored(language_match, text, question) == matches


def test_a_short_follow_up_is_in_the_language_of_its_conversation():
    assert scored(language_match, GERMAN, "Why?", history=(Turn("user", QUESTION),)) == 0


@given(st.text("[]()【】`*#:.,-\n 1adocSource†", max_size=60), st.lists(st.text(max_size=5), max_size=2))
def test_any_text_gets_a_score_or_is_skipped(text, ids):
    for metric in has_citation, citations_valid, not_truncated:
        value = scored(metric, text, document_ids=tuple(ids))
        assert value is None or 0 <= value <= 1
