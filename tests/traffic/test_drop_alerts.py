"""`traffic_drop`, from the door to the message."""

import html
import random
import re
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from monitor.config.load import load_target
from monitor.store import incidents, targets, traffic
from monitor.traffic.retention import forget_old
from tests.support.http import wait_for
from tests.support.traffic import everything_stored, load, record

DECLINE = "Sorry, I could not find that in the handbook."
NO_MODELS = {"watch_coverage": False, "sample_size": 0}
TRACE_URL = "https://traces.example.com/t/{trace_id}"


def a_day(rig, declines=lambda fields: 0.1, size=120, subjects=("lockers",), more=lambda number: {}):
    """The records of the day after `rig.day`, which moves on."""
    chance, records = random.Random(str(rig.day)), []
    for number in range(size):
        subject, at = subjects[number // 2 % len(subjects)], rig.day + timedelta(days=number / size)
        fields = record(number, subject, at, user_group=("trial", "paid", "paid")[number % 3], trace_id=f"a{number}")
        fields |= more(number)
        records.append(fields | ({"answer": DECLINE} if chance.random() < declines(fields) else {}))
    rig.day += timedelta(days=1)
    return records


def days(rig, count, *how, **more):
    load(rig, [each for _ in range(count) for each in a_day(rig, *how, **more)])


async def check(rig):
    """The open incident after a check of the traffic, if there is one."""
    async with rig.monitor() as monitor:
        target = load_target(monitor.config, monitor.config.targets[0])
        await monitor.check_traffic(target, rig.day - timedelta(seconds=1), only_if_due=False)
        await monitor.deliver_now()
        found = await monitor.database.fetch(incidents.still_open)
    return next((each for each in found if each.finding.kind == "traffic_drop"), None)


async def test_declines_for_one_group_are_named_shown_resolved_and_forgotten(rig_on_each_database):
    rig = rig_on_each_database
    rig.configure(traffic=NO_MODELS, trace_url=TRACE_URL)
    days(rig, 12)
    assert await check(rig) is None

    days(rig, 1, lambda fields: 0.8 if fields["user_group"] == "trial" else 0.1)
    finding = (await check(rig)).finding
    assert finding.summary.startswith("Declines rose to")
    assert 'for the user group "trial"' in finding.summary
    assert "no run of an eval set" in finding.notes[0]
    assert {each.after for each in finding.examples} == {DECLINE}
    assert f"https://traces.example.com/t/{finding.examples[0].trace_id}" in rig.webhook.requests[0].json["details"]

    days(rig, 2)
    assert await check(rig) is None
    days(rig, 1)
    assert await check(rig) is None
    assert rig.messages == [("traffic_drop", "opened"), ("traffic_drop", "resolved")]

    rig.day += timedelta(days=31)
    async with rig.monitor() as monitor:
        await monitor.forget_old_traffic(rig.day)
    assert not any(text in everything_stored(rig) for text in (DECLINE, "locker"))


async def test_a_bad_version_is_named_and_rolling_it_back_ends_the_incident(rig):
    rig.configure(traffic=NO_MODELS)
    days(rig, 8, more=lambda number: {"version": "1.0"})
    days(rig, 1, more=lambda number: {"version": "1.0"} if number % 4 else {"version": "1.1", "contexts": []})
    async with rig.monitor() as monitor:
        await monitor.database.commit(targets.add_marker, "support", rig.day - timedelta(days=1), "new index")
    finding = (await check(rig)).finding
    assert '"new index" was marked' in finding.notes[-1]
    assert finding.summary.startswith('Empty retrievals rose to 100% of 30 real answers from version "1.1"')
    assert any('"1.1" first answered' in note for note in finding.notes)

    days(rig, 1, more=lambda number: {"version": "1.0"})
    assert await check(rig) is None


async def test_a_fallen_group_that_stays_away_for_a_week_is_withdrawn_and_alerts_again_if_it_returns_broken(rig):
    def declines(fields):
        return 0.9 if fields["user_group"] == "trial" else 0.1

    rig.configure(traffic=NO_MODELS)
    days(rig, 8, size=60)
    days(rig, 1, declines, size=60)
    assert await check(rig)
    days(rig, 5, size=60, more=lambda number: {"user_group": "paid"})
    assert await check(rig)
    days(rig, 2, size=60, more=lambda number: {"user_group": "paid"})
    assert await check(rig) is None
    assert rig.messages[-1] == ("traffic_drop", "withdrawn")
    assert 'too few answers for the user group "trial"' in rig.webhook.requests[-1].json["summary"]

    days(rig, 1, declines, size=60)
    assert (await check(rig)).finding.drops[0].slice.name == "trial"


@pytest.mark.verify
async def test_a_new_topic_raises_nothing_and_a_known_one_that_falls_is_named(rig):
    rig.configure(traffic={"sample_size": 0})
    usual = "lockers", "lockers", "vaccines"
    days(rig, 8, subjects=usual)
    assert await check(rig) is None

    days(rig, 1, lambda fields: 1 if "football" in fields["answer"] else 0.1, subjects=(*usual, "football", "football"))
    assert await check(rig) is None

    days(rig, 1, lambda fields: 0.9 if "vaccines" in fields["answer"] else 0.1, subjects=usual)
    finding = (await check(rig)).finding
    assert finding.drops[0].slice.dimension == "topic"
    assert "vaccine" in finding.drops[0].slice.name
    assert all("vaccine" in each.question for each in finding.examples)


async def test_a_fall_in_faithfulness_is_followed_up_and_the_eval_set_is_heard(rig):
    rig.configure(traffic={"watch_coverage": False, "sample_size": 16, "max_extra_scores": 200}, sample_size=5)
    unfaithful = {"contexts": ["Nothing."]}
    days(rig, 12, lambda fields: 0)
    await check(rig)
    assert len(rig.judge.calls) > 80, "the imported days got a baseline"

    days(rig, 1, lambda fields: 0, more=lambda number: unfaithful if number % 5 < 2 else {})
    run = await rig.run(every=timedelta(0))
    ((kind, metrics),) = [(each.kind, each.metrics) for each in run.alerts]
    assert (kind, metrics) == ("traffic_drop", ("faithfulness",))
    assert "The eval set does not agree" in rig.webhook.requests[-1].json["details"]


async def test_what_was_accepted_is_the_new_normal_and_another_signal_is_still_watched(rig):
    rig.configure(traffic=NO_MODELS)
    days(rig, 8, more=lambda number: {} if number % 30 else {"feedback": "down"})
    days(rig, 1, lambda fields: 0.5)
    incident = await check(rig)
    async with rig.monitor() as monitor:
        await monitor.database.commit(monitor.announcer.accept, incident.id, now=rig.day)
    days(rig, 1, lambda fields: 0.5)
    assert await check(rig) is None
    days(rig, 1, lambda fields: 0.5, more=lambda number: {} if number % 3 else {"feedback": "down"})
    assert (await check(rig)).finding.metrics == ("no_thumbs_down",)


async def test_feedback_that_is_logged_for_the_first_time_is_no_drop(rig):
    rig.configure(traffic=NO_MODELS)
    days(rig, 8)
    days(rig, 1, more=lambda number: {} if number % 3 else {"feedback": "down"})
    assert await check(rig) is None


def test_the_daemon_notices_between_runs_and_its_page_makes_an_answer_a_case(rig):
    rig.day = datetime.now(UTC) - timedelta(days=9)
    rig.configure(traffic=NO_MODELS, trace_url=TRACE_URL, sample_size=5, judge_anchors=0)
    days(rig, 8)
    days(rig, 1, lambda fields: 0.6)
    with rig.serve(), httpx.Client(base_url=rig.url, trust_env=False) as client:
        wait_for(lambda: ("traffic_drop", "opened") in rig.messages)
        page = client.get(rig.webhook.requests[0].json["link"]).text
        assert 'href="https://traces.example.com/t/a' in page
        form = client.get(html.unescape(re.search(r'href="([^"]*new-case\?record=[^"]*)', page)[1])).text
        assert DECLINE in form
        assert rig.sample("traffic_level", metric="not_declined") < rig.sample(
            "traffic_baseline", metric="not_declined"
        )
        assert rig.sample("alert_open", kind="traffic_drop") == 1


async def test_a_clock_that_jumps_ahead_deletes_nothing_unless_it_stays_there_for_a_week(rig):
    now = rig.day = datetime.now(UTC) - timedelta(days=1)
    days(rig, 1, size=10)
    async with rig.monitor() as monitor:

        async def left_at(days_ahead):
            clock = now + timedelta(days=days_ahead)
            await monitor.database.commit(forget_old, monitor.config.targets, monitor.announcer, clock)
            return await monitor.database.fetch(traffic.count, "support")

        assert [await left_at(each) for each in (366, 367, 2, 400, 406)] == [10] * 5
        assert await left_at(407) == 0


async def test_a_failing_probe_links_to_its_trace(rig):
    rig.configure(trace_url=TRACE_URL, judge_anchors=0, metrics=["correctness"])
    await rig.run(days=3)
    rig.lose_documents(20)
    await rig.run()
    trace_id = re.search(r"traces.example.com/t/([0-9a-f]{32})", rig.webhook.requests[-1].json["details"])[1]
    assert any(trace_id in request.headers["traceparent"] for request in rig.endpoint.requests)
