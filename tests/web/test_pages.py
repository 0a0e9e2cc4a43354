import html
import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import CONFIGURATION, Finding, Status
from monitor.domain.runs import Trigger
from monitor.store import asks, browsing, runs
from monitor.web import charts
from monitor.web.differences import marked
from monitor.web.rendering import case_path
from monitor.web.results import saved_run_page
from tests.support.command import rag_monitor
from tests.support.http import Response, http_server
from tests.web.site import configure, crawl, open_site, rehearse

MARKUP = """"'><b id=planted>{{7*7}}</script></textarea>"""


def test_every_link_leads_to_a_page_before_and_after_retention_drops_the_text(site, client):
    incident = site.incident()
    assert len(crawl(client)) > 15

    site.query(asks.drop_texts, "support", datetime.now(UTC))

    pages = crawl(client)
    assert "The text is past its retention" in pages["/runs/9"]
    assert "<del>" in pages[f"/incidents/{incident.id}"], "the alert's own examples remain"


def test_a_runs_cases_come_in_pages(client):
    first, second, none = (client.get("/runs/9", params={"page": number}) for number in (1, 2, 0))
    assert "Page 1 of 2" in first.text and "Page 2 of 2" in second.text and none.status_code == 422


def test_an_incident_shows_answers_before_and_after_and_the_documents_lost(site, client):
    incident = site.incident()
    page = client.get(f"/incidents/{incident.id}").text
    text = html.unescape(re.sub(r"</?(ins|del)>", "", page))

    assert incident.finding.summary in text
    assert all(example.before in text and example.after in text for example in incident.finding.examples)
    assert "<del>" in page and "<ins>" in page
    assert re.search(r'Lost \d passages? <span class="chip bad"><bdi>[\w-]+\.md', page)


def test_an_incident_can_be_silenced_and_the_silence_ended(site, client):
    path = f"/incidents/{site.incident().id}"
    assert "reindexing" in client.post(f"{path}/silence", data={"hours": 2, "reason": "reindexing"}).text
    client.post("/targets/support/silence/end")
    assert "Silenced until" not in client.get(path).text


def test_history_stays_readable_once_its_target_leaves_the_configuration(site, client):
    path = f"/incidents/{site.incident().id}"
    assert "no longer in the configuration" not in client.get(path).text
    site.monitor.config, site.targets = site.monitor.config.model_copy(update={"targets": ()}), {}
    pages = crawl(client, "/review/1")
    assert "/runs/9" in pages and "Accept" not in pages[path] and "no longer in the configuration" in pages[path]


def test_a_new_monitor_and_runs_without_results_have_pages(tmp_path, rag, judge):
    with open_site(configure(tmp_path, rag.url, judge)) as site:
        client, now = site.client(), datetime.now(UTC)
        assert "Nothing measured yet" in crawl(client)["/targets/support"]
        site.query(runs.give_up, site.query(runs.begin, "support", Trigger.GATE, now))
        site.query(runs.begin, "support", Trigger.MANUAL, now)
        site.query(runs.request, "support", now)
        broken = Finding(kind=Kind.CONFIG_INVALID, status=Status.FIRING, summary="monitor.yaml: unknown setting")
        site.query(site.monitor.announcer.report, CONFIGURATION, [broken], now=now)
        pages = crawl(client, "/runs/1")

        assert "unknown setting" in pages[f"/incidents/{site.incident('config_invalid').id}"]
        assert "No results" in pages["/runs/1"]
        assert "Asking and scoring" in client.get("/runs/2").text
        assert "Waiting for its turn" in client.get("/runs/3").text


def test_a_run_that_did_not_measure_is_a_gap_in_the_chart_and_never_a_score(config_file, judge):
    with http_server(lambda request: Response("gone", 404)) as down:
        rehearse(configure(config_file.parent, down.url, judge), [0])
    with open_site(config_file) as site:
        now = datetime.now(UTC)
        history, _ = site.query(browsing.trend, "support", now - timedelta(days=90), now, at_most=100)
        trend = charts.trend("correctness", [*history[:4], history[-1], *history[4:-1]], now=now)
        pages = crawl(site.client(), "/runs/10")

    assert (len(trend.points), len(trend.gaps), trend.line.count("M")) == (9, 1, 2)
    assert "Endpoint failing" in pages["/"]
    assert "unanswered" in pages["/runs/10"]


def test_the_runs_of_the_first_hour_fill_the_chart(site):
    now = datetime(2027, 1, 4, 10, 30, tzinfo=UTC)
    history, _ = site.query(browsing.trend, "support", now.replace(year=2000), datetime.now(UTC), at_most=100)
    early = [replace(history[0], started_at=now - timedelta(minutes=minutes)) for minutes in (20, 10)]
    trend = charts.trend("correctness", early, now=now)
    assert ([round(point.x) for point in trend.points], trend.times) == ([0, 49], ["4 Jan 10:10", "10:20", "10:30 UTC"])


def test_a_long_history_is_thinned_and_keeps_its_latest_run(site):
    now = datetime.now(UTC)
    history, step = site.query(browsing.trend, "support", now - timedelta(days=90), now, at_most=4)
    assert ([run.id for run in history], step) == ([3, 6, 9], 3)


def test_what_users_and_answers_say_stays_text_on_every_page(tmp_path, judge, database_url):
    case = {"reference_answer": f"Yes {MARKUP}", "query_type": MARKUP, "annotator_notes": MARKUP, "tags": [MARKUP]}
    rows = [case | {"id": f"{n}/{MARKUP}", "question": f"{n} {MARKUP}?"} for n in range(30)]
    (tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def saying(word):
        return lambda request: {"answer": f"{word} {MARKUP}", "sources": [{"id": MARKUP, "text": f"{word} {MARKUP}"}]}

    with http_server(saying("Yes")) as endpoint:
        config_file = configure(tmp_path, endpoint.url, judge, database=database_url)
        rehearse(config_file, [31, 4, 3, 2, 1])
        endpoint.respond = saying("No")
        (run,) = rehearse(config_file, [0])
    with open_site(config_file) as site:
        client = site.client()
        client.post("/api/targets/support/markers", json={"label": MARKUP}).raise_for_status()
        client.post("/api/targets/support/silence", json={"hours": 1, "reason": MARKUP}).raise_for_status()
        client.post("/review/1", data={"reference": "outdated", "new_reference": MARKUP, "note": MARKUP})
        starts = "/review/1?change=true", f"/runs/{run.id}?q={MARKUP}&sort={MARKUP}&slice={MARKUP}"
        pages = crawl(client, *starts) | {"saved": site.query(saved_run_page, run)}
        found = client.get(f"/api/runs/{run.id}/cases", params={"q": f"NO {MARKUP}", "slice": f"tag={MARKUP}"}).json()
        shown = f"/incidents/{site.incident().id}", f"/runs/{run.id}", "/review/1", "/targets/support", "saved"

    assert found["total"] == 30
    assert all("&lt;b id=planted&gt;{{7*7}}" in pages[path] for path in shown)
    assert not [path for path, text in pages.items() if "<b id=planted" in text]


def test_a_case_is_not_served_under_another_targets_name(client):
    path = case_path("support", "q001")
    assert client.get(path).status_code == 200
    assert client.get(path.replace("support", "other")).status_code == 404
    assert client.get(path, params={"run": 10**30}).status_code == 404


def test_show_writes_a_run_as_one_file_that_links_nowhere(config_file, tmp_path):
    rag_monitor("show", "latest", "--config", config_file, "--html", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()

    assert page.count('<details class="result">') == 100
    assert "Content-Security-Policy" in page
    assert not re.findall(r'(?:href|src|action)="(?!#|data:)', page)


@pytest.mark.parametrize(
    ("before", "after", "was", "now"),
    [
        ("Returns are free within 30 days.", "Returns are free within 14 days.", ["30 "], ["14 "]),
        ("保証期間は二年です", "保証期間は五年です", ["二"], ["五"]),
        ("Tap the key icon.", "I could not find the answer.", ["Tap the key icon."], ["I could not find the answer."]),
    ],
)
def test_only_what_changed_is_marked(before, after, was, now):
    sides = marked(before, after)[:2]
    assert [[piece.text for piece in side if piece.differs] for side in sides] == [was, now]


@given(st.text(), st.text())
def test_marking_loses_no_text(before, after):
    assert ["".join(piece.text for piece in side) for side in marked(before, after)[:2]] == [before, after]


def test_a_new_judge_is_marked_on_the_charts_and_named_on_its_first_run(config_file):
    config = yaml.safe_load(config_file.read_text())
    config["judge"]["model"] = "another"
    config_file.write_text(json.dumps(config))
    rag_monitor("run", "--config", config_file)

    with open_site(config_file) as site:
        assert "another judge or model</title>" in site.client().get("/targets/support").text
        assert "The judge or model changed for correctness" in site.client().get("/runs/10").text


def test_a_case_keeps_its_answers_when_the_ids_are_swapped(site, client):
    def questions_answered(case_id):
        answers = client.get("/api" + case_path("support", case_id)).json()["answers"]
        return [each["question"] for each in answers]

    target = site.targets["support"]
    first, second, third, *rest = target.cases
    before = [questions_answered(case.id) for case in (first, second, third)]
    renamed = replace(first, id=second.id), replace(second, id=first.id), replace(third, id="new")
    site.targets["support"] = replace(target, cases=[*renamed, *rest])

    assert all(before)
    assert [questions_answered(case.id) for case in renamed] == before
    assert client.get(case_path("support", "new")).text.count("?run=") == len(before[2])
