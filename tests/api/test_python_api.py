import asyncio
import inspect
import json
import signal
import sqlite3
import subprocess
import sys
import threading
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

import monitor
from tests.support.http import http_server
from tests.support.rig import case, lost, right

CASES = [case(number) for number in range(20)]
STRICT = {"metrics": ["exact_match"], "floors": {"exact_match": 0.9}}


def knows(question):
    return f"code{question.split()[-1].rstrip('?')}"


async def knows_later(question):
    await asyncio.sleep(0)
    return {"answer": knows(question)}


class Bot:
    async def __call__(self, question):
        return knows(question)


@dataclass
class Reply:
    answer: str


def in_pieces(question):
    yield from knows(question)


async def in_pieces_later(question):
    for piece in knows(question):
        yield piece


def test_importing_the_package_imports_nothing_else_and_every_name_is_there():
    code = "import sys; before = set(sys.modules); import monitor; print(*set(sys.modules) - before)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert [name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names] == ["monitor"]
    assert all(callable(getattr(monitor, name)) for name in monitor.__all__)
    assert not inspect.iscoroutinefunction(monitor.gate)


def test_a_file_dicts_columns_and_a_data_frame_score_as_the_command_does(rig):
    rows = [
        {"id": 1, "question": "A?", "reference": "7", "response": "7", "relevant_document_ids": [7], "tags": None},
        {"id": 2, "question": "B?", "reference": "8", "response": "9", "relevant_document_ids": [8], "tags": ["x"]},
        {"id": 3, "question": "C?", "reference": None, "response": "9", "relevant_document_ids": None, "tags": None},
    ]
    rows = [row | {"retrieved_document_ids": [7, 9]} for row in rows]
    (path := rig.folder / "answers.json").write_text(json.dumps(rows))
    frame = pd.DataFrame(rows).set_index("id")
    # As a frame holds them: whole numbers with a gap are floats, and lists from Parquet are arrays.
    frame["reference"], frame["relevant_document_ids"] = [7, 8, np.nan], [np.array([7]), np.array([8]), np.nan]
    frame["created_at"] = pd.to_datetime(["2026-03-02", None, None])
    by_column = {name: [row[name] for row in rows] for name in rows[0]}
    printed = rig.json("score", path, "--metrics", "exact_match,recall@3")["runs"][0]["metrics"]

    for source in path, str(path), rows, iter(rows), by_column, frame:
        run = monitor.score(source, ["exact_match", "recall@3"])

        assert json.loads(json.dumps(run.to_dict()["metrics"])) == printed
        assert (run.metrics["exact_match"].value, run.metrics["recall@3"].skipped) == (0.5, 1)
        assert pd.DataFrame(run.rows).set_index("id")["score.recall@3"].dropna().to_dict() == {"1": 1, "2": 0}


@pytest.mark.parametrize(
    "ask",
    [
        knows,
        knows_later,
        Bot(),
        in_pieces,
        in_pieces_later,
        lambda question: knows_later(question),
        lambda question: Reply(knows(question)),
    ],
)
async def test_any_kind_of_function_is_gated_inside_a_running_loop(ask, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    result = monitor.gate(ask, CASES, **STRICT)

    result.assert_passed()
    assert result.metrics["exact_match"].scored == 20
    assert await monitor.gate_async(ask, CASES, **STRICT)
    assert not list(tmp_path.iterdir())


def test_a_plain_function_stays_on_its_callers_thread_unless_more_are_asked_for():
    connection, together = sqlite3.connect(":memory:"), threading.Barrier(10, timeout=30)

    def from_database(question):
        return connection.execute("select ?", [knows(question)]).fetchone()[0]

    def waits_for_nine_others(question):
        together.wait()
        return knows(question)

    assert monitor.gate(from_database, CASES, **STRICT).passed
    assert monitor.gate(lambda question: asyncio.run(knows_later(question)), CASES, **STRICT).passed
    assert monitor.gate(waits_for_nine_others, CASES, endpoint={"concurrency": 10}, **STRICT).passed


async def test_the_async_form_calls_on_the_callers_loop_and_has_a_deadline():
    loop = asyncio.get_running_loop()

    async def ask(question):
        assert asyncio.get_running_loop() is loop
        await asyncio.sleep(60 if "locker 3?" in question else 0)
        return knows(question)

    run = await monitor.score_async(CASES, ["exact_match"], system=ask, endpoint={"timeout_seconds": 0.5})

    assert [row["id"] for row in run.rows if "timed out" in (row["error"] or "")] == ["q3"]


def test_sources_and_history_pass_between_a_function_and_its_cases():
    seen = []

    def ask(question, history, case_id):
        seen.append((case_id, history))
        return lost(0) if history else {"answer": "x", "sources": ["A bare passage."]}

    earlier = [{"role": "user", "content": "Hello"}]
    rows = monitor.score([case(0), case(1) | {"history": earlier}], ["recall@3"], system=ask).rows

    assert seen == [("q0", []), ("q1", earlier)]
    assert [(row["contexts"], row["score.recall@3"]) for row in rows] == [
        (("A bare passage.",), None),
        (("The canteen opens at noon.",), 0),
    ]


def test_a_conversation_carries_the_functions_own_answers():
    turns = [{"question": "One?", "reference_answer": "first"}, {"question": "Two?", "reference_answer": "after first"}]

    def ask(question, history):
        return f"after {history[-1]['content']}" if history else "first"

    assert monitor.gate(ask, [{"id": "chat", "turns": turns}], **STRICT).metrics["exact_match"].value == 1
    with pytest.raises(monitor.InputError, match="a parameter named `history`"):
        monitor.gate(knows, [{"id": "chat", "turns": turns}], **STRICT)


def test_a_reply_with_a_cycle_or_half_a_character_is_read():
    source = {"text": "Half \ud83d"}
    source["parent"] = source["next"] = source

    run = monitor.score(CASES[:1], ["exact_match"], system=lambda question: {"answer": "code0", "sources": [source]})

    assert (run.metrics["exact_match"].value, run.rows[0]["contexts"]) == (1, ("Half \ufffd",))


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda question: {}["index"], "The function raised KeyError at test_python_api.py:"),
        (lambda question: None, "returned neither text nor a mapping"),
        (lambda question: {"result": "code1"}, "no text where endpoint.answer points"),
    ],
)
def test_a_function_that_gives_no_answer_is_unmeasured_and_never_a_pass(ask, said):
    result = monitor.gate(ask, CASES, metrics=["exact_match"], floors={"exact_match": 0})

    assert (result.passed, bool(result), result.outcome) == (False, False, "unmeasured")
    with pytest.raises(AssertionError, match=said):
        result.assert_passed()


def test_ctrl_c_stops_the_work_and_leaves_no_thread():
    asked, threads = [], threading.active_count()

    def ask(question):
        asked.append(question)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        monitor.gate(ask, CASES, **STRICT)

    assert (len(asked), threading.active_count()) == (1, threads)


def test_a_url_is_gated_against_a_result_or_its_file_and_compared(tmp_path):
    good = monitor.gate(knows, CASES, **STRICT)
    good.save(tmp_path / "good.json")

    def reply(request):
        assert request.headers["X-Key"] == "k"
        return {"out": "wrong" if "locker 1" in request.json["question"] else knows(request.json["question"])}

    with http_server(reply) as server:
        for baseline in good, tmp_path / "good.json", monitor.score(CASES, ["exact_match"], system=knows):
            settings = {"answer": "out", "headers": {"X-Key": "k"}}
            worse = monitor.gate(server.url, CASES, metrics=["exact_match"], baseline=baseline, endpoint=settings)

            assert not worse.passed
            assert "exact_match fell 55.0 points" in repr(worse)

    change = monitor.compare(good, worse).changes["exact_match"]
    assert (change.verdict, len(change.broken), change.fixed) == ("worse", 11, [])
    assert not monitor.compare(good, worse, fail_on=["regression"])


def test_a_comparison_does_not_pass_on_what_it_could_not_compare():
    run = monitor.score(CASES, ["exact_match", "not_truncated"], system=knows)
    older = replace(run, run=replace(run.run, scorer_versions=run.run.scorer_versions | {"exact_match": "0"}))
    found = monitor.compare(older, run, fail_on=["regression", "passages", "sources", "tools", "version", "cost"])

    assert [each.outcome for each in found.criteria] == ["unmeasured"] * 6
    assert not found.passed
    assert monitor.compare(run, run, fail_on=["regression", "length"]).passed


async def test_history_has_the_rows_of_export(rig):
    await rig.run(days=2)
    exported = rig.json("export", "--what", "metrics")["metrics"]

    assert json.loads(json.dumps(monitor.history(config=rig.config_file))) == exported
    answers = monitor.history("answers", config=rig.config_file, since=rig.day.date())
    assert {(row["run_id"], row["score.correctness"]) for row in answers} == {(2, 1)}
    assert monitor.history("incidents", config=rig.config_file, since=date(2020, 1, 1)) == []
    assert monitor.load_run(1, config=rig.config_file).run.id == 1


async def test_a_column_that_only_some_answers_have_moves_no_other_in_an_export(rig):
    rig.configure(endpoint=rig.target["endpoint"] | {"finish_reason": "why"})
    rig.reply = lambda number: right(number) | ({"why": "stop"} if number == 7 else {})
    await rig.run()

    rig.command("export", "--out", "answers.csv")

    exported = pd.read_csv(rig.folder / "answers.csv", index_col="id")
    assert exported["finish_reason"].dropna().to_dict() == {"q7": "stop"}
    assert set(exported["score.correctness"]) == {1}


def test_a_judge_can_be_given_as_a_dict_and_nothing_is_stored(rig, monkeypatch):
    monkeypatch.chdir(rig.folder)
    rows = [case(1) | {"generated_answer": "code1"}, case(2) | {"generated_answer": "No idea of it."}]

    run = monitor.score(rows, ["correctness"], min_pass_rate=0.9, config={"judge": rig.judge.settings()})

    assert run.problems == ["The pass rate of correctness is 50.0%, under the required 90.0%."]
    assert not list(rig.folder.glob("*.db"))


def test_a_notebook_gets_tables_in_which_answers_stay_text():
    before = monitor.gate(knows, CASES, **STRICT)
    after = monitor.gate(lambda question: "<script>alert(1)</script>\x1b[2J", CASES, **STRICT)

    for shown in after, after.runs["candidate"], after.rows, monitor.compare(before, after):
        page = shown._repr_html_()

        assert "<table>" in page
        assert "&lt;script&gt;" in page
        assert "<script" not in page
        assert "\x1b" not in page + repr(shown)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: monitor.score([], ["exact_match"]), "holds no cases"),
        (lambda: monitor.score(CASES[0]), r"For a single row, give \[row\]"),
        (lambda: monitor.score(7), "Expected a path, dicts or a data frame"),
        (lambda: monitor.score([CASES[0], 7]), "row 1: it is of type int"),
        (lambda: monitor.score(CASES[:1]), r"1 of 1 rows have no answer.*row 0 \(q0\)"),
        (lambda: monitor.score(CASES, ["exact_mach"]), "did you mean exact_match"),
        (lambda: monitor.score(CASES, columns={"q": "question"}), "'q' is not a field"),
        (lambda: monitor.score(CASES, config={"judge": {"modle": "sk-1"}}), "did you mean model"),
        (lambda: monitor.gate(knows, CASES, metrics=["exact_match"]), "no criterion to pass"),
        (lambda: monitor.gate(knows, CASES, floors={"exact_match": 90}), "a share from 0 to 1"),
        (lambda: monitor.gate(knows, CASES, metrics=["mrr"], floors={"exact_match": 1}), "not in `metrics`"),
        (lambda: monitor.gate(lambda: "", CASES, **STRICT), "must take the question"),
        (lambda: monitor.gate("localhost", CASES, **STRICT), "url: "),
        (lambda: monitor.score(CASES, endpoint={"retries": 0}), "`endpoint` needs"),
        (lambda: monitor.history("runs"), "`what` is"),
    ],
)
def test_bad_input_is_named(call, said):
    with pytest.raises(monitor.InputError, match=said):
        call()
