"""The protocol against a real llama-server. Its model is too small to judge, so no verdict is held to be right."""

import pytest

from monitor.domain.grades import Failed, Tally
from tests.scorers.llm.judging import item, items, judged, values
from tests.scorers.llm.small_model import small_model
from tests.support.http import free_port
from tests.support.programs import answers, program, server_process

pytestmark = pytest.mark.verify


@pytest.fixture(scope="module")
def llama():
    port = free_port()
    command = [program("llama-server"), "-m", small_model(), "--host", "127.0.0.1", "--port", port]
    command += ["--api-key", "test-key", "-c", 2048, "-np", 1, "-t", 1, "--cache-ram", 0, "--offline", "--no-ui"]
    with server_process(command, ready=answers(f"http://127.0.0.1:{port}/health")):
        yield {
            "model": "small",
            "base_url": f"http://127.0.0.1:{port}/v1",
            "api_key": "test-key",
            "timeout_seconds": 240,
            # So small a model repeats itself for ever unless it is held back.
            "extra_body": {"max_tokens": 400, "repeat_penalty": 1.3},
        }


async def test_the_server_enforces_our_schema_and_counts_tokens(llama):
    settings, tally = llama | {"custom_metrics": {"polite": "It is polite."}}, Tally()
    metrics = ["correctness", "context_relevance", "no_false_decline", "polite"]

    [grades] = await judged(settings, [item("How long do refunds take?")], metrics, tally=tally)

    assert list(values(grades)) == metrics, grades
    assert all(grade.value in (0, 0.5, 1) and grade.reason for grade in grades.values())
    assert tally.usage.prompt_tokens > 150
    assert tally.usage.completion_tokens > 20


async def test_a_reply_cut_off_by_the_server_is_no_verdict(llama):
    tally = Tally()

    [grades] = await judged(llama | {"extra_body": {"max_tokens": 8}}, [item()], ["correctness"], tally=tally)

    assert "cut off" in grades["correctness"].reason
    assert tally.usage.calls == 3


async def test_a_case_beyond_the_context_window_says_so(llama):
    [grades] = await judged(llama, [item(contexts=("Refunds take 30 days. " * 600,))], ["faithfulness"])

    assert isinstance(grades["faithfulness"], Failed)
    assert "too long for the judge" in grades["faithfulness"].reason


async def test_a_wrong_key_fails_the_batch(llama):
    batch = await judged(llama | {"api_key": "wrong"}, items(100), ["correctness"])

    assert all("refused the key" in grades["correctness"].reason for grades in batch)
