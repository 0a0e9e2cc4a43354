import random
from datetime import date, timedelta

from hypothesis import given
from hypothesis import strategies as st

from monitor.datasets.lint import near_duplicates, stale_cases
from monitor.domain.cases import Case, Turn

TODAY = date(2026, 6, 1)


def groups(*questions):
    cases = [Case(id=str(index), question=question) for index, question in enumerate(questions)]
    return [[int(case.id) for case in group] for group in near_duplicates(cases)]


def test_a_case_is_stale_after_ninety_days_unless_verified_or_undated():
    recent, old = TODAY - timedelta(days=90), TODAY - timedelta(days=91)
    cases = [
        Case(id="undated", question="?"),
        Case(id="verified", question="?", created_at=old, last_verified=recent),
        Case(id="never verified", question="?", created_at=old),
        Case(id="lapsed", question="?", last_verified=old),
    ]
    assert [case.id for case in stale_cases(cases, TODAY)] == ["never verified", "lapsed"]


def test_questions_worded_almost_alike_are_grouped():
    assert groups(
        "How do I reset the password of my account?",
        "What does the Gold plan cost?",
        "how do i reset the pasword of my account",
        "What does the Silver plan cost?",
        "请问我应该怎样才能重新设置我的账户的登录密码",
        "请问我应该怎样才能重新设置我的账户的登录密码呢",
    ) == [[0, 2], [4, 5]]


def test_another_number_or_history_makes_another_question():
    assert groups(*(f"What was the total revenue of the company in {year}?" for year in (2023, 2024))) == []
    follow_ups = [Case(id=topic, question="And then?", history=(Turn("user", topic),)) for topic in "ab"]
    assert near_duplicates(follow_ups) == ()


def test_typos_are_found_among_thousands_of_questions_from_one_template():
    chance = random.Random(0)
    questions = ["What is the policy on " + "".join(chance.choices("abcdefghijklmnop ", k=40)) for _ in range(3000)]
    typos = [question[:40] + "z" + question[41:] for question in questions[:100]]
    assert groups(*questions, *typos) == [[index, 3000 + index] for index in range(100)]


@given(st.lists(st.text(), max_size=6))
def test_a_repeated_question_is_always_grouped_with_itself(questions):
    found = groups(*questions, *questions)
    assert sorted(index for group in found for index in group) == list(range(2 * len(questions)))
    assert all(index + len(questions) in group for group in found for index in group if index < len(questions))
