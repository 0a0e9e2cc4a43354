"""A user with no eval set and no endpoint."""

import html
import json
import re
from datetime import timedelta

import pytest

from monitor.config.load import load_watched
from monitor.domain.runs import Trigger
from monitor.reports.overview import overviews
from monitor.reports.period import ReportSpan, target_periods
from monitor.run.preflight import preflight
from monitor.run.steps import run_target
from monitor.traffic import daily
from tests.support.http import http_server
from tests.support.judge import error
from tests.support.traffic import load
from tests.traces.spans import as_json, rag_trace
from tests.traffic.test_drop_alerts import a_day
from tests.web.site import open_site


@pytest.fixture
def rig(rig):
    rig.config["targets"] = [{"name": "support", "metrics": ["faithfulness"], "traffic": {"watch_coverage": False}}]
    rig.save()
    return rig


async def daily_check(rig):
    async with rig.monitor() as monitor:
        target = load_watched(monitor.config, monitor.config.targets[0])
        await run_target(monitor, target, Trigger.BACKDATED, as_of=rig.day - timedelta(seconds=1))


async def test_check_says_where_to_send_traces_and_tries_the_judge(rig):
    async def parts():
        async with rig.monitor() as monitor:
            config = monitor.config
        return {each.part: each async for each in preflight(config, config.targets, send_test_alert=False)}

    before = await parts()
    rig.judge.fault = lambda call: error(401)
    after = await parts()
    assert (before["traffic"].status, before["judge"].status, after["judge"].status) == ("warning", "ok", "failed")
    assert "service.name is support to http://" in before["traffic"].detail


async def test_the_heartbeat_beats_only_while_traffic_is_measured(rig):
    with http_server(lambda request: {}) as switch:
        rig.config["alerts"]["heartbeat_url"] = switch.url
        rig.save()
        await daily_check(rig)
        assert switch.requests == []
        for fault in lambda call: None, lambda call: error(401):
            rig.judge.fault = fault
            load(rig, a_day(rig, size=2))
            await daily_check(rig)
            assert len(switch.requests) == 1


async def status(rig, **later):
    async with rig.monitor() as monitor:
        (found,) = await monitor.database.fetch(overviews, monitor.config.targets, rig.day + timedelta(**later))
    return found.state, len(found.lapses)


@pytest.mark.parametrize(("failing", "lapses"), [(1, 0), (2, 1)])
async def test_failed_grades_are_a_lapse_only_below_min_coverage(rig, failing, lapses):
    replies = tuple(f"Reply {number} " for number in range(failing))
    rig.judge.fault = lambda call: error(400) if call.answer.startswith(replies) else None
    load(rig, a_day(rig, declines=lambda fields: 0, size=10))
    await daily_check(rig)
    assert await status(rig) == ("ok", lapses)


@pytest.mark.parametrize(("schedule", "hours"), [("0 6 * * *", 24), ("0 * * * *", 18)])
async def test_a_check_that_is_an_hour_overdue_is_a_lapse(rig, schedule, hours):
    rig.config["targets"][0]["schedule"] = schedule
    rig.save()
    load(rig, a_day(rig, size=2))
    await daily_check(rig)
    assert await status(rig, hours=hours, minutes=59) == ("ok", 0)
    assert await status(rig, hours=hours, minutes=61) == ("overdue", 1)


async def test_an_unfinished_check_has_an_hour_but_gives_no_heartbeat(rig, monkeypatch):
    monkeypatch.setattr(daily, "watch", lambda *arguments: 1 / 0)
    load(rig, a_day(rig, size=2))
    with http_server(lambda request: {}) as switch:
        rig.config["alerts"]["heartbeat_url"] = switch.url
        rig.save()
        await daily_check(rig)
    assert switch.requests == []
    assert [await status(rig, minutes=minutes) for minutes in (59, 61)] == [("ok", 0), ("ok", 1)]


async def test_the_first_cases_are_not_taken_for_an_eval_set_that_should_cover_the_traffic(rig, monkeypatch):
    async def sorted_already(embeddings, target, after_id, now):
        return after_id

    monkeypatch.setattr(daily, "sort_new_records", sorted_already)
    rig.config["targets"][0]["traffic"] = {"sample_size": 0}
    rig.save()
    load(rig, a_day(rig, size=4))
    with open_site(rig.config_file) as site:
        assert (
            site.client()
            .post("/api/targets/support/cases", json={"question": "Why?", "reference_answer": "So."})
            .is_success
        )
        await daily_check(rig)
        report = site.client().get("/api/targets/support/traffic").json()
    assert report["checked_at"] and (report["uncovered"], report["problems"]) == (None, [])


def test_several_files_are_imported_and_a_bad_answer_starts_an_eval_set(rig):
    for number in 1, 2:
        spans = rag_trace(number, f"Question {number}?", feedback="down")
        (rig.folder / f"{number}.json").write_bytes(as_json(spans, **{"service.version": "1.5"}))
    assert rig.command("traffic", "import", "1.json", "2.json").stdout.count("1 added") == 2

    with open_site(rig.config_file) as site:
        client = site.client()
        page = html.unescape(client.get("/targets/support").text)
        form = client.get(re.search(r'href="([^"]*)">Make it a case', page)[1])
        client.post("/targets/support/new-case", data={"question": "Question 1?", "reference": "So."})
        pages = [client.get(f"/targets/support/{path}") for path in ("edits", "cases")]
        downloaded = client.get("/api/targets/support/eval-set").text

    assert 'Version "1.5". It retrieved doc0 and doc1.' in page
    assert "What production answered" in form.text
    assert all(each.is_success and "Question 1?" in each.text for each in pages)
    assert json.loads(downloaded)["reference_answer"] == "So."


async def test_the_report_tells_of_a_new_version(rig):
    for version in "1.4", "1.4", "1.5":
        load(rig, a_day(rig, size=2, more=lambda number, version=version: {"version": version}))
    async with rig.monitor() as monitor:
        (period,) = await monitor.database.fetch(target_periods, monitor.config.targets, ReportSpan.ending(rig.day, 7))
    assert [each.what for each in period.changes] == ["Version 1.5 began to answer users."]
