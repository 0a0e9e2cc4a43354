"""A system that behaves differently: what people hear, and what becomes of the baseline."""

import pytest

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import DEFAULT_METRICS
from tests.support.http import http_server
from tests.support.rig import alerts_of, case, lost, open_rig, right

CASES = 20
CHANGED, DROP = ("system_changed", "opened"), ("quality_drop", "opened")


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=CASES) as rig:
        rig.configure(metrics=["correctness", "recall@3"], judge_anchors=0, review_size=0)
        yield rig


def saying(text, **more):
    return lambda number: right(number) | {"answer": text.format(n=number)} | more


WORDY = saying("Thanks for asking about locker {n}. Locker {n} opens with code{n}. Please keep code{n} to yourself.")


def last_message(rig):
    return rig.webhook.requests[-1].json


async def test_an_equal_change_is_told_once_and_the_next_drop_still_pages(rig):
    rig.configure(metrics=["correctness", "exact_match"], remind_after_days=0.5)
    rig.reply = saying("code{n}")
    await rig.run(3)
    rig.reply = WORDY

    assert alerts_of(await rig.run()) == [CHANGED]
    summary = last_message(rig)["summary"]
    assert summary.startswith("Answers are longer: they now average 16 words, and averaged 1.")
    assert "points in correctness is ruled out" in summary
    assert alerts_of(await rig.run(2)) == []
    assert rig.messages == [CHANGED]

    rig.reply = lambda number: (lost if number < 8 else WORDY)(number)
    assert alerts_of(await rig.run()) == [DROP]
    assert last_message(rig)["summary"].startswith("Retrieval: all 8 broken questions no longer get")


async def test_a_change_on_each_of_two_days_is_two_messages_and_a_pager_is_released(rig):
    with http_server() as pager:
        rig.config["alerts"]["alertmanager"] = {"url": pager.url}
        rig.save()
        await rig.run(2)
        for rig.reply in WORDY, right:
            await rig.run()
        await rig.run()
    assert rig.messages == [CHANGED, CHANGED]
    assert len(pager.requests) == 4


async def test_a_drop_opens_with_the_change_behind_it(rig):
    rig.reply = WORDY
    await rig.run(2)
    rig.reply = saying("Thanks for asking about locker {n}. Locker {n} opens with")
    await rig.run()
    assert rig.messages == [DROP]
    assert last_message(rig)["summary"] == (
        "Answers are being cut off: 20 of 20 now end in mid-sentence, at about 10 words (they averaged 16)."
    )


@pytest.mark.parametrize("lost_cases", [5, 11])
async def test_two_faults_at_once_are_both_in_the_summary_and_the_examples(rig, lost_cases):
    rig.configure(metrics=["correctness", "not_truncated"])
    rig.reply = WORDY
    await rig.run(2)
    cut = saying("Thanks for asking about locker {n}. Locker {n} opens with")
    rig.reply = lambda number: (lost if number < lost_cases else cut)(number)
    await rig.run()

    assert rig.messages == [DROP]
    summary, details = last_message(rig)["summary"], last_message(rig)["details"]
    assert "being cut off" in summary
    assert "no longer get doc" in summary or "no question gets doc" in summary
    assert details.count("being cut off") == 1
    assert "Answers are shorter" not in details
    assert "opens with\n" in details


async def test_fewer_passages_are_not_called_lost_documents(rig):
    others = [{"id": f"other{rank}", "text": f"Notice {rank}."} for rank in range(4)]
    rig.reply = lambda number: right(number) | {"sources": others[:2] + right(number)["sources"] + others[2:]}
    await rig.run(2)
    rig.reply = lambda number: right(number) | {"sources": others[:2]}
    await rig.run()
    message = last_message(rig)
    assert message["summary"] == "Fewer passages are retrieved: 2 per answer, where there were 5."
    assert "no longer get" not in str(message)


async def test_citations_are_watched_only_where_they_are_usual_and_stay_missed(rig):
    rig.configure(metrics=None)
    rig.write_cases({"id": f"q{n}", "question": case(n)["question"]} for n in range(CASES))
    assert not (await rig.run()).overall["has_citation"].scored
    rig.judge.rule = lambda call: {"correctness": "yes", "faithfulness": "yes"}
    rig.reply = saying("Locker {n} opens with code{n} [doc{n}].")
    assert (await rig.run(2)).overall["has_citation"].mean.value == 1

    rig.reply = right
    assert DROP in alerts_of(await rig.run())
    assert last_message(rig)["summary"].startswith("Answers have lost their citations: 0 of 20 cite a source")
    assert alerts_of(await rig.run(3)) == [("quality_drop", "ongoing")]


async def test_a_new_version_is_news_unless_every_run_has_one(rig):
    rig.target["endpoint"]["version"] = "version"
    rig.save()
    for version in "aabcd":
        rig.reply = lambda number, version=version: right(number) | {"version": version}
        await rig.run()
    assert rig.messages == [CHANGED]
    assert last_message(rig)["summary"].startswith("The reported model or version changed from a to b.")


async def test_ten_times_the_tokens_is_one_warning_until_they_are_back(rig):
    rig.target["endpoint"]["usage"] = {"prompt_tokens": "tokens"}
    rig.save()
    for tokens in 1000, 1100, 10_500, 10_000, 1000:
        rig.reply = lambda number, tokens=tokens: right(number) | {"tokens": tokens}
        await rig.run()
    assert rig.messages == [("cost_rise", "opened"), ("cost_rise", "resolved")]
    assert rig.webhook.requests[0].json["summary"].startswith("Tokens have risen to 10.0 times their level: 10,500")


async def test_with_questions_alone_a_changed_fact_is_quoted_and_never_becomes_usual(rig):
    rig.configure(metrics=["consistency"])
    rig.write_cases({"id": f"q{n}", "question": case(n)["question"]} for n in range(CASES))
    rig.reply = saying("Locker {n} can be kept for 30 days.")
    await rig.run(3)
    rig.reply = lambda n: saying(f"Locker {n} can be kept for {14 if n < 6 else 30} days.")(n)

    assert alerts_of(await rig.run()) == [DROP]
    assert 'it used to say "30 days", and now says "14 days".' in last_message(rig)["summary"]
    assert alerts_of(await rig.run(4)) == [("quality_drop", "ongoing")]


@pytest.mark.parametrize(("unsupported", "heard"), [(range(7), CHANGED), (range(16), DROP)])
async def test_longer_answers_may_lose_only_the_faithfulness_that_their_length_explains(rig, unsupported, heard):
    def failing(numbers):
        questions = {case(number)["question"] for number in numbers}
        return lambda call: {"faithfulness": "no" if call.question in questions else "yes"}

    rig.configure(metrics=["correctness", "faithfulness"])
    rig.judge.rule = failing(range(2))
    await rig.run(3)
    rig.reply, rig.judge.rule = WORDY, failing(unsupported)
    await rig.run(2)
    assert rig.messages == [heard]


async def test_a_cost_that_is_no_longer_reported_is_not_back(rig):
    rig.target["endpoint"]["usage"] = {"prompt_tokens": "tokens", "cost": "cost"}
    rig.save()
    for cost in 0.01, 0.1, None:
        rig.reply = lambda number, cost=cost: right(number) | {"tokens": 1000, "cost": cost}
        await rig.run()
    assert rig.messages == [("cost_rise", "opened")]

    del rig.target["endpoint"]["usage"]["cost"]
    rig.save()
    await rig.run()
    assert rig.messages == [("cost_rise", "opened"), ("cost_rise", "withdrawn")]


async def test_a_custom_metric_named_has_citation_is_scored_though_no_answer_has_marks(rig):
    rig.config["judge"]["custom_metrics"] = {"has_citation": "Does the answer name its source?"}
    rig.configure(metrics=None)
    async with rig.monitor() as monitor:
        evaluator = await monitor.judges.evaluator(monitor.config, None, DEFAULT_METRICS)
        [grades] = await evaluator.only(["has_citation"]).grade(
            [Item(Case(id="q", question="Why?"), Answer(text="So."))]
        )
    assert isinstance(grades["has_citation"], Score)
