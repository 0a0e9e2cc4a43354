"""`report`: what it says of a fortnight, and that each channel gets it once."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.channels.report import slack_report
from monitor.channels.transport import encode
from monitor.config.load import load_config
from monitor.daemon.reporting import Reporter
from monitor.domain.errors import InputError
from monitor.domain.report import FigureRow, ListEntry, PeriodReport, ReportPart, TargetReport
from monitor.reports.period import ReportSpan, target_periods
from monitor.scorers.local.worker import ModelWorker
from monitor.store import targets
from tests.support.http import Response, http_server
from tests.support.rig import case, lost, right
from tests.support.traffic import load, record

MONDAY = datetime(2026, 3, 2, 8, tzinfo=UTC)
MINUTE, WEEK = timedelta(minutes=1), timedelta(days=7)
HOSTILE = "<script>alert(1)</script> <!channel>"


async def test_a_bad_week_is_told_against_the_one_before_in_every_form(rig, mailpit):
    rig.write_cases([case(n) | {"tags": [HOSTILE] if n >= 36 else []} for n in range(40)])
    rig.configure(judge_anchors=0, metrics=["correctness", "recall@3"], traffic={"watch_coverage": False})
    rig.reply = lambda number: (lost if number >= 36 else right)(number)
    await rig.run(days=5)
    rig.reply = lambda number: (lost if number >= 16 else right)(number)
    async with rig.monitor() as monitor:
        await monitor.database.commit(targets.add_marker, "support", rig.day + timedelta(hours=20), "index v2")
    await rig.run(days=2)
    rig.reply = lambda number: (lost if number >= 36 else right)(number)
    load(rig, [record(n, **({"answer": "I do not know."} if n < 5 else {})) for n in range(20)])
    await rig.run(days=2)

    with http_server() as slack:
        rig.config["report"] = {"email": mailpit.settings, "slack": {"webhook_url": slack.url}}
        rig.save()
        period = "--days", 4, "--until", (rig.day + MINUTE).isoformat()
        text = rig.command("report", *period, "--html", "report.html", "--send").stdout
    (mail,), page = mailpit.messages(), (rig.folder / "report.html").read_text()
    assert re.search(r"Answers are right +0\.65 +0\.90 +-0\.25 worse", text)
    assert re.search(r"Declines +25\.0%", text)
    for form in text, page, mail["Text"], mail["HTML"], slack.requests[0].body.decode():
        for fact in "Lasted 2 days", "Deployed: index v2", "4 of the 40 test questions", "4 of them have the tag":
            assert fact in form
    assert mail["Subject"].endswith("support, worse than the period before")
    assert [each["ContentType"] for each in mail["Attachments"]] == ["text/html"]
    assert not any(
        word in form for word in HOSTILE.split() for form in (page, mail["HTML"], slack.requests[0].body.decode())
    )
    assert page.count('class="plot"') >= 2
    assert not re.findall(r'(?:src|href)="(?!data:|#)', page)


async def test_it_names_what_users_ask_that_the_eval_set_lacks_in_the_weeks_that_they_asked(rig, monkeypatch):
    async def by_subject(_worker, texts, _model):
        return np.array([[word in text for word in ("locker", "vaccine", "football")] for text in texts], np.float32)

    monkeypatch.setattr(ModelWorker, "embed", by_subject)
    rig.write_cases(map(case, range(5)))
    rig.configure(judge_anchors=0, metrics=["recall@3"])
    subjects = ["lockers"] * 140 + ["football"] * 20 + ["vaccines"] * 40
    load(rig, [record(number, subject) for number, subject in enumerate(subjects)])
    await rig.run()

    text = rig.command("report", "--until", (rig.day + MINUTE).isoformat(), "--html", "week.html").stdout
    for form in text, (rig.folder / "week.html").read_text():
        assert re.search(r"(?s)30% of users.* 20\.0%: [^%]*vaccine.* 10\.0%: [^%]*football", form.replace(">", " "))
    async with rig.monitor() as monitor:
        for end in rig.day - WEEK, rig.day + 2 * WEEK:
            (other,) = await monitor.database.fetch(target_periods, monitor.config.targets, ReportSpan.ending(end, 7))
            assert (other.uncovered, other.missing_topics) == (None, ())


async def test_runs_that_try_a_fix_do_not_spoil_the_week_and_the_first_alert_is_quoted(rig):
    rig.configure(judge_anchors=0, metrics=["recall@3"])
    await rig.run(days=8)
    for rig.reply in lost, lost, lost, right:
        await rig.run(every=5 * MINUTE)

    text = rig.command("report", "--days", 4, "--until", (rig.day + MINUTE).isoformat()).stdout
    assert re.search(r"documents are found +1\.00 +1\.00 +no change", text)
    assert "1 incident, now over" in text
    assert "The first alert said: Retrieval:" in text


async def test_a_change_of_behaviour_is_listed_as_a_change_and_is_no_incident(rig):
    rig.configure(judge_anchors=0, metrics=["recall@3"])
    await rig.run(days=3)
    rig.reply = lambda number: right(number) | {"answer": f"Thank you for asking. {right(number)['answer']} " * 4}
    await rig.run()

    (target,) = rig.json("report", "--until", (rig.day + MINUTE).isoformat())["targets"]
    assert rig.messages == [("system_changed", "opened")]
    assert [each["what"] for each in target["changes"]] == [rig.webhook.requests[-1].json["summary"]]
    assert target["incidents"] == []


async def test_a_target_that_was_not_measured_is_not_called_well(rig):
    rig.reply = lambda number: Response("down", 500)
    await rig.run()
    rig.config["report"] = {"slack": {"webhook_url": "${NOT_SET_HERE}"}}
    rig.save()
    (target,) = rig.json("report", "--days", 120)["targets"]
    assert (target["measured_runs"], target["unmeasured_runs"], target["quality"]) == (0, 1, [])
    assert "support: Not measured" in rig.command("report", "--until", "2020-01-01").stdout


async def test_it_is_sent_once_by_two_replicas_after_a_restart_and_past_a_refusal(rig_on_each_database):
    rig, status = rig_on_each_database, [200]
    with http_server() as good, http_server(lambda request: Response("", status[0])) as shaky:
        rig.config["report"] = {"slack": [{"webhook_url": good.url}, {"webhook_url": shaky.url}]}
        rig.save()
        async with rig.monitor() as one, rig.monitor() as other:

            async def sent_by(now):
                await asyncio.gather(*(Reporter(monitor).send_if_due(now) for monitor in (one, other)))
                return len(good.requests)

            assert [await sent_by(now) for now in (MONDAY - WEEK / 2, MONDAY - MINUTE)] == [0, 0]
            assert [await sent_by(now) for now in (MONDAY, MONDAY + MINUTE)] == [1, 1]
            assert len(shaky.requests) == 1

            status[0] = 503
            assert await sent_by(MONDAY + 3.5 * WEEK) == 2
            status[0], refused = 200, len(shaky.requests)
            assert [await sent_by(MONDAY + 3.6 * WEEK) for _ in range(2)] == [2, 2]
            assert len(shaky.requests) == refused + 1
            assert "16 Mar to 23 Mar" in shaky.requests[-1].json["text"]

            # The clock was ahead, and is set right.
            assert [await sent_by(now) for now in (MONDAY + MINUTE, MONDAY + WEEK)] == [2, 3]


@pytest.mark.parametrize(
    ("mistake", "complaint"), [({"targets": "suport"}, "not the name"), ({"kinds": "judge_drift"}, "only `targets`")]
)
def test_a_filter_that_would_drop_it_in_silence_is_refused(rig, mistake, complaint):
    rig.config["report"] = {"slack": {"webhook_url": rig.webhook.url, **mistake}}
    rig.save()
    with pytest.raises(InputError, match=complaint):
        load_config(rig.config_file)


@settings(max_examples=20)
@given(st.integers(1, 200), st.sampled_from(["x", "&<>`" * 70, "語" * 100]))
def test_slack_takes_a_report_of_any_size(count, text):
    part = ReportPart(
        heading="Quality", figures=[FigureRow(text, "1", "1", "")] * 9, entries=[ListEntry(text, text)] * 9
    )
    many = [
        TargetReport(target=f"t{n}", verdict="Steady", mood="good", lead=text, parts=[part] * 7) for n in range(count)
    ]
    payload = slack_report(
        PeriodReport(subject="s", title="t", end=MONDAY, columns=("a", "b", "c"), targets=many, footer="f")
    )
    assert len(payload["blocks"]) <= 50
    assert len(encode(payload["blocks"])) <= 12_000
    assert all(len(block["text"]["text"]) <= 3000 for block in payload["blocks"] if "text" in block)


@pytest.mark.parametrize(("metrics", "is_shown"), [(["correctness", "exact_match"], False), (["exact_match"], True)])
async def test_steady_likeness_in_wording_is_left_out_where_correctness_is_known(rig, metrics, is_shown):
    rig.configure(judge_anchors=0, metrics=metrics)
    rig.reply = lambda number: right(number) | ({"answer": case(number)["reference_answer"]} if number % 2 else {})
    await rig.run(days=2)
    text = rig.command("report", "--until", (rig.day + MINUTE).isoformat()).stdout
    assert ("Answers equal the reference" in text) == is_shown
