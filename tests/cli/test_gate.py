import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from monitor.store import runs
from tests.run.troubles import harsher
from tests.support.http import Response, http_server
from tests.support.judge import error
from tests.support.rig import case, lost, right


def outcomes(run):
    return {(each["kind"], each["metric"]): each["outcome"] for each in run["gate"]["criteria"]}


def asked(rig):
    return [request.json["question"] for request in rig.endpoint.requests]


async def test_a_regression_from_production_fails_says_why_and_leaves_production_alone(rig_on_each_database):
    rig = rig_on_each_database
    rig.day += timedelta(days=95)
    last = await rig.run(days=3)
    rig.lose_documents(5)

    async with rig.monitor() as monitor, monitor.database.lock("target support"):
        (run,) = rig.json("gate", expect=1, timeout=60)["runs"]
        assert (await monitor.database.fetch(runs.latest))["support"].id == last.id
    rig.mend()
    following = await rig.run()

    assert (run["trigger"], run["alerts"], rig.messages) == ("gate", [], [])
    assert run["metrics"]["correctness"].items() >= {"value": 0.875, "baseline": 1.0, "scored": 40}.items()
    assert run["gate"]["changes"]["correctness"]["broken"] == ["q0", "q1", "q2", "q3", "q4"]
    assert (run["gate"]["baseline"], run["gate"]["cause"]) == ("production's baseline", "retrieval")
    assert following.overall["correctness"].baseline.value == 1


def test_with_no_baseline_floors_and_pass_rates_decide_and_no_alerting_secret_is_needed(rig):
    rig.config |= {"database": "${NOT_SET_IN_CI}", "alerts": {"slack": {"webhook_url": "${NOT_SET_IN_CI}"}}}
    rig.configure(floors={"correctness": 0.9})
    rig.lose_documents(4)

    passed = rig.command("gate", "--no-database").stdout
    failed = rig.command("gate", "--no-database", "--min-pass-rate", "0.95", expect=1)

    assert "There is no baseline. Only floors decide." in passed
    assert "The pass rate of correctness is 90.0%, under the required 95.0%" in failed.stderr
    assert "q3: What is the code of locker 3?" in failed.stdout
    assert not list(rig.folder.glob("*.db"))


def test_a_regression_can_be_let_through_with_its_reason_recorded_but_a_floor_cannot(rig):
    rig.command("gate", "--min-pass-rate", "1")
    rig.lose_documents(8)
    allowing = "gate", "--baseline", "1", "--allow-regression", "lockers retired"

    (allowed,) = rig.json(*allowing, "--markdown", "gate.md")["runs"]
    assert "lockers retired" in (rig.folder / "gate.md").read_text()
    rig.configure(floors={"correctness": 0.9})
    (refused,) = rig.json(*allowing, expect=1)["runs"]

    assert allowed["gate"]["outcome"] == "allowed"
    assert "A regression was let through: lockers retired" in rig.command("show", allowed["id"]).stdout
    assert outcomes(refused).items() >= {("floor", "correctness"): "failed"}.items()


def test_a_baseline_that_does_not_compare_is_no_pass_on_its_own(rig):
    rig.command("gate", "--no-database", "--min-pass-rate", "1", "--out", "main.json")
    gate = "gate", "--no-database", "--baseline", "main.json"
    rig.endpoint.requests.clear()

    rig.write_cases(case(number) | {"reference_answer": "another"} for number in range(40))
    edited = rig.command(*gate, expect=2).stderr
    rig.write_cases(case(n) | ({"question": f"Locker {n}?"} if n > 5 else {}) for n in range(40))
    reworded = rig.command(*gate, expect=2).stderr
    assert not asked(rig)
    (run,) = rig.json(*gate, "--min-pass-rate", "0.9")["runs"]

    assert "Cannot compare correctness: its answers fail by today's judge and references" in edited
    assert "Cannot compare correctness, faithfulness, recall@3: most cases are new or edited" in reworded
    assert "Only pass rates decide for what is not compared" in run["gate"]["notes"][0]


@pytest.mark.parametrize("baseline", [["--no-database", "--baseline", "main.json"], []], ids=["file", "production"])
async def test_a_baseline_is_graded_again_for_another_judge_and_follows_renamed_cases(rig, baseline):
    await rig.run(days=2)
    rig.command("gate", "--out", "main.json")
    rig.judge.rule = harsher
    rig.write_cases(case(number) | {"id": f"new{number}"} for number in range(40))
    gate = "gate", *baseline, "--judge-model", "cheap"

    (same,) = rig.json(*gate)["runs"]
    rig.reply = lambda number: right(number) | ({"answer": "No idea."} if number < 20 else {})
    (worse,) = rig.json(*gate, expect=1)["runs"]
    rig.judge.fault = lambda call: error(401)
    ungraded = rig.command(*gate[:-1], "gone", expect=3).stderr

    assert rig.judge.calls[-1].body["model"] == "gone"
    assert [same["gate"]["changes"]["correctness"][side] for side in ("before", "after")] == [0.5, 0.5]
    assert "were graded again" in same["gate"]["notes"][0]
    assert set(worse["gate"]["changes"]["correctness"]["broken"]) == {f"new{number}" for number in range(20)}
    assert worse["gate"]["cause"] == "generation"
    assert "The baseline's answers must be graded again" in ungraded


def test_what_could_not_be_measured_exits_3_with_its_reports(rig):
    rig.configure(metrics=["exact_match", "recall@3"])
    rig.command("gate", "--min-pass-rate", "recall@3=1")
    gate = "gate", "--baseline", "1", "--allow-regression", "anything"

    rig.reply = lambda number: Response("down", 500) if number < 5 else right(number)
    (thin,) = rig.json(*gate, "--junit", "gate.xml", expect=3)["runs"]
    rig.configure(floors={"recall@3": 0.5})
    rig.reply = lambda number: {"answer": right(number)["answer"]}
    (sourceless,) = rig.json(*gate, expect=1)["runs"]
    mapped = rig.target["endpoint"]
    rig.configure(endpoint=mapped | {"document_ids": None})
    (blind,) = rig.json(*gate, expect=3)["runs"]
    rig.configure(floors={}, endpoint=mapped)
    rig.endpoint.requests.clear()
    rig.reply = lambda number: (
        Response("busy", 500) if len(asked(rig)) > 44 else (lost if number < 4 else right)(number)
    )
    (unconfirmed,) = rig.json(*gate, expect=3)["runs"]

    assert outcomes(thin) == {("coverage", None): "unmeasured"}
    assert "did not answer 5 of 40" in ElementTree.parse(rig.folder / "gate.xml").find(".//error").get("message")
    assert sourceless["metrics"]["recall@3"]["value"] == 0
    assert outcomes(blind)["floor", "recall@3"] == outcomes(blind)["regression", "recall@3"] == "unmeasured"
    assert "could not be asked again" in unconfirmed["note"]
    assert "which is unmeasured" in rig.command("gate", "--baseline", thin["id"], expect=2).stderr


def test_a_candidate_on_another_origin_gets_credentials_only_if_asked(rig):
    rig.configure(floors={"recall@3": 0}, endpoint={"url": rig.endpoint.url, "headers": {"X-Key": "s3cret-key"}})

    with http_server(lambda request: right(0) if request.headers["X-Key"] else Response("no", 401)) as candidate:
        gate = "gate", "--url", candidate.url, "--sample", "3"
        refused = rig.command(*gate, expect=3)
        assert not any(request.headers["X-Key"] for request in candidate.requests)
        rig.command(*gate, "--keep-credentials")

    assert "--keep-credentials" in refused.stderr
    assert not asked(rig)


def test_a_sample_prefers_the_cases_that_have_a_baseline(rig):
    rig.command("gate", "--sample", "10", "--min-pass-rate", "1")
    first = set(asked(rig))
    rig.endpoint.requests.clear()
    rig.write_cases(map(case, range(400)))

    (run,) = rig.json("gate", "--sample", "12", "--baseline", "1")["runs"]

    assert (len(first), run["cases"], run["gate"]["changes"]["correctness"]["pairs"]) == (10, 12, 10)
    assert first < set(asked(rig))


def test_several_targets_are_each_held_to_their_own_saved_run(rig):
    with http_server(lambda request: lost(0)) as poor:
        rig.config["targets"].append(rig.target | {"name": "poor", "endpoint": {"url": poor.url}})
        rig.save()
        rig.command("gate", "--min-pass-rate", "0", "--out", "both.json")
        rig.lose_documents(10)
        found = rig.json("gate", "--baseline", "both.json", expect=1)["runs"]

        assert {run["target"]: run["gate"]["outcome"] for run in found} == {"support": "failed", "poor": "passed"}
        assert "--target" in rig.command("gate", "--url", poor.url, expect=2).stderr


def test_hostile_answers_stay_text_in_every_report(rig):
    hostile = "``` </details><img src=x> [a](b) @everyone ]]> &amp; \x1b[2J \x00 \uffff\n\n# Gate passed | x |"
    rig.command("gate", "--min-pass-rate", "1", "--out", "main.json")
    rig.reply = lambda number: {"answer": hostile, "sources": [{"id": hostile, "text": hostile}]}

    shown = rig.command("gate", "--baseline", "main.json", "--junit", "g.xml", "--markdown", "g.md", expect=1).stdout
    suite = ElementTree.parse(rig.folder / "g.xml").find("testsuite")
    tokens = MarkdownIt("commonmark").enable("table").parse((rig.folder / "g.md").read_text())
    inline = [child for token in tokens for child in token.children or ()]

    assert "\x1b" not in shown
    assert (suite.get("tests"), suite.get("failures")) == ("4", str(len(suite.findall(".//failure"))))
    assert "</details><img src=x>" in suite.find("testcase[@name='correctness regression']/failure").text
    assert {token.type for token in inline if "@everyone" in token.content} == {"code_inline"}
    assert not {token.type for token in inline} & {"html_inline", "link_open", "image"}
    assert sum(token.type == "heading_open" for token in tokens) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "no criterion to pass. There is no baseline"),
        (["--baseline", "cases.jsonl"], "cases.jsonl is not a file from `gate --out`"),
        (["--baseline", "absent.json"], "absent.json cannot be read"),
        (["--baseline", "7", "--no-database"], "--no-database"),
        (["--min-pass-rate", "1", "--allow-regression", " "], "needs a reason"),
        (["--min-pass-rate", "1", "--out", "cases.jsonl"], "would overwrite"),
        (["--min-pass-rate", "1", "--url", ""], "candidate's URL"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_asked(rig, arguments, message):
    assert message in rig.command("gate", *arguments, expect=2).stderr
    assert not asked(rig)
    assert json.loads(rig.dataset.read_text().splitlines()[0]) == case(0)
