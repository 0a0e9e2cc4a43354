import asyncio
import threading
import time

import pytest

from monitor.domain.grades import Tally
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.judge import LlmJudge
from monitor.scorers.llm.settings import JudgeSettings
from monitor.scorers.llm.throttle import Throttle
from tests.scorers.llm.judging import correctness, in_turn, item, items, judged, reasons
from tests.support.http import Response, free_port
from tests.support.judge import completion, error, verdict

BRIEFLY = {"retry-after-ms": "50"}

BAD_VERDICTS = {
    "cut off": lambda call: completion(verdict(call)[:60]),
    "token limit": lambda call: completion(verdict(call), finish_reason="length"),
    "refused": lambda call: completion(None, refusal="No."),
    "filtered": lambda call: completion(verdict(call), finish_reason="content_filter"),
    "incomplete": lambda call: completion('{"correctness": {"reason": "Fine.", "verdict": "yes"}}'),
    "out of range": lambda call: completion(verdict(call, correctness=7)),
}


@pytest.mark.parametrize("bad", BAD_VERDICTS.values(), ids=BAD_VERDICTS)
async def test_a_bad_verdict_gets_three_attempts_and_then_fails_that_case_alone(server, bad):
    server.fault = lambda call: bad(call) if call.question == "q1" else None
    tally = Tally()

    batch = await judged(server.settings(), items(3), tally=tally)

    assert correctness(batch) == [1, None, 1]
    assert "3 attempts" in reasons(batch[1:2]).pop()
    assert len({call.request.body for call in server.calls if call.question == "q1"}) == 3
    assert tally.usage.calls == len(server.calls) == 5


@pytest.mark.parametrize(
    "blip",
    [
        completion("{"),
        error(503),
        Response("<html>Sign in</html>"),
        Response({"error": {"message": "Overloaded"}}),
        Response(iter([b'{"choi']), headers={"Content-Length": "900"}),
    ],
    ids=["cut off", "503", "a page", "an error in a 200", "connection lost"],
)
async def test_one_bad_reply_costs_no_grade(server, blip):
    server.fault = in_turn(blip)

    assert correctness(await judged(server.settings(), [item()])) == [1]


async def test_rate_limits_on_a_fifth_of_calls_lose_no_case(server):
    server.fault = in_turn(*[error(429, headers=BRIEFLY), None, None, None, None] * 20)

    assert correctness(await judged(server.settings(), items(40))) == [1] * 40


async def test_rate_limits_use_up_no_attempts(server):
    server.fault = in_turn(*[error(429, headers=BRIEFLY)] * 5)

    assert correctness(await judged(server.settings(), [item()])) == [1]


async def test_a_rate_limit_that_never_lifts_is_waited_out_once_and_not_once_a_case(server):
    server.fault = lambda call: error(429, headers=BRIEFLY)

    [reason] = reasons(await judged(server.settings(rate_limit_wait_seconds=0.5), items(100)))

    assert "judge.rate_limit_wait_seconds" in reason
    assert len(server.calls) < 50


async def test_a_rate_limit_pauses_every_caller_and_halves_the_calls_in_flight():
    throttle, entered, leave = Throttle(8), [], asyncio.Event()

    async def call():
        async with throttle.place(lambda: True):
            entered.append(time.monotonic())
            await leave.wait()

    resume_at = time.monotonic() + 0.05
    throttle.slow_down(0.05)
    throttle.slow_down(0.05)
    async with asyncio.TaskGroup() as calls:
        for _ in range(8):
            calls.create_task(call())
        for _ in iter(lambda: len(entered) >= 4, True):
            await asyncio.sleep(0)
        for _ in range(50):
            await asyncio.sleep(0)
        assert len(entered) == 4
        leave.set()

    assert len(entered) == 8
    assert min(entered) >= resume_at


async def test_scorers_of_one_judge_share_its_calls_in_flight(server):
    places, together = threading.Semaphore(4), threading.Barrier(4, timeout=30)

    def four_at_a_time(call):
        if not places.acquire(blocking=False):
            return error(400, "a fifth call")
        together.wait()
        return places.release()

    server.fault = four_at_a_time
    async with LlmClient(JudgeSettings(**server.settings(concurrency=4))) as client:
        batches = await asyncio.gather(*(LlmJudge(client, ["correctness"]).score(items(2), Tally()) for _ in range(6)))

    assert [correctness(batch) for batch in batches] == [[1, 1]] * 6


async def test_a_hang_meets_its_deadline_and_spares_the_other_cases(server):
    def drip():
        while not server.released.wait(0.05):
            yield b" "

    server.fault = lambda call: Response(drip()) if call.question == "q1" else None

    batch = await judged(server.settings(timeout_seconds=0.7), items(3))

    assert correctness(batch) == [1, None, 1]
    assert "judge.timeout_seconds" in reasons(batch[1:2]).pop()


async def test_a_judge_that_hangs_on_everything_is_given_up_after_one_deadline(server):
    server.fault = server.hang

    batch = await judged(server.settings(timeout_seconds=0.2, concurrency=4), items(100))

    assert "no reply within 0.2 s" in reasons(batch).pop()
    assert len(server.calls) <= 8


@pytest.mark.parametrize(
    ("fault", "advice", "most_calls"),
    [
        (error(401, "Incorrect API key provided: test-key"), "judge.api_key", 4),
        (Response([{"error": {"message": "API key not valid."}}], 400), "judge.api_key", 4),
        (error(429, "No credit for test-key", type="insufficient_quota"), "quota is exhausted", 4),
        (error(429, code="project_spend_limit_exceeded"), "quota is exhausted", 4),
        (error(429, headers={"Retry-After": "86400"}), "judge.rate_limit_wait_seconds", 4),
        (error(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}), "judge.rate_limit_wait_seconds", 4),
        (error(404, "No model named scripted"), "judge.model", 4),
        (Response("", 307, {"Location": "/elsewhere"}), "judge.base_url", 4),
        (error(500, "Broke on test-key"), "Check its server", 24),
    ],
)
async def test_an_outage_fails_the_batch_at_once_and_the_next_batch_tries_again(server, fault, advice, most_calls):
    server.fault = lambda call: fault
    async with LlmClient(JudgeSettings(**server.settings(concurrency=4))) as client:
        scorer = LlmJudge(client, ["correctness"])
        [reason] = reasons(await scorer.score(items(100), Tally()))
        assert advice in reason
        assert "test-key" not in reason
        assert len(server.calls) <= most_calls

        server.fault = lambda call: None
        assert correctness(await scorer.score(items(5), Tally())) == [1] * 5


async def test_a_dead_judge_is_named():
    address = f"127.0.0.1:{free_port()}"

    [reason] = reasons(await judged({"model": "m", "base_url": f"http://{address}/v1"}, items(100)))

    assert f"Cannot reach the judge at {address}" in reason


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (error(400, "This model's maximum context length is 8192 tokens"), "too long"),
        (error(429, "Request too large for gpt-4o on tokens per min"), "too long"),
        (error(400, "The prompt was filtered", code="content_filter"), "The prompt was filtered"),
        (error(500), "Check its server"),
    ],
)
async def test_a_case_that_the_server_cannot_take_does_not_stop_the_rest(server, fault, advice):
    server.fault = lambda call: fault if call.question == "q0" else None

    batch = await judged(server.settings(concurrency=1), items(3))

    assert correctness(batch) == [None, 1, 1]
    assert advice in reasons(batch[:1]).pop()
