"""An endpoint whose replies show no sources, and whose traces do."""

import re
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.load import load_config, load_target
from monitor.domain.runs import Trigger
from monitor.domain.traces import TraceOutcome
from monitor.grading import traced_sources
from monitor.run.steps import run_target
from monitor.store import asks
from tests.support.rig import alerts_of, case, right
from tests.traces.spans import Desk, kind, span


class Service:
    def __init__(self, rig, desk):
        self.desk, self.delay, self.follows_traceparent, self.sends = desk, 0, True, True
        self.document, self.senders, self.strays = "doc{}".format, [], False
        rig.endpoint.respond = self.answer

    def answer(self, request):
        question = request.json["question"]
        _, trace, parent, flags = request.headers["traceparent"].split("-")
        assert flags == "01"
        number, text = (n := int(re.search(r"\d+", question)[0])), right(n)["answer"]
        own = {"trace": trace if self.follows_traceparent else trace[::-1], "at": datetime.now(UTC)}
        found = {
            "retrieval.documents.0.document.id": self.document(number),
            "retrieval.documents.0.document.content": text,
        }
        spans = [
            span(2, kind("RETRIEVER", question, **found), **own),
            span(3, kind("TOOL", f'{{"locker": {number}}}', **{"tool.name": "look_up"}), **own),
            span(1, kind("CHAIN", question, text), **own) | {"parentSpanId": parent * self.follows_traceparent},
        ]
        if self.strays:
            spans.append(span(4, kind("TOOL", "bob@example.com"), trace=trace, at=own["at"] + timedelta(seconds=20)))
        if self.sends:
            self.senders.append(sender := threading.Timer(self.delay, self.desk.send, [spans]))
            sender.start()
            if not self.delay:
                sender.join()
        return {"answer": text, "trace": own["trace"]}


@pytest.fixture
def service(rig):
    rig.write_cases(case(number) | {"expected_tools": ["look_up"]} for number in range(12))
    rig.configure(metrics=["correctness", "faithfulness", "recall@3", "tool_calls"], judge_anchors=0, review_size=0)
    with closing(load_config(rig.config_file).open_database()) as database:
        yield Service(rig, Desk(database))


def means(run):
    return {name: summary.mean.value for name, summary in run.overall.items() if summary.mean}


WHOLE = {"correctness": 1, "faithfulness": 1, "recall@3": 1, "tool_calls": 1}


async def test_a_probes_trace_supplies_passages_and_tool_calls_and_is_not_traffic(rig, service):
    run = await rig.run()
    assert means(run) == WHOLE
    sent = {each.headers["traceparent"].split("-")[1] for each in rig.endpoint.requests}
    assert {each.ask.answer.trace_id for each in service.desk.query(asks.of_run, run.id)} == sent
    assert (service.desk.wait(), service.desk.outcomes) == ([], {TraceOutcome.PROBE: len(sent)})

    service.delay = 0.7  # it now knows that traces come
    assert means(await rig.run()) == WHOLE


async def test_a_users_tool_call_that_strays_into_a_probes_trace_is_not_the_answers(rig, service):
    service.strays = True
    asked = service.desk.query(asks.of_run, (await rig.run()).id)
    assert {call.name for each in asked for call in each.ask.answer.tool_calls} == {"look_up"}


async def test_traces_that_stop_are_missed_and_are_no_drop_in_quality(rig, service, monkeypatch):
    monkeypatch.setattr(traced_sources, "WAIT_SECONDS", 0.3)
    await rig.run(days=6)
    service.desk.wait()
    service.sends = False
    run = await rig.run(days=2)
    assert means(run) == {"correctness": 1}
    assert {kind for kind, _ in alerts_of(run)} == {"coverage_drop"}
    assert any("traces" in alert.summary for alert in run.alerts)


async def test_the_random_ids_of_chunks_are_not_scored_as_wrong_documents(rig, service, monkeypatch):
    monkeypatch.setattr(traced_sources, "WAIT_SECONDS", 0.3)
    service.document = "550e8400-e29b-41d4-a716-4466554400{:02d}".format
    assert means(await rig.run()).keys() == WHOLE.keys() - {"recall@3"}


async def test_a_service_that_ignores_traceparent_may_name_its_trace_and_its_probes_are_still_left_out(rig, service):
    rig.configure(endpoint={"url": rig.endpoint.url, "trace_id": "trace"})
    service.follows_traceparent, desk = False, service.desk
    async with rig.monitor() as monitor:
        target = load_target(monitor.config, monitor.config.targets[0])
        assert means(await run_target(monitor, target, Trigger.MANUAL)) == WHOLE
    now = datetime.now(UTC)
    desk.send([span(1, kind("CHAIN", "A user's question?", "Yes."), trace="a" * 32, at=now)])
    desk.send(
        [span(1, kind("CHAIN", case(1)["question"], "Yes."), trace="b" * 32, at=now.replace(year=now.year - 1, day=1))]
    )
    desk.loaded, desk.now = {"support": target}, now
    assert [each["trace_id"] for each in desk.wait()] == ["a" * 32, "b" * 32]
