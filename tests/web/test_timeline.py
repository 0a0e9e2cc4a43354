"""An incident's story, from the real pipeline to the messages, the pages, the API and the commands."""

import gzip
import html
import json
import re
import sqlite3
from contextlib import closing

import pytest

from tests.store.test_formats import FORMATS
from tests.support.rig import alerts_of, case, right
from tests.web.site import HTML, open_site

OPENED, WORSENED = ("quality_drop", "opened"), ("quality_drop", "worsened")
SORRY = "I could not find that."


def wrong(number):
    return right(number) | {"answer": "Try the canteen."}


def renamed(reply):
    return lambda number: reply(number) | {"sources": [right(number)["sources"][0] | {"id": f"v2/doc{number}"}]}


def text_of(reply):
    body = reply.raise_for_status().text.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


@pytest.fixture
async def rig(rig):
    rig.configure(metrics=["correctness", "recall@3"], judge_anchors=0, review_size=0)
    return rig


@pytest.fixture
def client(rig):
    with open_site(rig.config_file) as site:
        yield site.client(headers=HTML)


def path_of(run):
    return f"/incidents/{run.alerts[0].incident_id}"


async def test_a_collapse_behind_renamed_document_ids_is_announced_with_its_own_cause(rig, client):
    await rig.run(days=4)
    rig.reply = renamed(right)
    path = path_of(await rig.run())
    rig.reply = renamed(wrong)
    await rig.run(days=3)

    assert rig.messages == [OPENED, WORSENED]
    first, second = (request.json for request in rig.webhook.requests)
    assert first["cause"] == "sources_changed"
    assert re.search(r"same passage under another id \(doc(\d+) is now v2/doc\1\)", first["summary"])
    assert (second["cause"], second["news"]["metrics"]) == ("generation", ["correctness"])
    assert "correctness is down too" in second["details"]
    page = text_of(client.get(path))
    assert "Same passage, new id" in page and "Lost" not in page


async def test_a_second_fault_is_announced_and_dated_and_the_first_is_kept(rig, client):
    await rig.run(days=4)
    rig.lose_documents(10)
    first = await rig.run()
    await rig.run()
    rig.reply = lambda number: (wrong if number >= 30 else right)(number)
    second = await rig.run()
    await rig.run(days=2)

    assert rig.messages == [OPENED, WORSENED]
    message = rig.webhook.requests[1].json
    assert message["subject"].startswith("[NEW CAUSE]")
    assert (message["cause"], message["news"]["first_seen"]) == ("generation", second.started_at.isoformat())

    timeline = client.get(f"/api{path_of(first)}").json()["timeline"]
    assert [(each["event"], each["run_id"], each["finding"]["cause"]) for each in timeline] == [
        ("opened", first.id, "retrieval"),
        ("worsened", second.id, "generation"),
    ]
    assert rig.json("export", "--what", "incidents")["incidents"][0]["timeline"] == timeline
    page = text_of(client.get(path_of(first)))
    assert all(each["finding"]["summary"] in page for each in timeline)
    assert f"This cause first seen{second.started_at.day} " in page and "Likely start" not in page
    assert "The canteen opens at noon." in text_of(client.get(path_of(first), params={"run": first.id}))


async def test_a_resolved_incident_tells_the_outage_at_its_worst_and_links_the_run_that_ended_it(rig, client):
    await rig.run(days=4)
    for lost in 16, 20, 8:
        rig.lose_documents(lost)
        await rig.run()
    rig.mend()
    last = await rig.run()

    assert rig.messages == [OPENED, ("quality_drop", "resolved")]
    reply = client.get(path_of(last))
    told = r"At its worst, on \d+ \w+, correctness was 0.50 against a baseline of 1.00, and 20 questions failed"
    assert re.search(told, text_of(reply)) and re.search(told, text_of(client.get("/")))
    assert "20 cases broke" in text_of(reply)
    assert re.search(rf'Resolved [^<]*, by <a [^>]*href="/runs/{last.id}"', reply.text)
    document = client.get(f"/api{path_of(last)}").json()
    assert [each["event"] for each in document["timeline"]] == ["opened", "worst", "resolved"]
    assert len(document["worst"]["finding"]["cases"]) == 20


async def test_refusals_are_named_without_the_decline_metrics(rig):
    unanswerable = [{"id": f"x{n}", "question": f"Who owns locker {n}?", "should_decline": True} for n in (90, 91)]
    rig.write_cases([*map(case, range(40)), *unanswerable])

    def declining(from_number):
        return lambda number: right(number) | ({"answer": SORRY} if number >= from_number else {})

    rig.reply = declining(90)
    await rig.run(days=4)
    rig.reply = declining(30)

    assert (await rig.run()).alerts[0].cause == "refusals"


async def test_a_drop_has_the_same_figure_in_the_alert_the_pages_and_the_commands(rig, client):
    rig.configure(sample_size=30)
    rig.write_cases(map(case, range(47)))
    await rig.run(days=5)
    rig.lose_documents(13)
    run = await rig.run()

    drop = next(each for each in rig.webhook.requests[0].json["drops"] if each["metric"] == "correctness")
    shown = rig.json("show", "latest")["runs"][0]["metrics"]["correctness"]
    assert (shown["value"], shown["baseline"]) == (drop["value"], drop["expected"])
    figure, of_sample = f"{drop['value']:.2f}", f"{shown['sample_value']:.2f}"
    assert figure != of_sample, "or this would show nothing"
    texts = [text_of(client.get(path)) for path in ("/", "/targets/support", f"/runs/{run.id}", path_of(run))]
    for text in *texts, rig.command("status").stdout, rig.webhook.requests[0].json["details"]:
        assert figure in text
    assert of_sample not in texts[0] + texts[3]


async def test_a_floor_incident_counts_the_cases_that_it_lists(rig, client):
    rig.configure(floors={"correctness": 0.7})
    rig.reply = lambda number: (wrong if number >= 36 else right)(number)
    await rig.run(days=4)
    always, _ = rig.reply, rig.lose_documents(20)
    broken = rig.reply
    rig.reply = lambda number: (always if number >= 36 else broken)(number)
    floor = next(alert for alert in (await rig.run()).alerts if alert.kind == "below_floor")

    page = text_of(client.get(f"/incidents/{floor.incident_id}"))
    assert "20 of the 24 broken questions" in page and "24 cases" in page


async def test_a_runs_page_passes_no_unscored_case_offers_tags_and_finds_a_lost_document(rig):
    rig.write_cases([case(0) | {"tags": ["billing"]}, case(1), case(2), {"id": "bare", "question": "Locker 3?"}])
    rig.lose_documents(1)
    run = await rig.run()
    with open_site(rig.config_file) as site:
        client = site.client()

        def found(**query):
            return [each["id"] for each in client.get(f"/api/runs/{run.id}/cases", params=query).json()["cases"]]

        assert (sorted(found(show="passing")), found(show="unscored")) == (["q1", "q2"], ["bare"])
        assert (found(q="doc0"), found(q="DOC3")) == (["q0"], ["bare"])
        assert '<option value="tag=billing"' in client.get(f"/runs/{run.id}").text


async def test_accepting_needs_a_reason_tells_a_second_person_and_can_be_undone(rig, client):
    await rig.run(days=4)
    rig.lose_documents(10)
    path = path_of(await rig.run())

    assert "Give a reason" in text_of(client.post(f"{path}/accept", data={"reason": "  "}))
    assert client.get(f"/api{path}").json()["state"] == "open"
    client.post(f"{path}/accept", data={"reason": "retired", "by": "Ana"})
    second = text_of(client.post(f"{path}/accept", data={"reason": "mine", "by": "Bo"}))
    assert "you changed nothing" in second
    assert re.search(r"Closed \d+ \w+ \d+, [\d:]+ UTC\. Accepted by Ana as the new normal: retired", second)
    refusal = client.post(f"/api{path}/accept")
    assert refusal.status_code == 409 and "by Ana as the new normal: retired" in refusal.json()["detail"]
    assert alerts_of(await rig.run(days=3)) == []

    assert "undone by Bo" in text_of(client.post(f"{path}/accept/undo", data={"by": "Bo"}))
    assert "you changed nothing" in text_of(client.post(f"{path}/accept/undo"))
    assert client.delete(f"/api{path}/accept").status_code == 409
    again = await rig.run()
    assert alerts_of(again) == [("quality_drop", "ongoing")]
    assert again.overall["correctness"].baseline.value == 1
    rig.mend()
    await rig.run()
    assert [event for _, event in rig.messages] == ["opened", "accepted", "opened", "resolved"]


async def test_an_acceptance_that_a_later_incident_rests_on_is_not_undone(rig, client):
    await rig.run(days=4)
    rig.lose_documents(10)
    path = path_of(await rig.run())
    client.post(f"/api{path}/accept").raise_for_status()
    await rig.run(days=3)
    rig.lose_documents(30)
    later = (await rig.run()).alerts[0].incident_id

    refusal = client.delete(f"/api{path}/accept")
    assert refusal.status_code == 409 and later in refusal.json()["detail"]
    assert "/accept/undo" not in client.get(path).text


@pytest.mark.parametrize(("had_channels", "told"), [(True, "At its worst, on"), (False, "When last confirmed")])
def test_an_incident_that_the_first_release_resolved_gets_its_timeline_from_its_messages(rig, had_channels, told):
    with closing(sqlite3.connect(rig.folder / "monitor.db")) as raw, raw:
        raw.executescript(json.loads(gzip.decompress((FORMATS / "0001-sqlite.json.gz").read_bytes()))["sql"])
        (stored,) = raw.execute("SELECT document FROM incidents WHERE kind = 'quality_drop'").fetchone()
        incident = json.loads(stored) | {"closed_at": "2027-01-01T06:00:00Z", "closing_note": "Back.", "run_id": 99}
        incident["finding"] |= {"summary": "The last of it.", "magnitude": 0.01}
        raw.execute("UPDATE incidents SET document = ? WHERE kind = 'quality_drop'", [json.dumps(incident)])
        raw.execute("DELETE FROM outbox WHERE NOT ?", [had_channels])

    with open_site(rig.config_file) as site:
        page = text_of(site.client().get(f"/incidents/{incident['id']}"))

    assert told in page
    assert ("no longer get doc1" in page) is had_channels
    assert re.search(r"Opened .* run #5.*Last confirmed .*The last of it\..*Resolved 1 Jan 2027.*Back\.", page)
