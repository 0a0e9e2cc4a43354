import json
import sys

import pytest
from pydantic import ValidationError

from monitor.config.settings import Config
from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Score, Skipped
from monitor.scorers.checks.check import Check
from monitor.scorers.checks.settings import CheckSettings
from tests.support.http import http_server
from tests.support.rig import alerts_of, open_rig, right

SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}


def check_of(folder, **settings):
    return Check("rule", CheckSettings.model_validate(settings, context={"folder": folder}))


async def grades(check, *texts):
    return await check.grade([Item(Case(id="a", question="Why?", tags=("vip",)), Answer(text=text)) for text in texts])


@pytest.mark.parametrize(
    ("settings", "good", "bad", "reason"),
    [
        ({"matches": r"TKT-\d+"}, "See TKT-12.", "See TKT-.", "Nothing in the answer matches"),
        ({"not_matches": "(?i)as an ai"}, "Yes.", "As an AI, no.", 'contains "As an AI"'),
        ({"max_words": 3}, "- It's well-known, 1,200.50", "One two three four", "too many words: 4, over 3"),
        ({"max_words": 3}, "三十天。", "退款三十天。", "too many words: 5"),
        ({"min_words": 1}, "No.", " … ", "too few words: 0"),
        ({"min_characters": 2, "max_characters": 3}, "abc", "abcd", "too many characters"),
        ({"json_schema": SCHEMA}, '{"total": 3}', '{"total": "3"}', "At $.total, '3' is not of type 'number'"),
        ({"json_schema": {}}, "[]", '{"total": NaN}', "not JSON"),
        ({"json_schema": "order.json"}, '{"total": 3}', '```json\n{"total": 3}\n```', "code fence"),
    ],
)
async def test_a_rule_passes_one_answer_and_says_what_is_wrong_with_another(tmp_path, settings, good, bad, reason):
    (tmp_path / "order.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")
    passed, failed = await grades(check_of(tmp_path, **settings), good, bad)

    assert (passed, failed.value) == (Score(1), 0)
    assert reason in failed.reason


async def test_a_schema_fetches_nothing(tmp_path):
    with http_server(lambda request: {}) as server:
        (grade,) = await grades(check_of(tmp_path, json_schema={"$ref": server.url + "/schema.json"}), "{}")
    assert (type(grade), server.requests) == (Failed, [])


@pytest.mark.parametrize(
    ("body", "grade"),
    [
        ("return 'vip' in case.tags and answer.text == 'Yes.'", Score(1)),
        ("return 0.25, 'Rude.'", Score(0.25, "Rude.")),
        ("import numpy; return numpy.False_", Score(0)),
        ("import house_limits; return house_limits.MOST", Score(0.5)),
        ("import asyncio; return asyncio.sleep(0, True)", Score(1)),
        ("return None", Skipped("the check returned None")),
        ("return {}['hunter2']", Failed("The check rule raised KeyError at checks.py:2.")),
        ("raise SystemExit(1)", Failed("The check rule raised SystemExit at checks.py:2.")),
        ("return )", Failed("The check rule raised SyntaxError at checks.py:2.")),
        *(
            (body, Failed(f"The check rule returned {shown}, where True, False or a number from 0 to 1 belongs."))
            for body, shown in [("return 7", "7"), ("return float('nan')", "nan"), ("return '1'", "a str")]
        ),
    ],
)
async def test_what_a_function_does_becomes_its_grade(tmp_path, monkeypatch, body, grade):
    monkeypatch.setattr("sys.path", [*sys.path])
    (tmp_path / "house_limits.py").write_text("MOST = 0.5")
    (tmp_path / "checks.py").write_text(f"def rule(case, answer):\n    {body}\n")
    assert await grades(check_of(tmp_path, python="checks.py:rule"), "Yes.") == [grade]


async def test_a_check_that_hangs_fails_the_rest_of_its_batch_and_holds_up_nothing(tmp_path):
    source = "import threading\ndef rule(case, answer):\n    return not answer.text or threading.Event().wait(5)"
    (tmp_path / "checks.py").write_text(source)
    graded = await grades(check_of(tmp_path, python="checks.py:rule", timeout_seconds=0.5), "", "hang", "")
    assert graded == [Score(1), *[Failed("The check rule took over 0.5 s for one answer.")] * 2]

    (grade,) = await grades(check_of(tmp_path, matches="^(a|a)*$", timeout_seconds=0.05), "a" * 80 + "b")
    assert isinstance(grade, Failed)


@pytest.mark.parametrize(
    ("checks", "message"),
    [
        ({"a": {}}, "needs a rule"),
        ({"a": {"matches": "("}}, "not a regular expression"),
        ({"a": {"json_schema": {"type": "text"}}}, r"not a JSON Schema: see \$.type"),
        ({"a": {"json_schema": {"$schema": []}}}, "not a JSON Schema"),
        ({"a": {"python": "checks.py"}}, "FILE.py:FUNCTION"),
        ({"a": {"python": "checks.py:f", "max_words": 3}}, "two checks"),
        ({"a": {"min_words": 4, "max_words": 3}}, "no answer could pass"),
        ({"correctness": {"max_words": 3}}, "built-in metric"),
        ({"Too Long": {"max_words": 3}}, "lower-case"),
    ],
)
def test_a_check_that_could_not_work_is_refused(checks, message):
    with pytest.raises(ValidationError, match=message):
        Config(checks=checks)


@pytest.fixture
def rig(tmp_path):
    with open_rig(tmp_path, cases=20) as rig:
        (tmp_path / "checks.py").write_text("def own(case, answer):\n    return case.reference_answer in answer.text")
        rig.configure(metrics=["recall@3"], checks={"short": {"max_words": 8}, "own": {"python": "checks.py:own"}})
        yield rig


def wordy(number):
    return right(number) | {"answer": right(number)["answer"] + " We do hope that this helps."}


async def test_a_check_has_a_baseline_an_alert_and_a_gate_and_never_reaches_the_judge(rig):
    await rig.run(3)
    rig.reply = wordy
    gate = rig.command("gate", expect=1)
    run = await rig.run()

    assert "short" in gate.stdout
    assert (run.overall["short"].baseline.value, run.overall["own"].mean.value) == (1, 1)
    assert [alert.metrics for alert in run.alerts if alert.kind == "quality_drop"] == [("short",)]
    assert "too many words: 11, over 8" in rig.webhook.requests[-1].body.decode()
    assert rig.judge.calls == []


async def test_a_stricter_check_grades_the_baseline_again_and_is_no_drop(rig):
    await rig.run(3)
    rig.configure(checks={"short": {"max_words": 2}})
    run = await rig.run()
    assert (run.overall["short"].baseline.value, alerts_of(run)) == (0, [])


async def test_a_check_that_raises_is_a_failed_grade_and_no_drop(rig):
    await rig.run(2)
    (rig.folder / "checks.py").write_text("def own(case, answer):\n    return 1 / 0")
    run = await rig.run()

    assert (run.status, run.overall["own"].failed, alerts_of(run)) == ("unmeasured", 20, [("judge_failing", "opened")])
    assert "The check own raised ZeroDivisionError at checks.py:2" in run.alerts[0].summary


def test_score_takes_a_targets_checks_and_check_finds_a_missing_function(rig):
    (rig.folder / "answers.jsonl").write_text(json.dumps({"question": "Why?", "generated_answer": "Because."}))
    [run] = rig.json("score", "answers.jsonl", "--config", "monitor.yaml", "--metrics", "short")["runs"]
    assert run["metrics"]["short"]["value"] == 1

    (rig.folder / "checks.py").write_text("")
    assert "needs a function own" in " ".join(rig.command("check", expect=2).stdout.split())
