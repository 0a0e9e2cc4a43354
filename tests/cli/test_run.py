import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.http import Response, free_port, http_server
from tests.support.judge import error
from tests.support.rig import right


async def test_a_drop_can_be_followed_from_run_to_status_show_and_accept(rig):
    rig.day += timedelta(days=95)
    await rig.run(days=4)
    rig.lose_documents(10)

    (run,) = rig.json("run")["runs"]
    (status,) = rig.json("status")["targets"]
    shown = rig.command("show", run["id"]).stdout
    rig.command("accept", "--reason", "the lockers are gone")

    assert (run["target"], run["cases"], run["answered"]) == ("support", 40, 40)
    assert run["metrics"]["correctness"].items() >= {"value": 0.75, "scored": 40, "skipped": 0, "failed": 0}.items()
    assert run["alerts"][0].items() >= {"kind": "quality_drop", "state": "opened", "cause": "retrieval"}.items()
    assert (status["state"], status["open_incidents"][0]["cause"]) == ("alerting", "retrieval")
    assert "10 of 40 cases fell short" in shown
    assert "doc3 was not retrieved" in shown
    assert rig.messages == [("quality_drop", "opened"), ("quality_drop", "accepted")]
    assert "Would catch a drop of" in rig.command("status").stdout
    assert "no open incident" in rig.command("accept", expect=2).stderr


def test_a_dead_endpoint_exits_3_with_its_document_and_calls_no_heartbeat(rig):
    with http_server() as heartbeat:
        rig.config["alerts"]["heartbeat_url"] = heartbeat.url
        rig.save()
        rig.command("run")
        rig.configure(endpoint={"url": f"http://127.0.0.1:{free_port()}", "retries": 0})
        result = rig.command("run", "--json", expect=3)

    assert json.loads(result.stdout)["runs"][0]["metrics"]["correctness"]["value"] is None
    assert "The endpoint did not answer 40 of 40" in result.stderr
    assert len(heartbeat.requests) == 1


def test_a_dead_judge_exits_3_and_says_so(rig):
    rig.judge.fault = lambda call: error(401)
    assert "could not be graded" in rig.command("run", expect=3).stderr


def test_a_malformed_eval_set_is_named_and_stops_no_other_target(rig):
    (rig.folder / "broken.jsonl").write_text('{"question": "a"}\n{"question": \n')
    rig.config["targets"].append(rig.target | {"name": "broken", "dataset": "broken.jsonl"})
    rig.save()

    result = rig.command("run", "--json", expect=2)

    assert "broken.jsonl, line 2" in result.stderr
    assert [run["target"] for run in json.loads(result.stdout)["runs"]] == ["support"]


@pytest.mark.parametrize(("days", "message"), [(1, "in the future"), (-200, "after the last run")])
async def test_as_of_refuses_the_future_and_the_past(rig, days, message):
    await rig.run()
    assert message in rig.command("run", "--as-of", datetime.now(UTC) + timedelta(days=days), expect=2).stderr


def test_a_silence_is_shown_and_can_be_ended(rig):
    rig.reply = lambda number: Response("down", 404)
    rig.command("silence", "--for", "2h", "--reason", "moving house")
    rig.command("run", expect=3)
    assert "moving house" in rig.command("status").stdout
    assert rig.messages == []

    rig.command("silence", "--end")
    rig.command("run", expect=3)
    assert rig.messages == [("endpoint_failing", "opened")]


async def test_hostile_answers_stay_text_in_the_terminal_and_in_a_spreadsheet(rig):
    hostile = "=cmd|' /c calc'!A1 [bold]x[/nope] \x1b[2J"
    rig.reply = lambda number: right(number) | {"answer": hostile}
    await rig.run()

    shown = rig.command("show", "latest").stdout
    rig.command("export", "--out", "answers.csv")
    exported = [json.loads(line) for line in rig.command("export").stdout.splitlines()]

    assert "would overwrite" in rig.command("export", "--out", "monitor.db", expect=2).stderr
    assert "[bold]x[/nope]" in shown
    assert "\x1b" not in shown
    rows = list(csv.DictReader((rig.folder / "answers.csv").read_text().splitlines()))
    assert (len(rows), rows[0]["answer"], rows[0]["score.recall@3"]) == (40, f"'{hostile}", "1.0")
    assert (len(exported), exported[0]["answer"]) == (40, hostile)
    assert len(rig.json("export", "--what", "metrics")["metrics"]) == 9


async def test_a_drill_says_what_would_be_caught_and_its_rehearsal_stores_nothing(rig):
    rig.command("drill", expect=3)
    rig.day += timedelta(days=92)
    await rig.run(days=6)

    (drill,) = rig.json("drill", "--send")["drills"]

    caught = {each["drop"]: each["first_run"] for each in drill["outcomes"] if each["scale"] == 1}
    assert caught[0.2] == 1
    assert caught[0.03] < 1
    assert [request.json["rehearsal"] for request in rig.webhook.requests] == [True, True]
    assert rig.json("export", "--what", "incidents") == {"incidents": []}


def test_an_export_never_replaces_an_eval_set(rig):
    before = (cases := rig.folder / "cases.jsonl").read_text()
    assert "would overwrite" in rig.command("export", "--out", cases, expect=2).stderr
    assert cases.read_text() == before
    assert ".csv" in rig.command("export", "--out", "scores.xlsx", expect=2).stderr


def test_with_json_a_command_that_fails_early_still_prints_one_document(rig):
    rig.configure(sample_sise=5)
    assert "sample_sise" in rig.json("run", expect=2)["error"]


def test_init_takes_a_sheet_with_its_own_column_names_and_dates(rig):
    (rig.folder / "fragen.csv").write_text("Frage;Soll;Stand\nFach 7?;code7;05.11.2020\n")
    columns = (f"--column={each}" for each in ("question=Frage", "reference_answer=Soll", "last_verified=Stand"))
    rig.endpoint.respond = lambda request: right(7) if b"Fach" in request.body else Response("", 422)
    unmapped = rig.command("init", rig.endpoint.url, "--dataset", "fragen.csv", "--force").stdout
    assert "not used: 'Soll', 'Stand'" in unmapped
    assert "correctness will not be scored" in unmapped
    rig.command("init", rig.endpoint.url, "--dataset", "fragen.csv", *columns, "--force")

    (case,) = rig.json("dataset", "show", "fragen.csv", "--target", "rag")["cases"]
    assert (case["reference_answer"], case["last_verified"]) == ("code7", "2020-11-05")
