"""A service that forgets its history, and one that stops using a tool, through whole runs, gates and pages."""

import json

import pytest

from tests.support.rig import alerts_of, open_rig

SESSIONS = {"body": {"question": "{{question}}", "chat": "{{session_id}}"}, "session_id": "chat"}
FOLLOW_UPS = {"And its colour?": "colour", "Who owns it?": "owner"}


class Lockers:
    """Knows which locker a follow-up is about only from its session."""

    def __init__(self):
        self.forgets, self.lost = False, ()

    def __call__(self, request):
        question = request.json["question"]
        number = request.json.get("chat") or int(question.split()[-1].rstrip("?"))
        fact = FOLLOW_UPS.get(question, "code")
        about = 99 if number in self.lost or (self.forgets and fact != "code") else number
        text = f"It is {fact}{about}."
        return {"answer": text, "sources": [{"id": f"doc{about}", "text": text}], "chat": number}


def conversation(number):
    facts = {f"What is the code of locker {number}?": "code", **FOLLOW_UPS}
    turns = [{"question": question, "reference_answer": f"{fact}{number}"} for question, fact in facts.items()]
    return {"id": f"locker{number}", "turns": turns}


class Orders:
    """An agent in OpenAI's form, which leaves `tool_calls` out when it calls nothing."""

    def __init__(self):
        self.fault = None

    def __call__(self, request):
        number = int(request.json["question"].split()[-1].rstrip("?"))
        if number >= 14:
            return {"answer": f"We open at {number}."}
        shipped, wanted = f"Order {number} has shipped.", number + (self.fault == "arguments")
        result = {"arguments": f"Order {wanted} has shipped.", "result": "Error: timed out"}.get(self.fault, shipped)
        call = {
            "id": "c",
            "type": "function",
            "function": {"name": "get_order", "arguments": json.dumps({"id": wanted})},
        }
        steps = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}]
        if self.fault in ("guesses", "cached"):
            return {"answer": shipped if self.fault == "cached" else f"Order {number} is probably on its way."}
        return {"answer": f"Order {number} is unclear." if self.fault == "result" else result, "tool_calls": steps}


def order_case(number, *, expecting):
    if number >= 14:
        return {"question": f"When do you open on day {number}?", "reference_answer": f"at {number}"}
    expected = [{"name": "get_order", "arguments": {"id": number}}] * expecting
    return {
        "question": f"Where is order {number}?",
        "reference_answer": f"{number} has shipped",
        "expected_tools": expected,
    }


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path) as rig:
        yield rig


def serving(rig, service, cases, metrics, **endpoint):
    rig.endpoint.respond = service
    rig.write_cases(cases)
    rig.configure(metrics=metrics, judge_anchors=0, review_size=0, endpoint=rig.target["endpoint"] | endpoint)
    return service


def drop_in(run):
    [alert] = [alert for alert in run.alerts if alert.kind == "quality_drop"]
    return alert.cause, alert.summary


async def test_a_service_that_forgets_is_named_on_the_day_and_fails_a_gate(rig):
    service = serving(rig, Lockers(), map(conversation, range(1, 9)), ["correctness"], **SESSIONS)
    healthy = await rig.run(3)
    service.forgets = True
    [gate] = rig.json("gate", expect=1)["runs"]

    assert (healthy.overall["correctness"].mean.value, alerts_of(healthy)) == (1, [])
    sentence = "Conversations: 16 of 16 follow-up questions broke, against 0 of 8 first ones, so the system may be"
    assert gate["gate"]["diagnosis"].startswith(f"{sentence} losing")
    assert {name: each["correctness"]["value"] for name, each in gate["slices"]["turn"].items()} == {
        "first": 1,
        "follow_up": 0,
    }
    cause, summary = drop_in(await rig.run())
    assert (cause, summary[: len(sentence)]) == ("conversation", sentence)

    service.forgets = False
    assert ("quality_drop", "resolved") in alerts_of(await rig.run())


async def test_conversations_that_lose_their_documents_are_no_fault_of_memory(rig):
    service = serving(rig, Lockers(), map(conversation, range(1, 9)), ["correctness"], **SESSIONS)
    await rig.run(3)
    service.lost = (1, 2, 3, 4)
    assert drop_in(await rig.run())[0] == "retrieval"


async def test_a_sample_takes_whole_conversations_and_the_judge_sees_the_real_ones(rig):
    serving(rig, Lockers(), map(conversation, range(1, 41)), ["correctness"], **SESSIONS)
    rig.configure(sample_size=12)
    runs = [await rig.run(), await rig.run()]

    assert [run.cases for run in runs] == [12, 12]
    assert len(rig.endpoint.requests) == sum(run.cases + run.extra_asks for run in runs)
    shown = [json.loads(call.body["messages"][1]["content"]) for call in rig.judge.calls]
    earlier = next(each["earlier_turns"] for each in shown if each["question"] == "Who owns it?")
    assert [turn["role"] for turn in earlier] == ["user", "assistant"] * 2
    assert earlier[3]["content"].startswith("It is colour")


@pytest.mark.parametrize("command", [["check"], ["run"], ["gate"], ["score", "cases.jsonl", "--target", "support"]])
def test_no_command_asks_follow_ups_bare(rig, command):
    serving(rig, Lockers(), [conversation(1)], ["correctness"])
    result = rig.command(*command, expect=2)

    assert "leave out the earlier turns of 2 cases" in " ".join((result.stdout + result.stderr).split())
    assert rig.endpoint.requests == []


@pytest.mark.parametrize(
    ("fault", "expecting", "sentence"),
    [
        ("guesses", False, "no longer call get_order."),
        ("cached", True, "no longer call get_order."),
        ("arguments", True, "still call get_order, but not as their cases expect."),
        ("result", False, 'get another result from get_order, such as "Error: timed out".'),
    ],
)
async def test_a_fault_of_a_tool_is_named_on_the_day(rig, fault, expecting, sentence):
    cases = (order_case(number, expecting=expecting) for number in range(24))
    service = serving(rig, Orders(), cases, ["correctness", "faithfulness", "tool_calls"])
    healthy = await rig.run(3)
    service.fault = fault

    faithful = healthy.overall["faithfulness"]
    assert (faithful.mean.value, faithful.scored, alerts_of(healthy)) == (1, 14, [])
    assert drop_in(await rig.run()) == ("tools", f"Tools: all 14 broken questions {sentence}")


async def test_a_tool_that_is_dropped_without_harm_is_told_as_a_change(rig):
    service = serving(rig, Orders(), (order_case(number, expecting=False) for number in range(24)), ["correctness"])
    await rig.run(3)
    service.fault = "cached"
    [alert] = (await rig.run()).alerts

    assert alert.kind == "system_changed"
    assert alert.summary.startswith("Tools: 14 questions no longer call get_order.")


def test_a_gates_file_keeps_the_calls_for_a_later_gate(rig):
    cases = (order_case(number, expecting=True) for number in range(24))
    service = serving(rig, Orders(), cases, ["tool_calls"], tool_calls="tool_calls")
    rig.command("gate", "--min-pass-rate", "tool_calls=1", "--out", "good.json")
    service.fault = "cached"
    [gate] = rig.json("gate", "--baseline", "good.json", expect=1)["runs"]

    assert gate["gate"]["diagnosis"] == "Tools: all 14 broken questions no longer call get_order."


async def test_replies_that_are_only_the_expected_call_are_not_one_empty_reply_for_all(rig):
    rig.write_cases({"question": f"Where is order {n}?", "expected_tools": ["get_order"]} for n in range(20))
    rig.reply = lambda number: {"answer": "", "tool_calls": [{"name": "get_order", "arguments": {"id": number}}]}
    rig.configure(metrics=["tool_calls"])
    run = await rig.run()

    assert (run.overall["tool_calls"].mean.value, alerts_of(run)) == (1, [])
