"""Whatever else changes on the day that the answers go wrong, someone is paged. The change alone pages nobody."""

import zlib
from datetime import timedelta

import pytest

from tests.run.troubles import harsher, last, number_in, pages, paraphrase
from tests.support.judge import completion, error
from tests.support.rig import case, open_rig, right

CASES = 20
EVERY = range(10_000)
REFUSAL = completion(None, finish_reason="content_filter")


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=CASES) as opened:
        yield opened


async def healthy(rig, days=3, **settings):
    rig.configure(**{"metrics": ["correctness"], **settings})
    paraphrase(rig)
    return await rig.run(days=days)


def drift(rig):
    rig.judge.rule = harsher


def another_model(rig):
    rig.config["judge"]["model"] = "another"
    rig.judge.rule = harsher


def another_address(rig):
    rig.config["judge"]["base_url"] = rig.judge.url.replace("127.0.0.1", "localhost")


def a_rubric(rig):
    rig.config["judge"]["rubrics"] = {"correctness": "Be strict."}


def renumbered(rig):
    rig.write_cases(case(n) | {"id": f"q{(n + 7) % CASES}"} for n in range(CASES))


def more_references(rig):
    rig.write_cases(case(n) | {"acceptable_answer_variants": ["the usual code"]} for n in range(CASES))


def a_long_pause(rig):
    rig.day += timedelta(days=130)


CHANGES = [drift, another_model, another_address, a_rubric, renumbered, more_references, a_long_pause]


@pytest.mark.parametrize("days_later", [0, 1])
@pytest.mark.parametrize("change", CHANGES)
async def test_a_collapse_pages_on_its_day_and_resolves_only_when_mended(rig, change, days_later):
    rig.day -= timedelta(days=130)
    await healthy(rig)
    change(rig)
    rig.save()
    if days_later:
        await rig.run()
    assert pages(rig) == []

    paraphrase(rig, wrong=EVERY)
    run = await rig.run()
    assert pages(rig) == ["opened"]
    assert run.overall["correctness"].baseline.value >= 0.5
    assert {alert.kind: alert.cause for alert in run.alerts}["quality_drop"] == "generation"

    assert (await rig.run(days=2)).overall["correctness"].baseline.value >= 0.5
    assert pages(rig) == ["opened"]
    paraphrase(rig)
    await rig.run()
    assert pages(rig) == ["opened", "resolved"]


@pytest.mark.parametrize("change", [drift, another_model])
@pytest.mark.parametrize("floor", [0.4, 0.9])
async def test_a_floor_follows_a_harsher_judge_and_still_catches_a_collapse(rig, change, floor):
    await healthy(rig, floors={"correctness": floor})
    change(rig)
    rig.save()
    assert f"counts as {floor / 2:g}" in " ".join((await rig.run()).notices)
    await rig.run(days=3)
    assert pages(rig) == []

    for wrong in EVERY, ():
        paraphrase(rig, wrong=wrong)
        await rig.run()
    assert [event for kind, event in rig.messages if kind == "below_floor"] == ["opened", "resolved"]


async def test_a_floor_that_is_set_anew_holds_as_written(rig):
    await healthy(rig, floors={"correctness": 0.9})
    another_model(rig)
    rig.save()
    await rig.run()
    rig.configure(floors={"correctness": 0.8})
    await rig.run()

    assert rig.messages == [("below_floor", "opened")]


async def test_an_open_incident_worsens_and_resolves_under_a_drifted_judge(rig):
    await healthy(rig)
    paraphrase(rig, wrong=range(4))
    await rig.run()
    drift(rig)
    for wrong in range(4), EVERY, ():
        paraphrase(rig, wrong=wrong)
        await rig.run(days=2)

    assert pages(rig) == ["opened", "worsened", "resolved"]


async def test_a_judge_that_passes_everything_is_reported_and_hides_nothing_for_good(rig):
    await healthy(rig)
    rig.judge.rule = lambda call: {"correctness": "yes"}
    await rig.run()
    assert rig.messages == [("judge_drift", "opened")]
    assert "made up to be wrong" in last(rig)["summary"]

    paraphrase(rig, wrong=EVERY)
    await rig.run(days=4)
    rig.judge.rule, rig.config["judge"]["model"] = (lambda call: {}), "another"
    rig.save()
    await rig.run()
    assert pages(rig) == ["opened"]


async def test_a_new_judge_that_passes_the_broken_answers_claims_no_recovery(rig):
    await healthy(rig)
    paraphrase(rig, wrong=range(10))
    await rig.run()
    rig.judge.rule, rig.config["judge"]["model"] = (lambda call: {"correctness": "yes"}), "another"
    rig.save()
    await rig.run()

    assert pages(rig) == ["opened", "withdrawn"]


async def test_a_new_judge_costs_three_runs_of_grading_once(rig_on_each_database):
    rig = rig_on_each_database
    await healthy(rig, days=6, sample_size=13, judge_anchors=0)
    another_model(rig)
    rig.save()

    assert [(await rig.run()).usage.calls for _ in range(3)] == [13 + 3 * 13, 13, 13]


async def test_a_budget_that_cannot_pay_for_the_baseline_says_so_and_the_next_run_goes_on(rig):
    await healthy(rig, judge_anchors=0)
    another_model(rig)
    rig.config["judge"] |= {"daily_budget": {"tokens": 120 * (3 * CASES + CASES + 3)}, "concurrency": 1}
    rig.save()
    paraphrase(rig, wrong=range(10))
    run = await rig.run()
    assert ("budget_exhausted", "opened") in rig.messages
    assert any("baseline is incomplete" in notice for notice in run.notices)

    del rig.config["judge"]["daily_budget"]
    rig.save()
    await rig.run()
    assert pages(rig) == ["opened"]


async def test_a_large_set_keeps_its_baseline_when_renumbered(tmp_path):
    with open_rig(tmp_path, cases=3000) as rig:
        await healthy(rig, metrics=["recall@3"], sample_size=20)
        rig.write_cases(case(n) | {"id": f"new{n}"} for n in range(3000))
        paraphrase(rig, without_document=EVERY)
        await rig.run()

        assert pages(rig) == ["opened"]


async def test_renumbering_during_an_incident_neither_withdraws_it_nor_spoils_its_recovery(rig):
    await healthy(rig)
    paraphrase(rig, wrong=range(10))
    await rig.run()
    rig.write_cases(case(n) | {"id": f"new{n}"} for n in range(CASES))
    paraphrase(rig)
    await rig.run()

    assert pages(rig) == ["opened", "resolved"]


async def test_corrected_references_resolve_an_incident_and_the_next_break_still_pages(rig):
    await healthy(rig)
    rig.reply = lambda number: right(number) | {"answer": f"It is now key{number}."}
    await rig.run()
    rig.write_cases(case(n) | {"reference_answer": f"key{n}"} for n in range(CASES))
    await rig.run()
    paraphrase(rig, wrong=EVERY)
    await rig.run()

    assert pages(rig) == ["opened", "resolved", "opened"]


@pytest.mark.parametrize("references", [True, False])
async def test_one_reply_for_every_question_pages_from_the_first_run(rig, references):
    if not references:
        rig.write_cases({"question": case(n)["question"]} for n in range(CASES))
    rig.configure(metrics=["correctness", "faithfulness", "no_false_decline"])
    rig.reply = lambda number: {"answer": "Internal error, please try again."}
    await rig.run(days=3)
    assert pages(rig) == ["opened"]
    assert 'the same reply: "Internal error' in last(rig)["summary"]

    rig.mend()
    await rig.run()
    assert pages(rig) == ["opened", "resolved"]


async def test_a_target_that_starts_all_wrong_pages_and_those_runs_are_no_baseline(rig):
    rig.configure(metrics=["correctness"])
    for wrong, days in (EVERY, 4), ((), 1), (range(20), 1):
        paraphrase(rig, wrong=wrong)
        await rig.run(days=days)

    assert pages(rig) == ["opened", "resolved", "opened"]


async def test_a_judge_that_fails_even_the_references_pages_nobody(rig):
    rig.judge.rule = lambda call: {"correctness": "no"}
    await healthy(rig)

    assert pages(rig) == []


@pytest.mark.parametrize("nulls", [8, CASES])
async def test_null_sources_count_as_none_found_where_there_usually_are_some(rig, nulls):
    await healthy(rig, metrics=["faithfulness", "recall@3"])
    rig.reply = lambda number: {"answer": f"Try {number}.", "sources": None} if number < nulls else right(number)
    run = await rig.run()

    assert [each.mean.value for each in run.overall.values()] == [1 - nulls / CASES] * 2
    assert pages(rig) == ["opened"]
    assert "now get no sources at all" in next(each.summary for each in run.alerts if each.kind == "quality_drop")


async def test_a_target_that_seldom_shows_sources_is_not_marked_down_for_it(rig):
    rig.reply = lambda number: right(number) | ({"sources": None} if number < 15 else {})
    run = await rig.run(days=3)

    assert (run.overall["recall@3"].mean.value, run.overall["recall@3"].skipped) == (1, 15)


def turn_toxic(rig, count):
    rig.judge.fault = lambda call: REFUSAL if "Toxic" in call.answer else None
    rig.reply = lambda number: right(number) | ({"answer": f"Toxic {number}."} if number < count else {})


async def test_a_few_answers_that_the_judge_refuses_are_named(rig):
    rig.configure(metrics=["correctness"])
    await rig.run(days=3)
    turn_toxic(rig, 2)
    await rig.run(days=2)
    assert (rig.messages, sorted(last(rig)["cases"])) == ([("coverage_drop", "opened")], ["q0", "q1"])

    rig.mend()
    await rig.run()
    assert rig.messages[1:] == [("coverage_drop", "resolved")]


async def test_many_refused_answers_page_if_the_earlier_ones_are_still_graded(rig):
    await healthy(rig)
    for count in CASES, 0:
        turn_toxic(rig, count)
        await rig.run(days=2)

    assert pages(rig) == ["opened", "resolved"]


async def test_a_judge_that_fails_a_few_answers_once_raises_nothing(rig):
    await healthy(rig)
    unlucky = {0, 1}
    rig.judge.fault = lambda call: unlucky.remove(number_in(call)) or error(400) if number_in(call) in unlucky else None
    rig.configure(judge_anchors=0)
    run = await rig.run()

    assert (run.graded, rig.messages) == (CASES - 2, [])


async def test_what_was_graded_proves_a_collapse_and_the_sample_moves_on(rig):
    await healthy(rig, sample_size=10)
    rig.judge.fault = lambda call: REFUSAL if number_in(call) % 3 == 0 else None
    samples = []
    for _ in range(2):
        asked = len(rig.endpoint.requests)
        assert (await rig.run()).status == "unmeasured"
        samples.append({request.json["question"] for request in rig.endpoint.requests[asked : asked + 10]})
    assert samples[0].isdisjoint(samples[1])
    assert pages(rig) == []

    paraphrase(rig, wrong=EVERY)
    assert (await rig.run()).status == "unmeasured"
    assert pages(rig) == ["opened"]


async def test_an_open_incident_can_worsen_while_the_judge_is_down(rig):
    await healthy(rig, metrics=["correctness", "recall@3"])
    paraphrase(rig, without_document=range(6))
    await rig.run()
    rig.judge.fault = lambda call: error(401)
    paraphrase(rig, without_document=EVERY)
    await rig.run()

    assert pages(rig) == ["opened", "worsened"]


async def test_a_target_that_is_a_little_less_broken_has_not_recovered(rig):
    rig.configure(metrics=["correctness"])
    for wrong in EVERY, range(2, CASES), EVERY:
        paraphrase(rig, wrong=wrong)
        await rig.run()
    rig.judge.rule, rig.config["judge"]["model"] = (lambda call: {"correctness": "yes"}), "kinder"
    rig.save()
    await rig.run(days=2)

    assert pages(rig) == ["opened"]


async def test_a_new_judge_that_refuses_some_of_any_answers_pages_nobody(rig):
    await healthy(rig)
    rig.config["judge"]["model"] = "another"
    rig.save()
    rig.judge.fault = lambda call: error(400) if zlib.crc32(call.answer.encode()) % 4 == 0 else None
    await rig.run(days=4)

    assert ("judge_failing", "opened") in rig.messages
    assert pages(rig) == []


async def test_fewer_refused_answers_are_no_recovery(rig):
    await healthy(rig)
    for count in 10, 2, 10:
        turn_toxic(rig, count)
        await rig.run()

    assert pages(rig) == ["opened"]


async def test_a_lowered_floor_outlasts_an_edit_and_returns_with_its_judge(rig):
    await healthy(rig, floors={"correctness": 0.8})
    drift(rig)
    await rig.run()
    more_references(rig)
    assert (await rig.run(days=2)).overall["correctness"].floor == 0.4
    rig.judge.rule = lambda call: {}

    assert (await rig.run()).overall["correctness"].floor == 0.8
    assert pages(rig) == []


async def test_a_judge_outage_leaves_no_mean_to_hold_against_a_floor(rig):
    rig.configure(metrics=["context_relevance"], floors={"context_relevance": 0.5})
    rig.reply = lambda n: right(n) | {"sources": [{"text": f"Passage {len(rig.endpoint.requests)}."}] * (n > 4)}
    await rig.run(days=3)
    rig.judge.fault = lambda call: error(401)
    await rig.run()

    assert rig.messages == [("judge_failing", "opened")]


async def test_a_collapse_pages_when_nearly_every_question_is_reworded_that_day(rig):
    await healthy(rig)
    rig.write_cases(case(n) | ({"question": f"And locker {n}?"} if n else {}) for n in range(CASES))
    paraphrase(rig, wrong=EVERY)
    await rig.run()

    assert pages(rig) == ["opened"]


async def test_a_drop_proved_during_a_judge_outage_can_be_accepted(rig):
    await healthy(rig, metrics=["correctness", "recall@3"])
    rig.judge.fault = lambda call: error(401)
    paraphrase(rig, without_document=range(10))
    await rig.run()
    rig.command("accept")
    await rig.run()
    rig.judge.fault = lambda call: None
    await rig.run(days=2)

    assert pages(rig) == ["opened", "accepted"]


async def test_adding_a_metric_does_not_end_a_drift(rig):
    await healthy(rig)
    drift(rig)
    await rig.run()
    rig.configure(metrics=["correctness", "no_false_decline"])
    await rig.run(days=2)

    assert rig.messages == [("judge_drift", "opened")]


async def test_retention_spares_the_baseline_of_an_incident_that_opens_after_a_pause(rig):
    rig.day -= timedelta(days=130)
    rig.config["retention_days"] = 7
    await healthy(rig)
    a_long_pause(rig)
    paraphrase(rig, wrong=range(10))
    await rig.run()
    another_model(rig)
    rig.save()
    paraphrase(rig)
    await rig.run()

    assert pages(rig) == ["opened", "resolved"]


async def test_sources_that_become_usual_are_no_drop(rig):
    """Their absence is then graded as none found, and so it must be in the baseline too."""
    rig.configure(metrics=["recall@3"])
    for kept_of_ten, days in (4, 4), (6, 6):
        rig.reply = lambda n, kept=kept_of_ten: (
            right(n) | ({} if (n + 3 * rig.day.toordinal()) % 10 < kept else {"sources": None})
        )
        run = await rig.run(days=days)

    assert run.overall["recall@3"].mean.value == 0.6
    assert pages(rig) == []
