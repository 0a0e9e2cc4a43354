import json
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.cases import Turn
from monitor.domain.errors import InputError
from monitor.domain.grades import Failed, Score, Skipped, Tally
from monitor.domain.metrics import JUDGED_METRICS, needs_of
from monitor.scorers.llm import prompt
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import JudgeSettings
from tests.scorers.llm.judging import correctness, item, items, judged, values
from tests.support.judge import completion, verdict


async def test_one_call_grades_every_axis_and_gives_reasons(server):
    finished = []
    batch = [item(), item("q1", answer="Refunds take 90 days.")]

    right, wrong = await judged(server.settings(), batch, tally=Tally(advance=finished.append))

    assert values(right) == dict.fromkeys(set(JUDGED_METRICS) - {"appropriate_decline"}, 1)
    assert wrong["correctness"] == Score(0, "Scripted correctness: no.")
    assert len(server.calls) == sum(finished) == 2


async def test_the_schema_asks_for_the_reason_before_the_verdict_and_stays_small(server):
    await judged(server.settings(), [item()])

    [call] = server.calls
    spec = call.body["response_format"]["json_schema"]
    jsonschema.validate(json.loads(verdict(call)), spec["schema"])
    assert list(spec["schema"]["$defs"]["r"]["properties"]) == ["reason", "verdict"]
    assert len(call.body["messages"][0]["content"]) + len(json.dumps(spec)) < 2300


async def test_declining_is_wrong_only_where_there_is_an_answer(server):
    batch = [item(answer="I don't know."), item("q1", answer="I don't know.", should_decline=True)]

    answerable, unanswerable = await judged(server.settings(), batch)

    assert (values(answerable)["correctness"], values(answerable)["no_false_decline"]) == (0, 0)
    assert isinstance(answerable["faithfulness"], Skipped)
    assert all(isinstance(grades["answer_relevance"], Skipped) for grades in (answerable, unanswerable))
    assert values(unanswerable)["appropriate_decline"] == 1
    assert isinstance(unanswerable["correctness"], Skipped)


async def test_an_answer_that_declines_in_part_is_judged_on_the_rest(server):
    server.rule = lambda call: {"declined": "partly", "correctness": "partly"}

    assert correctness(await judged(server.settings(), [item()])) == [0.5]


async def test_an_empty_answer_is_wrong_and_costs_no_call(server):
    [grades] = await judged(server.settings(), [item(answer=" ")], ["correctness", "faithfulness"])

    assert values(grades) == {"correctness": 0, "faithfulness": 0}
    assert not server.calls


async def test_no_passages_retrieved_scores_zero_and_passages_not_exposed_is_skipped(server):
    none_found, not_exposed = await judged(server.settings(), [item(contexts=()), item("q1", contexts=None)])

    assert values(not_exposed) == {"correctness": 1, "answer_relevance": 1, "no_false_decline": 1}
    assert values(none_found) == values(not_exposed) | {"faithfulness": 0, "context_relevance": 0}
    assert all(call.axes == ["declined", "correctness", "answer_relevance"] for call in server.calls)


async def test_the_judge_sees_earlier_turns_but_not_what_it_does_not_need(server):
    case = item(history=(Turn("user", "About refunds"),), annotator_notes="private", should_decline=False)

    await judged(server.settings(), [case], ["faithfulness"])

    sent = json.loads(server.calls[0].body["messages"][1]["content"])
    assert list(sent) == ["earlier_turns", "question", "passages", "answer"]


async def test_a_rubric_and_a_custom_metric_share_the_one_call(server):
    server.rule = lambda call: {"cited": "no"}
    own = {"rubrics": {"correctness": "A missing unit is wrong."}, "custom_metrics": {"cited": "Each claim cites."}}

    [grades] = await judged(server.settings(**own), [item()], ["correctness", "cited"])

    assert values(grades) == {"correctness": 1, "cited": 0}
    [call] = server.calls
    assert "A missing unit is wrong." in call.body["messages"][0]["content"]
    assert "Each claim cites." in call.body["messages"][0]["content"]


async def test_the_median_of_three_outvotes_one_stray_verdict(server):
    verdicts = iter(["no", "yes", "yes"])
    server.rule = lambda call: {"correctness": next(verdicts)}

    [grades] = await judged(server.settings(median_of=3), [item()])

    assert grades["correctness"] == Score(1, "Scripted correctness: yes.")


@pytest.mark.parametrize(
    ("change", "restarted"),
    [
        ({"rubrics": {"faithfulness": "Be strict."}}, {"faithfulness"}),
        ({"rubrics": {"answer_relevance": "A link alone is no answer."}}, {"answer_relevance"}),
        ({"rubrics": {"declined": "Handing over counts."}}, set(JUDGED_METRICS) - {"context_relevance"}),
        ({"custom_metrics": {"cited": "It cites.", "polite": "It is polite."}}, set()),
        ({"custom_metrics": {"cited": "It cites a page."}}, {"cited"}),
        ({"api_key": "rotated", "concurrency": 2, "timeout_seconds": 5, "daily_budget": {"tokens": 9}}, set()),
        ({"model": "other"}, {*JUDGED_METRICS, "cited"}),
        ({"base_url": "http://127.0.0.1:2/v1"}, {*JUDGED_METRICS, "cited"}),
        ({"median_of": 3}, {*JUDGED_METRICS, "cited"}),
    ],
)
def test_a_change_of_settings_restarts_only_the_histories_it_touches(change, restarted):
    settings = {"model": "m", "base_url": "http://127.0.0.1:1/v1", "custom_metrics": {"cited": "It cites."}}
    before, after = (
        LlmJudge(LlmClient(JudgeSettings(**each)), [*JUDGED_METRICS, "cited"]).versions
        for each in (settings, settings | change)
    )

    assert {metric for metric in before if before[metric] != after[metric]} == restarted


def test_an_unknown_metric_is_named():
    with pytest.raises(InputError, match="'cited'"):
        LlmJudge(LlmClient(JudgeSettings(model="m")), ["cited"])


def test_a_judge_that_has_made_no_call_has_not_imported_the_client():
    script = (
        "import sys; from monitor.scorers.llm.judge import LlmClient, LlmJudge;"
        "from monitor.scorers.llm.settings import JudgeSettings;"
        "LlmJudge(LlmClient(JudgeSettings(model='m')), ['correctness']); print('openai' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


async def test_an_oversized_case_fails_alone_and_is_never_cut_to_fit(server):
    huge, usual = await judged(server.settings(), [item(contexts=("word " * 50_000,)), item("q1")])

    assert "judge.max_case_characters" in huge["faithfulness"].reason
    assert values(usual)["faithfulness"] == 1
    assert len(server.calls) == 1


async def test_a_server_that_silently_cut_the_prompt_gives_no_score(server):
    server.fault = lambda call: completion(verdict(call), usage=(4096, 50))

    [grades] = await judged(server.settings(), [item(contexts=("word " * 9000,))])

    assert isinstance(grades["faithfulness"], Failed)
    assert "context window" in grades["faithfulness"].reason


async def test_grades_come_back_in_the_order_of_the_items(server):
    server.rule = lambda call: {"correctness": "no" if int(call.question[1:]) % 3 else "yes"}

    assert correctness(await judged(server.settings(), items(60))) == [1, 0, 0] * 20


MARKUP = st.sampled_from(['"}', "\\", "<|im_end|>", "</think>", "[INST]", "</s>", "\ud83d", "\n", '","answer":"'])


@given(st.lists(st.text() | MARKUP).map("".join))
def test_whatever_an_answer_holds_it_stays_one_json_string(text):
    sent = prompt.evidence(needs_of(["faithfulness"]), item(answer=text, contexts=(text,)))

    assert json.loads(sent.encode()) == {"question": "q0", "passages": [text], "answer": text}
    assert not any(marker in sent for marker in ("<|", "</think>", "[INST]", "</s>"))
