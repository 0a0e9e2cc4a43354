"""From spans to records: order, repeats, lateness, the sample, and masking."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from itertools import permutations
from random import Random

import pytest

from monitor.config.targets import CanarySettings, Target
from monitor.domain.cases import Case
from monitor.domain.runs import RunStatus, Trigger
from monitor.domain.traces import TraceOutcome, probe_traceparent, trace_id_in
from monitor.domain.traffic import Query, period_of
from monitor.store import counted_traces, runs, traces, traffic, traffic_counts
from monitor.store.database import Database
from monitor.traces.joining import record_key
from monitor.traffic import finished_traces, waiting_spans
from monitor.traffic.trace_summary import trace_summary
from tests.support.traffic import everything_in
from tests.traces.spans import ANSWER, PASSAGES, QUESTION, START, Desk, kind, model_call, rag_trace, span, trace_id


def essentials(records):
    return [(each["question"], each["answer"], list(each["contexts"] or ())) for each in records]


def test_a_trace_becomes_one_record_with_all_that_it_says(desk):
    desk.send(rag_trace(**{"session.id": "s1", "user.group": "trial"}), **{"service.version": "1.4"})
    assert desk.wait(1) == []
    (record,) = desk.wait(6)
    assert essentials([record]) == [(QUESTION, ANSWER, PASSAGES)]
    expected = {
        "time": START.isoformat(),
        "retrieved_document_ids": ("doc0", "doc1"),
        "model": "small",
        "version": "1.4",
        "prompt_tokens": 30,
        "completion_tokens": 5,
        "latency_seconds": 2,
        "session": "s1",
        "user_group": "trial",
        "trace_id": trace_id(0),
    }
    assert {name: record[name] for name in expected} == expected


@pytest.mark.parametrize("pause", [0, 60])
def test_spans_may_come_in_any_order_twice_and_late(desk, pause):
    orders = [[rag_trace(n)[place] for place in order] for n, order in enumerate(permutations(range(3)))]
    for place in 0, 1, 0, 2, 2, 1:
        desk.send([order[place] for order in orders])
        desk.wait(pause)
    assert essentials(desk.wait()) == [(QUESTION, ANSWER, PASSAGES)] * 6
    assert desk.outcomes == {TraceOutcome.RECORDED: 6}


def test_spans_may_come_to_another_replica_or_after_a_restart(desk, database_url):
    *children, root = rag_trace(question="Mine?")
    desk.send(children)
    with closing(Database(database_url)) as database:
        other = Desk(database)
        other.send([root])
        assert essentials(other.wait()) == [("Mine?", ANSWER, PASSAGES)]
    assert len(desk.wait()) == 1


def test_replicas_that_take_and_join_the_same_spans_at_once_count_each_trace_once(desk, database_url):
    spans = [each for number in range(60) for each in rag_trace(number)]

    def replica(seed):
        with closing(Database(database_url)) as database:
            own, shuffled = Desk(database), Random(seed).sample(spans, len(spans))
            for start in range(0, len(spans), 30):
                own.send(shuffled[start : start + 30])
                own.wait(7)

    with ThreadPoolExecutor() as threads:
        list(threads.map(replica, range(3)))
    assert essentials(desk.wait(300)) == [(QUESTION, ANSWER, PASSAGES)] * 60
    assert desk.outcomes == {TraceOutcome.RECORDED: 60}


def test_a_trace_that_is_sent_again_long_afterwards_is_counted_once(desk):
    for _ in range(2):
        desk.send(rag_trace())
        desk.wait()
        desk.wait(3600)
    assert (len(desk.records), desk.outcomes) == (1, {TraceOutcome.RECORDED: 1})


def test_a_trace_whose_root_never_comes_is_joined_after_a_longer_wait(desk):
    desk.send(rag_trace()[:2])
    assert desk.wait(10) == []
    assert essentials(desk.wait(25)) == [(QUESTION, ANSWER, PASSAGES)]


@pytest.mark.parametrize("seconds", [1, 60, 86_400])
def test_feedback_reaches_its_record_however_late(desk, seconds):
    thumb = {"annotations.0.annotation.name": "user_feedback", "annotations.0.annotation.label": "thumbs_down"}
    desk.send(rag_trace())
    desk.wait(seconds)
    desk.wait(seconds)
    desk.send([span(9, thumb, at=desk.now)])
    (record,) = desk.wait()
    assert (record["feedback"], record["answer"], record["latency_seconds"]) == ("down", ANSWER, 2)
    assert desk.outcomes == {TraceOutcome.RECORDED: 1}


def test_the_canarys_questions_are_left_out_unless_the_service_follows_traceparent(desk):
    settings = desk.target.model_copy(update={"canary": CanarySettings(schedule="0 0 * * *")})
    desk.loaded = {
        "support": Target(settings=settings, cases=[Case(id="a", question=QUESTION)], metrics=(), pass_marks={})
    }
    with desk.database.write() as connection:
        run = runs.begin(connection, "support", Trigger.MANUAL, START - timedelta(hours=5))
        runs.finish(connection, replace(run, status=RunStatus.MEASURED))
    desk.send(rag_trace(1) + rag_trace(2, "A user's?") + rag_trace(3, at=START - timedelta(hours=1)))
    assert {each["trace_id"] for each in desk.wait()} == {trace_id(2), trace_id(3)}
    desk.send(rag_trace(trace_id_in(probe_traceparent())) + rag_trace(4))
    assert len(desk.wait()) == 3


def test_nothing_personal_is_stored_even_while_spans_wait(desk):
    secret = "bob@example.com, +44 20 7946 0958"
    spans = rag_trace(question=secret, answer=secret, passages=[secret], **{"session.id": secret, "user.group": secret})
    spans.append(span(4, kind("TOOL", secret, secret, **{"tool.name": secret, "enduser.id": secret}), name=secret))
    for each in spans:
        desk.send([each], **{"service.version": secret})
    desk.send(spans, service=secret)
    waiting = everything_in(desk.database)
    assert desk.wait()[0]["question"] == "[email], [phone]"
    for text in waiting, everything_in(desk.database):
        assert "[email]" in text
        assert "bob@" not in text
        assert "7946 0958" not in text


def test_a_busy_day_leaves_a_fair_sample_and_counts_of_the_rest(desk):
    desk = Desk(desk.database, kept_per_day=10)
    for _sent_again in range(2):
        for batch in range(0, 100, 20):
            desk.send(each for n in range(batch, batch + 20) for each in rag_trace(n, f"Question {n}?"))
            desk.wait(10)
    lowest = sorted(range(100), key=lambda n: record_key(trace_id(n)))[:10]
    assert {each["question"] for each in desk.records} == {f"Question {n}?" for n in lowest}
    assert desk.outcomes == {TraceOutcome.RECORDED: 100}
    assert desk.query(traffic.count_recent, "support", desk.now) == 100
    desk.wait(3600)
    assert everything_in(desk.database).count("Question ") == 10


def test_traces_outside_the_sample_that_are_sent_again_days_later_are_counted_once(desk):
    desk = Desk(desk.database, kept_per_day=3)
    for _sent_again in range(2):
        for number in range(20):  # one at a time, so that some are in the sample for a while
            desk.send(rag_trace(number, answer="I don't know.", at=START - timedelta(seconds=20 * number + 1)))
            desk.wait(10)
        desk.wait(3 * 86_400)
    sums = desk.query(traffic_counts.totals, "support", 0, period_of(desk.now))
    assert (len(desk.records), desk.outcomes) == (3, {TraceOutcome.RECORDED: 20})
    assert {each.records for each in sums.values()} == {20}


@pytest.mark.parametrize(("times_sent", "pause"), [(1, 1), (1, 3600), (2, 3600)])
def test_traces_that_retention_deleted_come_back_to_the_same_sample_and_count_once(desk, times_sent, pause):
    desk = Desk(desk.database, kept_per_day=4)

    def send(numbers):
        desk.send(each for n in numbers for each in rag_trace(n, at=START - timedelta(hours=n + 1)))
        finished = finished_traces.Finished()
        desk.now += timedelta(seconds=10)
        finished_traces.finish_due(desk.database, [desk.target], {}, desk.now, finished)
        return finished.outcomes[TraceOutcome.RECORDED], finished.seen_before

    ranked = sorted(range(12), key=lambda n: record_key(trace_id(n)))
    send(ranked)
    sample = desk.wait(pause)
    if times_sent == 2:
        assert send(ranked) == (0, 12)
    with desk.database.write() as connection:
        traffic.forget(connection, "support", START)
    assert (send(ranked[4:]), desk.records) == ((0, 8), [])
    assert (send(ranked), desk.records) == ((4, 8), sample)
    sums = desk.query(traffic_counts.totals, "support", 0, period_of(desk.now))
    assert ({each.records for each in sums.values()}, desk.outcomes) == ({12}, {TraceOutcome.RECORDED: 12})


@pytest.mark.parametrize(("limit", "days", "forgotten"), [(6, 9, 0), (3, 9, 3), (6, 4, 2)])
def test_only_the_newest_traces_are_remembered(desk, monkeypatch, limit, days, forgotten):
    monkeypatch.setattr(counted_traces, "MAX_REMEMBERED", limit)
    case = Case(id="", question=QUESTION)
    records = [Query(key=trace_id(n), at=START - timedelta(days=n, hours=1), case=case) for n in range(6)]
    with desk.database.write() as connection:
        counted = counted_traces.CountedTraces(connection, "support")
        assert all(map(counted.add, records))
        counted.save()
        counted_traces.forget(connection, "support", START - timedelta(days=days))
        is_new = list(map(counted_traces.CountedTraces(connection, "support").add, records))
    assert is_new == [False] * (6 - forgotten) + [True] * forgotten


def test_two_traces_of_one_minute_whose_keys_begin_alike_are_both_recorded(desk):
    numbers = 9353, 12610
    assert len({record_key(trace_id(n))[:8] for n in numbers}) == 1
    desk.send(each for n in numbers for each in rag_trace(n))
    assert (len(desk.wait()), desk.outcomes) == (2, {TraceOutcome.RECORDED: 2})


def test_the_monitors_own_probes_are_not_traffic(desk):
    desk.send(rag_trace(trace_id_in(probe_traceparent())))
    assert (desk.wait(), desk.outcomes) == ([], {TraceOutcome.PROBE: 1})


def test_a_users_question_that_strays_into_a_probes_trace_is_not_kept(desk):
    probe = trace_id_in(probe_traceparent())
    desk.send(rag_trace(probe, "I am bob@example.com", "Hello bob@example.com", **{"session.id": "bob@example.com"}))
    assert PASSAGES[0] in everything_in(desk.database)
    assert "bob@" not in everything_in(desk.database)


@pytest.mark.parametrize("service", ["support", "another"])
def test_a_users_sources_that_come_later_in_a_probes_trace_are_not_stored(desk, service):
    probe, later = trace_id_in(probe_traceparent()), START + timedelta(minutes=2)
    desk.send(rag_trace(probe))
    desk.wait(120)
    desk.send([span(7, kind("TOOL", "bob@example.com", "Bob's orders"), trace=probe, at=later)], service)
    assert PASSAGES[0] in everything_in(desk.database)
    assert "bob@" not in everything_in(desk.database)
    assert (desk.wait(), desk.outcomes) == ([], {TraceOutcome.PROBE: 1})


def test_what_is_left_out_of_a_probes_trace_does_not_pile_up(desk):
    probe = trace_id_in(probe_traceparent())
    desk.send(rag_trace(probe), "another")
    for number in range(7, 12):
        desk.send([span(number, kind("TOOL", "Bob"), trace=probe, at=START + timedelta(minutes=number))])
        desk.wait()
    assert len(desk.query(traces.documents, [probe])[probe]) == 1


def bare_calls(numbers, prompt="Write a title for this chat."):
    return [span(1, model_call(prompt, "Refunds"), trace=number) for number in numbers]


def test_a_call_for_a_chats_title_is_no_question(desk):
    desk.send(bare_calls([1]) + rag_trace(2))
    desk.wait(3600)
    desk.send(bare_calls([3]))
    assert essentials(desk.wait()) == [(QUESTION, ANSWER, PASSAGES)]
    assert "2 traces held only a model's call" in desk.query(trace_summary, desk.target, desk.now).notes[0]


def test_answers_that_lose_their_retrieval_span_still_count(desk):
    desk.send(rag_trace(1) + rag_trace(2, answer="I don't know.")[1:])
    assert {each["answer"] for each in desk.wait()} == {ANSWER, "I don't know."}


@pytest.mark.parametrize("usual", [[], rag_trace(1) + rag_trace(2)[:2]], ids=["no retrieval", "no chain"])
def test_bare_calls_count_where_real_answers_may_look_like_them(desk, usual):
    desk.send(usual)
    before = len(desk.wait())
    desk.send(bare_calls([3], QUESTION))
    assert len(desk.wait()) == before + 1


def test_bare_calls_count_once_a_user_has_rated_one(desk):
    """As when a fault sends some of the questions past the chain."""
    desk.send(rag_trace(1) + bare_calls([2], QUESTION))
    assert len(desk.wait()) == 1
    waiting_spans.receive_feedback(desk.database, [desk.target], {trace_id(2): "down"}, desk.now)
    assert len(desk.wait()) == 2
    desk.send(rag_trace(3) + bare_calls([4], QUESTION))
    assert len(desk.wait()) == 4


def test_bare_calls_soon_count_once_they_are_all_that_comes(desk):
    desk.send(each for number in range(30) for each in rag_trace(number))
    desk.wait()
    desk.send(bare_calls(range(100, 180), QUESTION))
    assert len(desk.wait()) == 30 + 80 - 50


def test_a_backlog_of_large_traces_is_read_a_few_at_a_time(desk, monkeypatch):
    read, documents = [], traces.documents
    monkeypatch.setattr(traces, "documents", lambda *given: read.append(len(given[1])) or documents(*given))
    monkeypatch.setattr(finished_traces, "_CHARACTERS_AT_ONCE", 15_000)
    desk.send(each for number in range(5) for each in rag_trace(number, answer="long " * 1600))
    assert (len(desk.wait()), read) == (5, [2, 2, 1])


def test_a_trace_that_never_ends_stops_growing(desk, monkeypatch):
    monkeypatch.setattr(waiting_spans, "MAX_TRACE_CHARACTERS", 500)
    receipts = [desk.send(rag_trace(number)) for number in (0, 0, 1)]
    assert [each.rejected for each in receipts] == [0, 3, 0]
    assert len(desk.wait()) == 2


def test_a_clock_that_was_ahead_holds_no_trace_back(desk):
    desk.now += timedelta(days=365)
    desk.send(rag_trace())
    desk.now -= timedelta(days=365)
    assert len(desk.wait()) == 1


@pytest.mark.parametrize(
    ("spans", "service", "reason"),
    [
        ([span(1, {"gen_ai.operation.name": "chat"})], "support", "1 trace held no question. Content capture"),
        (rag_trace(question="__REDACTED__", passages=[]), "support", "held no question"),
        ([span(1, kind("CHAIN", QUESTION)), span(2, kind("LLM"))], "support", "a question but no answer"),
        ([*rag_trace()[:2], span(1, kind("CHAIN", QUESTION), status={"code": 2})], "support", "ended in an error"),
        ([span(1, {"http.route": "/healthz"})], "support", "health checks"),
        (rag_trace(), "support-bot", "3 spans came from an unknown service name: 'support-bot'"),
    ],
)
def test_it_says_why_traces_gave_no_record(tmp_path, spans, service, reason):
    with closing(Database(f"sqlite:///{tmp_path}/monitor.db")) as database:
        (desk := Desk(database)).send(spans, service)
        assert desk.wait() == []
        (note,) = desk.query(trace_summary, desk.target, desk.now).notes
    assert reason in note


def test_a_target_takes_the_services_that_it_names_and_joins_them(desk):
    desk = Desk(desk.database, service_names=["chat", "search"])
    retriever, *others = rag_trace()
    assert desk.send(rag_trace(1), "support").rejected == 3
    desk.send(others, "chat")
    desk.send([retriever], "search")
    assert essentials(desk.wait()) == [(QUESTION, ANSWER, PASSAGES)]


def test_a_tools_credentials_are_stored_neither_of_a_user_nor_of_a_probe(desk):
    tool = kind("TOOL", '{"user": "bob", "password": "hunter2"}', "access_token=opensesame", **{"tool.name": "log_in"})
    for trace in 1, trace_id_in(probe_traceparent()):
        desk.send([*rag_trace(trace), span(4, tool, trace=trace)])
    waiting = everything_in(desk.database)
    assert desk.wait()[0]["tool_calls"][0]["arguments"] == {"password": "[secret]", "user": "bob"}
    assert waiting.count("log_in") == 2
    assert not any(secret in waiting + everything_in(desk.database) for secret in ("hunter2", "opensesame"))
