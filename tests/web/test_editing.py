"""Edits to an eval set through the forms and the API, on each database."""

import gzip
import json
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.load import load_config, load_target
from monitor.domain.cases import Case, Turn
from monitor.domain.edits import CaseEdit
from monitor.domain.runs import Trigger
from monitor.review.editing import conflict_notices, with_edits
from monitor.store import case_edits, runs, traffic, traffic_copies
from monitor.store.asks import case_key
from monitor.traffic.draft import _candidates
from tests.store.test_formats import FORMATS
from tests.support.rig import alerts_of, case, right
from tests.web.site import HTML, open_site

TARGET = "/targets/support"


@pytest.fixture
def site(rig_on_each_database):
    with open_site(rig_on_each_database.config_file) as opened:
        yield opened


def path_of(case_id):
    return f"{TARGET}/cases/{case_key('support', case_id)}"


def in_force(client):
    return {each["id"]: each for each in client.get(f"/api{TARGET}/cases").json()["cases"]}


async def test_the_next_run_asks_what_was_edited_and_the_file_is_left_alone(rig_on_each_database, client):
    rig, written = rig_on_each_database, rig_on_each_database.dataset.read_bytes()
    client.post(path_of("q1"), data={"reference": "code one", "must_pass": "true"}).raise_for_status()
    client.post(f"{path_of('q2')}/retire").raise_for_status()
    added = client.post(f"{TARGET}/new-case", data={"question": "And locker 77?", "reference": "code77"}, headers=HTML)
    assert "Saved." in added.text

    run = await rig.run()

    asked = {each["question"]: each for each in client.get(f"/api/runs/{run.id}/cases").json()["cases"]}
    assert run.set_size == 40 and "And locker 77?" in asked and "What is the code of locker 2?" not in asked
    assert asked["What is the code of locker 1?"]["reference_answer"] == "code one"
    assert in_force(client)["q1"]["must_pass"] and rig.dataset.read_bytes() == written


def test_every_command_that_reads_the_eval_set_sees_an_edit(rig):
    with open_site(rig.config_file) as site:
        site.client().delete(f"/api{path_of('q2')}", params={"by": "Ann"}).raise_for_status()

    assert rig.json("gate", "--min-pass-rate", "correctness=0.5")["runs"][0]["cases"] == 39
    assert len(rig.json("dataset", "show", "cases.jsonl", "--target", "support")["cases"]) == 39
    assert "there are 39" in rig.command("check").stdout
    assert "Ann" in rig.command("dataset", "edits").stdout
    assert rig.json("dataset", "edits", "--undo", 1)["edits"] == []


def test_of_many_who_edit_one_version_of_a_case_at_once_one_succeeds(client):
    version = in_force(client)["q1"]["version"]

    def edit(number):
        return client.patch(f"/api{path_of('q1')}", json={"reference_answer": f"r{number}", "version": version})

    with ThreadPoolExecutor(6) as people:
        replies = list(people.map(edit, range(6)))
    (won,) = (each.json() for each in replies if each.status_code == 200)
    assert sorted(each.status_code for each in replies) == [200, *[409] * 5]
    assert in_force(client)["q1"]["reference_answer"] == won["reference_answer"]


async def test_once_a_run_has_seen_an_edit_in_the_file_the_file_decides(rig):
    original = rig.dataset.read_bytes()
    with open_site(rig.config_file) as site:
        for case_id in "q1", "q2":
            site.client().patch(f"/api{path_of(case_id)}", json={"reference_answer": "new"}).raise_for_status()
        rig.dataset.write_bytes(site.client().get(f"/api{TARGET}/eval-set").content)
    await rig.run()
    with open_site(rig.config_file) as site:
        site.client().delete(f"/api{TARGET}/edits/2").raise_for_status()
        assert [in_force(site.client())[each]["reference_answer"] for each in ("q1", "q2")] == ["new", "code2"]
    rig.dataset.write_bytes(original)
    with open_site(rig.config_file) as site:
        assert in_force(site.client())["q1"]["reference_answer"] == "code1"


def test_an_edit_that_a_later_one_builds_on_is_undone_after_it(site, client):
    for reference in "first", "second":
        client.patch(f"/api{path_of('q1')}", json={"reference_answer": reference})
    assert "Undo that first" in client.delete(f"/api{TARGET}/edits/1").json()["detail"]
    client.post(f"{TARGET}/edits/undo", data={"edits": "1.2"}).raise_for_status()
    assert in_force(client)["q1"]["reference_answer"] == "code1"


def test_a_generated_case_is_unverified_until_someone_confirms_it(rig):
    rig.write_cases([case(0), case(1) | {"tags": ["generated"], "quotations": ["It opens with <b>code1."]}])
    with open_site(rig.config_file) as site:
        client = site.client()
        for path in path_of("q1"), f"{TARGET}/cases?unverified=true":
            assert "It opens with &lt;b&gt;code1." in client.get(path).text and "Generated," in client.get(path).text
        assert "Generated," not in client.post(f"{path_of('q1')}/confirm").text


def test_cases_are_confirmed_without_losing_ones_place_while_the_first_run_is_shown_as_running(rig):
    rig.write_cases([case(0), case(1) | {"tags": ["generated"]}])
    with open_site(rig.config_file) as site:
        client = site.client(follow_redirects=False)
        site.query(runs.begin, "support", Trigger.MANUAL, datetime.now(UTC))
        assert all("running now" in client.get(path).text.lower() for path in ("/", TARGET))
        listing = client.get(f"{TARGET}/cases").text
        (back,) = re.findall(r'name="back" value="([^"]+)"', listing)
        assert client.post(f"{path_of('q1')}/confirm", data={"back": back}).headers["location"].endswith("#row-2")
        assert 'id="row-2"' in listing


def test_a_draft_has_the_latest_asking_and_no_question_that_was_left_out(site, client):
    now = datetime.now(UTC)
    log = [
        {"question": question, "answer": f"{days} days ago", "time": (now - timedelta(days=days)).isoformat()}
        for question in ("Where is it?", "Is it spam?")
        for days in range(1, 20)
    ]
    client.post(f"/api{TARGET}/traffic", json=log).raise_for_status()

    def drawn():
        pool, _ = site.query(_candidates, "support")
        return {
            each.case.question: each.answer.text
            for each in site.query(traffic.load, [each.record_id for each in pool]).values()
        }

    assert drawn() == {"Where is it?": "1 days ago", "Is it spam?": "1 days ago"}
    client.post(f"{TARGET}/draft/1", data={"question": "is it SPAM", "verdict": "leave_out"}).raise_for_status()
    site.query(traffic_copies.forget_drafts, "support", now + timedelta(days=1))
    assert (list(drawn()), site.query(traffic_copies.draft, "support")) == (["Where is it?"], [])


def test_corrections_and_finished_drafts_of_the_first_release_become_edits(rig):
    stored = json.loads(gzip.decompress((FORMATS / "0001-sqlite.json.gz").read_bytes()))
    drafted = json.dumps({"id": "d", "question": "Wo?", "reference_answer": "Da.", "last_verified": "2026-03-02"})
    with closing(sqlite3.connect(rig.folder / "monitor.db")) as raw, raw:
        raw.executescript(stored["sql"])
        label = json.dumps({"reference": "outdated", "new_reference": "anew"})
        (item,) = raw.execute(
            "UPDATE review_items SET label = ? WHERE label IS NOT NULL RETURNING item", [label]
        ).fetchone()
        raw.execute("UPDATE traffic_drafts SET done = 1, document = ? WHERE id = 1", [drafted])
    with open_site(rig.config_file) as site:
        cases = in_force(site.client())
    assert [cases[each]["reference_answer"] for each in (json.loads(item)[0]["id"], "d")] == ["anew", "Da."]


async def test_documents_that_were_renamed_are_offered_for_every_case_that_names_them(rig):
    await rig.run(days=3)
    rig.reply = lambda n: right(n) | {"sources": [right(n)["sources"][0] | {"id": f"new{n}"}]} if n < 15 else right(n)
    await rig.run()
    with open_site(rig.config_file) as site:
        client, path = site.client(), f"/incidents/{site.incident().id}/wording"
        ticked = re.findall(r'name="take" value="(\w+)" checked', client.get(path).text)
        client.post(path, data={"take": ticked}).raise_for_status()
        assert [in_force(client)[f"q{n}"]["relevant_document_ids"] for n in (0, 14, 15)] == [
            ["new0"],
            ["new14"],
            ["doc15"],
        ]
    assert ("quality_drop", "resolved") in alerts_of(await rig.run())


def test_a_form_that_is_sent_twice_makes_one_edit(rig):
    rig.write_cases([case(0), case(1) | {"failure_indicators": ["60 days"]}])
    with open_site(rig.config_file) as site:
        client = site.client()
        form = {"reference": "60 days", "indicators": "60 days", "version": in_force(client)["q1"]["version"]}
        assert [client.post(path_of("q1"), data=form).status_code for _ in range(2)] == [200, 200]
        assert len(client.get(f"/api{TARGET}/edits").json()["edits"]) == 1


def test_a_corrected_reference_keeps_only_the_quotations_that_say_it(rig):
    rig.write_cases([case(0), case(1) | {"quotations": ["It costs 420 euros.", "A used one is 20 euros."]}])
    with open_site(rig.config_file) as site:
        site.client().post(path_of("q1"), data={"reference": "20 euros."}).raise_for_status()
        assert in_force(site.client())["q1"]["quotations"] == ["A used one is 20 euros."]


def test_an_added_follow_up_is_left_out_while_its_history_would_not_be_sent(rig):
    follow_up = Case(id="d", question="And then?", reference_answer="Home.", history=(Turn("user", "Where to?"),))
    with open_site(rig.config_file) as site:
        site.query(case_edits.add, "support", CaseEdit(before=None, after=follow_up, at=datetime.now(UTC)))
        client = site.client()
        assert "d" not in in_force(client)
        config = load_config(rig.config_file)
        (notice,) = conflict_notices(site.query(with_edits, load_target(config, config.targets[0])))
        assert "leaves out 1 added case" in notice
        client.delete(f"/api{TARGET}/edits/1").raise_for_status()
