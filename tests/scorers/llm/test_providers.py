"""The judge against replies shaped as each provider's docs or source have them."""

import inspect
import re
import time
from pathlib import Path

import pytest
from openai.types.shared import chat_model

from monitor.domain.grades import Tally
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.models import SUGGESTED_MODEL, shutdown_notice
from monitor.scorers.llm.settings import JudgeSettings
from tests.scorers.llm.judging import correctness, item, items, judged, reasons
from tests.support.http import Response
from tests.support.judge import completion, error, verdict

SOON = {"Retry-After": "0.2"}
BROKE_OFF = {"choices": [{"finish_reason": "error", "message": {"content": "{"}, "error": {"code": 502}}]}
PASSING = {
    "503": error(503),
    "503 with a time": error(503, headers=SOON),
    "Anthropic's 529": error(529, "Overloaded", type="overloaded_error"),
    "500": error(500),
    "a gateway's page": Response("<html>Bad gateway</html>", 502),
    "connection lost": Response(b"{", headers={"Content-Length": "900", "Connection": "close"}),
    "OpenRouter's calls in flight": error(402, "Too many requests in flight for your credit", headers=SOON, code=402),
    "429 in a 200": error(200, "Rate limit exceeded", code=429),
    "502 in a 200": error(200, "Provider returned error", code=502),
    "a word in a 200": error(200, "Overloaded", code="overloaded_error"),
    "in the choice": Response(BROKE_OFF),
    "DeepSeek's finish": Response(completion("{", finish_reason="insufficient_system_resource")),
    "Gemini's list": Response([{"error": {"code": 503, "status": "UNAVAILABLE"}}], 503),
    "throttled in a 400": Response({"message": "ThrottlingException: Too many tokens, please wait"}, 400),
    "Groq's capacity": error(498, "Flex tier capacity exceeded"),
    "a queue": error(503, "The queue is too long"),
}


async def test_a_passing_fault_in_any_wrapping_is_waited_out(server):
    """One fault a case, each outlasting the three attempts that any fault gets."""
    seen = []

    def fault(call):
        seen.append(call.question)
        return PASSING[call.question] if seen.count(call.question) <= 3 else None

    server.fault = fault

    batch = await judged(server.settings(outage_wait_seconds=60), [item(name) for name in PASSING])

    assert dict(zip(PASSING, correctness(batch), strict=True)) == dict.fromkeys(PASSING, 1)


async def test_five_seconds_of_overload_lose_no_case_at_the_defaults(server):
    def fault(call):
        started.setdefault("at", time.monotonic())
        return error(503) if time.monotonic() - started["at"] < 5 else None

    started, server.fault = {}, fault
    settings = server.settings()
    del settings["outage_wait_seconds"]

    assert correctness(await judged(settings, items(100))) == [1] * 100
    assert len(server.calls) <= 100 + 5 * 16


async def test_an_outage_that_lasts_is_waited_out_once_for_all_batches(server):
    server.fault = lambda call: error(503)
    async with LlmClient(JudgeSettings(**server.settings(outage_wait_seconds=2.5, concurrency=4))) as client:
        [reason] = reasons(await LlmJudge(client, ["correctness"]).score(items(100), Tally()))
        first = len(server.calls)
        await LlmJudge(client, ["correctness"]).score(items(1), Tally())

    assert "judge.outage_wait_seconds" in reason
    assert first <= 24
    assert len(server.calls) - first == 3


@pytest.mark.parametrize(
    ("fault", "named", "most_calls"),
    [
        (completion("", finish_reason="length"), "while thinking. Raise max_completion_tokens", 20),
        (completion("<think>Well {", finish_reason="length"), "reasoning_effort", 20),
        (completion('{"correctness": {"rea', finish_reason="length"), "max_tokens in judge.extra_body", 60),
        (completion("I would say yes."), "judge.model", 60),
        (error(400, "Unsupported parameter: 'max_tokens'"), "judge.extra_body", 20),
        (error(400, "Model o is enabled only for api versions 2024-12-01 and later"), "/openai/v1", 20),
        (error(403, "Project does not have access"), "judge.api_key may use judge.model", 20),
        (error(402, "Insufficient credits", code=402), "quota is exhausted", 16),
        (error(200, "Insufficient credits", code=402), "quota is exhausted", 16),
        (error(200, "No auth credentials found", code=401), "judge.api_key", 16),
        (error(404, "The model `m` has been deprecated", code="model_not_found"), "model is gone", 16),
        (error(400, "The model `m` has been decommissioned"), "model is gone", 16),
        (error(400, "a/b is not a valid model ID"), "model is gone", 16),
        (error(410, "Gone", code="ModelDeprecated"), "model is gone", 16),
    ],
)
async def test_a_fault_that_will_recur_stops_after_one_pool_of_cases_and_names_the_setting(
    server, fault, named, most_calls
):
    server.fault = lambda call: fault

    [reason] = reasons(await judged(server.settings(), items(100)))

    assert named in reason
    assert len(server.calls) <= most_calls


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "This model's maximum context length is 8192 tokens"),
        error(400, "Filtered", code="content_filter"),
        error(200, "Your input was flagged", code="moderation"),
        completion(None, refusal="No."),
    ],
)
async def test_many_cases_in_a_row_that_are_themselves_at_fault_do_not_stop_the_rest(server, fault):
    server.fault = lambda call: fault if int(call.question[1:]) < 10 else None

    assert correctness(await judged(server.settings(concurrency=4), items(15))) == [None] * 10 + [1] * 5


async def test_quick_rejections_do_not_stop_a_judge_whose_verdicts_are_slow(server):
    server.fault = lambda call: (
        time.sleep(0.3) if call.question == "q0" else error(400) if call.question < "q7" else None
    )

    assert correctness(await judged(server.settings(concurrency=5), items(9))) == [1, *[None] * 6, 1, 1]


async def test_the_words_of_a_case_that_an_error_echoes_are_not_the_servers(server):
    echo = {"detail": [{"msg": "Extra inputs are not permitted", "input": "Is my rate limit or credit balance low?"}]}
    server.fault = lambda call: Response(echo, 422)

    assert "rejected the request" in reasons(await judged(server.settings(), [item()])).pop()


@pytest.mark.parametrize(
    ("usage", "more"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 1500}, {}),
        ({"prompt_tokens": 100, "completion_tokens": 1400, "total_tokens": 1500}, {}),
        (None, {"reasoning_content": "Hmm. " * 1120}),
    ],
    ids=["Gemini", "OpenAI", "uncounted"],
)
async def test_the_budget_counts_thinking(server, usage, more):
    def reply(call):
        body = completion(verdict(call)) | {"usage": usage}
        body["choices"][0]["message"] |= more
        return body

    server.fault, tally = reply, Tally()

    await judged(server.settings(daily_budget={"tokens": 60_000}), items(100), tally=tally)

    assert len(server.calls) <= 42
    assert 60_000 <= tally.usage.prompt_tokens + tally.usage.completion_tokens <= 63_000


async def test_bedrocks_reasoning_in_the_content_is_read_past(server):
    server.fault = lambda call: completion(f'<reasoning>Reply as {{"a": 1}} or {{.</reasoning>{verdict(call)}')

    assert correctness(await judged(server.settings(), [item()])) == [1]


@pytest.mark.parametrize(
    ("sentence", "tokens"),
    [
        ("退款需要三十天请联系客服部门。", 9),
        ("返金には三十日かかります。", 6),
        ("การคืนเงินใช้เวลาสามสิบวัน", 8),
        ("Refunds take long. ", 4),
    ],
)
async def test_a_prompt_that_ollama_cut_gets_no_verdict_in_any_script(server, sentence, tokens):
    """`tokens` is what a frugal tokenizer needs for the sentence. The window is 4,096, and half of it is kept."""

    def reply(call):
        needed = len(call.body["messages"][0]["content"]) // 5 + tokens * call.passages[0].count(sentence)
        return completion(verdict(call), usage=(needed if needed < 4096 else 2050, 20))

    server.fault = reply
    fits, cut = (item(f"q{size}", contexts=(sentence * (size // tokens),)) for size in (3000, 4500))

    batch = await judged(server.settings(concurrency=1), [cut, cut, fits])

    assert correctness(batch) == [None, None, 1]
    assert "OLLAMA_CONTEXT_LENGTH" in reasons(batch[:2]).pop()
    assert len(server.calls) == 4  # the cut is confirmed once


def counting(counted, **fields):
    """A server with a token for each word, which reports what `counted` makes of their number."""

    def reply(call):
        content = "".join(message["content"] for message in call.body["messages"])
        return completion(verdict(call), usage=(counted(content.count(" ")), 20)) | fields

    return reply


def of_words(count):
    return item("q", contexts=("word " * count,))


@pytest.mark.parametrize(("window", "kept"), [(4096, 4096), (4096, 4095), (4096, 2050), (10_000, 5003), (1024, 514)])
async def test_a_prompt_that_ollama_cut_by_a_few_tokens_gets_no_verdict(server, window, kept):
    server.fault = counting(lambda words: words if words < window else kept, system_fingerprint="fp_ollama")

    batch = await judged(server.settings(concurrency=1), [of_words(window), of_words(window - 450)])

    assert correctness(batch) == [None, 1]
    assert "OLLAMA_CONTEXT_LENGTH" in reasons(batch[:1]).pop()


async def test_a_whole_prompt_that_happens_to_be_as_long_as_a_window_gets_its_verdict(server):
    counts = iter([2048, 2069])
    server.fault = counting(lambda _: next(counts), system_fingerprint="fp_ollama")

    assert (correctness(await judged(server.settings(), [item()])), len(server.calls)) == ([1], 2)


async def test_a_count_that_leaves_out_cached_tokens_is_no_cut(server):
    server.fault = counting(lambda words: words - 3000)

    assert correctness(await judged(server.settings(), [of_words(4500)])) == [1]


async def test_a_server_that_always_gives_a_low_count_is_paid_for_one_check_only(server):
    server.fault = counting(lambda words: words - 3000)

    batch = await judged(server.settings(concurrency=1), [of_words(4500 + more) for more in range(3)])

    assert (correctness(batch), len(server.calls)) == ([1, 1, 1], 4)


async def test_a_round_count_from_another_server_costs_no_second_call(server):
    server.fault = counting(lambda _: 2048)

    assert (correctness(await judged(server.settings(), [item()])), len(server.calls)) == ([1], 1)


async def test_azures_v1_address_needs_no_version(server):
    await judged(server.settings(base_url=server.url.replace("/v1", "/openai/v1/")), [item()])

    assert server.calls[0].request.path == "/openai/v1/chat/completions"
    assert server.calls[0].request.headers["Authorization"] == "Bearer test-key"


def test_the_suggested_model_is_current_and_shutdown_dates_are_those_of_the_sdk():
    listed, _, deprecated = " ".join(inspect.getsource(chat_model).split()).partition("Deprecated values:")
    dates = {
        model: day
        for models, day in re.findall(r'- ("[^:]+): Announced shutdown date: ([\d-]+)\.', deprecated)
        for model in re.findall(r'"(.+?)"', models)
    }
    manual = "".join(page.read_text() for page in (Path(__file__).parents[3] / "docs").glob("*.md"))

    assert f'"{SUGGESTED_MODEL}"' in listed
    assert SUGGESTED_MODEL not in dates
    assert re.findall(r"model: (gpt-\S+)", manual) == [SUGGESTED_MODEL]
    assert shutdown_notice(SUGGESTED_MODEL) is None
    for model in "gpt-4o-mini", "gpt-4o-mini-2024-07-18", "gpt-4.1-nano", "gpt-5-mini", "gpt-5.4-nano-2026-03-17":
        assert dates[model] in shutdown_notice(model)
