import json
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

from monitor.datasets.load import load_eval_set
from monitor.domain.errors import InputError, MeasurementError
from monitor.generation.llm_writer import LlmWriter
from monitor.generation.state import state_file
from tests.generation.conftest import THINGS
from tests.support.command import rag_monitor
from tests.support.judge import error
from tests.support.writer import scripted_writing


async def test_an_llm_writes_every_kind_of_case_at_a_few_cases_a_call(library):
    result = await library.generate(8)
    cases = load_eval_set(library.out).cases
    assert list(cases) == result.added
    assert Counter(case.query_type for case in cases) == {
        "factual_lookup": 4,
        "policy_procedural": 2,
        "synthesis": 1,
        "edge_case": 1,
    }
    assert len(library.requests) == 2
    assert all(case.unverified for case in cases)
    for case in cases:
        texts = "".join((library.documents / name).read_text() for name in case.relevant_document_ids)
        assert len(case.relevant_document_ids) == {"synthesis": 2, "edge_case": 0}.get(case.query_type, 1)
        assert len(case.quotations) == len(case.relevant_document_ids)
        assert all(quotation in texts for quotation in case.quotations)
        assert case.should_decline == (case.reference_answer is None) == (case.query_type == "edge_case")


async def test_a_long_document_does_not_crowd_out_the_others(library):
    parts = (f"## Part {number}\n\nLocker number {number} opens at dawn." for number in range(200))
    (library.documents / "long.md").write_text("\n\n".join(parts))
    cases = (await library.generate(8)).added
    assert max(Counter(case.relevant_document_ids[:1] for case in cases).values()) == 1


async def test_the_second_reading_is_not_shown_the_reference(library):
    library.respond = partial(scripted_writing, written=lambda case: case | {"answer": case["answer"] + " (marked)"})
    await library.generate(4)
    assert "marked" not in json.dumps(library.requests[1])


@pytest.mark.parametrize(
    "fault",
    [
        {"answered": lambda question, answer: answer.replace("2", "7").replace("3", "8") or "It says 10 percent."},
        {"answered": lambda question, answer: f"It is not so that {answer}"},
        {"written": lambda case: case | {"quotes": ["Nobody wrote this."], "answer": "Yes"}},
        {"written": lambda case: case | {"question": f"According to the passage: {case['question']}"}},
    ],
)
async def test_a_case_that_is_not_borne_out_is_not_kept(library, fault):
    library.respond = partial(scripted_writing, **fault)
    with pytest.raises(MeasurementError, match="passed its checks"):
        await library.generate(8)
    assert not library.out.exists()


async def test_a_question_asked_twice_is_kept_once(library):
    def alike(case):
        return case | {"question": "What does shipping cost" + "?" * case["task"]}

    library.respond = partial(scripted_writing, written=alike)
    assert len((await library.generate(8)).added) == 1


@pytest.mark.parametrize("name", ["eval.jsonl", "eval.csv"])
async def test_a_later_run_adds_what_is_new_and_lists_what_is_gone(library, name):
    library.out = library.folder / name
    first = (await library.generate(8)).added
    before, calls = library.out.read_bytes(), len(library.requests)
    again = await library.generate(8)
    assert (again.added, again.stale, len(library.requests), library.out.read_bytes()) == ([], [], calls, before)

    changed, removed, moved, rewrapped = (case for case in first if case.query_type == "factual_lookup")
    path = {case: library.documents / case.relevant_document_ids[0] for case in (changed, removed, moved, rewrapped)}
    path[changed].write_text(path[changed].read_text().replace(" euros", "5 euros").replace(" days", "5 days"))
    path[removed].unlink()
    path[moved].rename(library.documents / "moved.md")
    path[rewrapped].write_text(path[rewrapped].read_text().replace(" costs ", "\n**costs** ").replace(" is ", "\nis "))
    library.add("whistle", 40)
    later = await library.generate()

    stale = {each.case.id: each for each in later.stale if each.case.query_type == "factual_lookup"}
    assert stale.keys() == {changed.id, removed.id, moved.id}
    assert stale[changed.id].now in path[changed].read_text()
    assert stale[removed.id].cause == f"{path[removed].name} is gone"
    assert stale[moved.id].cause == "its sentence is now in moved.md"
    assert any("whistle" in case.question for case in later.added)
    assert library.out.read_bytes().startswith(before)
    assert load_eval_set(library.out).cases == (*first, *later.added)


async def test_a_case_that_was_deleted_or_retired_does_not_come_back(library):
    first, *rest = (await library.generate(6)).added
    library.out.write_text("".join(library.out.read_text().splitlines(keepends=True)[1:]))
    assert (await library.generate()).added == []
    topped_up = (await library.generate(6, in_force=rest[1:])).added
    assert len(topped_up) == 2
    assert {first.id, rest[0].id}.isdisjoint(case.id for case in topped_up)


async def test_a_corrected_quotation_is_no_longer_stale(library):
    [case] = (await library.generate(1)).added
    (library.documents / case.relevant_document_ids[0]).write_text("It is sold out.")
    assert not (await library.generate(in_force=[replace(case, quotations=("It is sold out.",))])).stale


async def test_the_format_of_ids_is_remembered(library):
    await library.generate(2, id_format="/help/{stem}")
    library.add("whistle", 40)
    later = await library.generate()
    assert (later.added[0].relevant_document_ids, later.stale) == (("/help/whistle",), [])
    with pytest.raises(InputError, match="names its documents as /help"):
        await library.generate(id_format="{name}")


async def test_a_teams_own_layout_is_refused_before_any_call(library):
    library.out.write_text(own := '{"question": "Why?", "answer": "Because"}\n')
    with pytest.raises(InputError, match="a layout of its own"):
        await library.generate(4)
    assert (library.out.read_text(), library.requests) == (own, [])


async def test_a_refused_key_stops_it_at_once(library):
    library.respond = lambda request: error(401)
    with pytest.raises(MeasurementError, match="refused the key"):
        await library.generate(8)
    assert len(library.requests) == 1


def test_the_command_keeps_to_the_budget_and_saves_what_it_has(library):
    judge = library.judge | {"daily_budget": {"tokens": 240}, "concurrency": 1}
    (library.folder / "monitor.yaml").write_text(json.dumps({"judge": judge}))
    (library.documents / "broken.pdf").write_text("not a PDF")
    result = rag_monitor("dataset", "generate", "docs", "--size", 16, cwd=library.folder, expect=3)
    assert "Skipped broken.pdf" in result.stdout
    assert "daily budget of 240 tokens is spent" in result.stderr
    assert (len(load_eval_set(library.out).cases), len(library.requests)) == (8, 2)


async def test_the_id_of_a_case_that_a_person_has_reworded_is_not_given_again(library):
    [case] = (await library.generate(1)).added
    library.out.write_text(json.dumps({"id": case.id, "question": "Something else?", "reference_answer": "Yes"}))
    state_file(library.out).unlink()
    assert case.id not in {each.id for each in (await library.generate(8)).added}


async def test_documents_with_too_few_cases_are_named_the_barest_first(library):
    (library.documents / "stub.md").write_text("Soon.")
    parts = (f"## {thing}\n\nRenting a {thing} for a week costs 9 euros." for thing in THINGS)
    (library.documents / "rent.md").write_text("\n\n".join(parts))
    result = await library.generate(100)
    assert (result.thin[0], "rent.md" in result.thin, result.has_text_left) == ("stub.md", False, False)


async def test_an_llm_tries_the_text_that_the_local_models_have_given_up_on(library, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(LlmWriter, "name", "local")
        await library.generate(100)
    library.out.write_text(library.out.read_text().splitlines()[0] + "\n")
    assert len((await library.generate(8)).added) == 7


@pytest.mark.parametrize("id_format", [None, "/help/{stem}"])
@pytest.mark.parametrize("size", [2, 8])
async def test_without_its_record_a_later_run_on_the_same_documents_changes_nothing(library, id_format, size):
    await library.generate(size, id_format=id_format)
    state_file(library.out).unlink()
    again = await library.generate()
    assert (again.added, again.stale) == ([], [])


async def test_without_its_record_a_later_run_keeps_the_format_of_ids_and_covers_a_new_document(library):
    await library.generate(40, id_format="/help/{stem}")
    state_file(library.out).unlink()
    with pytest.raises(InputError, match="names its documents as /help/"):
        await library.generate(id_format="{name}")
    library.add("whistle", 40)
    later = await library.generate()
    assert (later.added[0].relevant_document_ids, later.stale) == (("/help/whistle",), [])
