import pytest

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Score, Skipped
from monitor.grading.consistency import consistency_grades, what_differs

CASE = Case(id="q", question="How long do refunds take?")
USUAL, REFUSAL = "Refunds take 30 days.", "I don't know."


async def by_containment(items):
    return [
        {
            "correctness": Score(float(answer.text != REFUSAL and case.reference_answer in answer.text)),
            "no_false_decline": Score(float(answer.text != REFUSAL and "sorry" not in answer.text)),
        }
        for case, answer in items
    ]


async def graded(today, usual=USUAL, judge=by_containment):
    [grade] = await consistency_grades([Item(CASE, Answer(text=today))], {"q": usual} if usual else {}, judge)
    return grade


@pytest.mark.parametrize(
    ("usual", "today", "value"),
    [
        (USUAL, f"{USUAL} Shipping is free.", 1),
        (f"{USUAL} Shipping is free.", USUAL, 1),
        (USUAL, "Refunds take 14 days.", 0),
        (USUAL, REFUSAL, 0),
        (USUAL, "", 0),
        (REFUSAL, "I am sorry, no idea.", 1),
    ],
)
async def test_saying_more_or_less_agrees_and_saying_otherwise_does_not(usual, today, value):
    assert (await graded(today, usual)).value == value


async def test_without_a_usual_claim_there_is_no_score():
    assert isinstance(await graded(USUAL, None), Skipped)
    assert isinstance(await graded(USUAL, REFUSAL), Skipped)


async def test_a_judge_that_fails_gives_no_score_and_the_same_words_need_none():
    async def broken(items):
        return [dict.fromkeys(("correctness", "no_false_decline"), Failed("down")) for _ in items]

    assert await graded("Refunds take 14 days.", judge=broken) == Failed("down")
    assert await graded(USUAL, judge=broken) == Score(1.0)


@pytest.mark.parametrize(
    ("usual", "today", "then", "now"),
    [
        ("1. Pay $5 [2].\n2. Wait 30 days.", "Wait 14 days [7], after you pay $5.", "30 days", "14 days"),
        (
            "Hello. Ask Ana in billing.",
            "Hello. Thanks. Ask Ben in billing.",
            "Ask Ana in billing",
            "Ask Ben in billing",
        ),
    ],
)
def test_the_reason_quotes_what_changed(usual, today, then, now):
    assert what_differs(usual, today) == f'It used to say "{then}", and now says "{now}".'
