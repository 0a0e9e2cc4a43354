import csv
import json

import pytest

from monitor.datasets.load import load_answers, load_eval_set
from monitor.datasets.write import write_cases
from monitor.domain.cases import Turn
from monitor.domain.errors import InputError
from monitor.domain.tools import ToolCall

REFUND = {
    "id": "refund",
    "tags": ["billing"],
    "turns": [
        {"question": "Where is order 7?", "expected_tools": [{"name": "get_order", "arguments": {"id": 7}}]},
        {"id": "return", "question": "Can I send it back?", "reference_answer": "Within 30 days.", "tags": ["policy"]},
        "Who pays for that?",
    ],
}
RAGAS = {
    "user_input": [
        {"type": "human", "content": "Where is order 7?"},
        {"type": "ai", "content": "Let me look.", "tool_calls": [{"name": "get_order", "args": {"id": 7}}]},
        {"type": "tool", "content": "shipped"},
        {"type": "ai", "content": "It has shipped."},
        {"type": "human", "content": "Can I send it back?"},
        {"type": "ai", "content": "Yes."},
    ],
    "reference": "Within 30 days.",
    "reference_tool_calls": [{"name": "get_order", "args": {"id": 7}}, {"name": "policy", "args": {}}],
}
DEEPEVAL = {
    "scenario": "A customer wants a refund.",
    "name": "refund",
    "expected_outcome": "They learn the deadline.",
    "context": None,
    "turns": [
        {"role": "assistant", "content": "Hello!"},
        {"role": "user", "content": "Where is order 7?", "retrieval_context": None},
        {
            "role": "assistant",
            "content": "It has shipped.",
            "retrieval_context": ["Orders ship in a day."],
            "tools_called": [{"name": "get_order", "inputParameters": {"id": 7}, "output": "shipped"}],
        },
        {"role": "user", "content": "Can I send it back?"},
        {"role": "assistant", "content": "Yes."},
    ],
}
GET_ORDER = ToolCall("get_order", '{"id": "7"}')


@pytest.fixture
def file_of(tmp_path):
    def write(*rows, name="cases.jsonl"):
        with (path := tmp_path / name).open("w", newline="") as file:
            if name.endswith(".csv"):
                cells = [[json.dumps(v) if isinstance(v, list) else v for v in row.values()] for row in rows]
                csv.writer(file).writerows([rows[0], *cells])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return path

    return write


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml", "a.csv"])
def test_each_turn_is_a_case_that_knows_the_questions_before_it(file_of, name):
    first, second, third = load_eval_set(file_of(REFUND, name=name)).cases

    assert [(c.id, c.conversation, c.turn) for c in (first, second, third)] == [
        ("refund-turn-1", "refund", 1),
        ("return", "refund", 2),
        ("refund-turn-3", "refund", 3),
    ]
    assert third.history == (Turn("user", first.question), Turn("user", second.question))
    assert (first.tags, second.tags, third.tags) == (("billing",), ("policy",), ("billing",))
    assert [call.name for call in first.expected_tools] == ["get_order"]


def test_conversations_that_open_alike_stay_apart_and_keep_their_ids_when_a_reference_changes(file_of):
    rows = [{"turns": ["Hi", "Refunds?"]}, {"turns": ["Hi", "Delivery?"]}, {"question": "Hi"}]
    before = [case.id for case in load_eval_set(file_of(*rows)).cases]
    rows[0]["reference"] = "30 days"
    after = load_eval_set(file_of(*rows)).cases

    assert len(set(before)) == 5
    assert [case.id for case in after] == before
    assert [case.reference_answer for case in after[:2]] == [None, "30 days"]


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_written_conversations_read_back_the_same(file_of, tmp_path, name):
    opening = [{"role": "system", "content": "Be brief."}]
    cases = load_eval_set(file_of({"question": "Why?"}, REFUND | {"history": opening}, {"turns": ["a", "b"]})).cases
    write_cases(tmp_path / name, cases)
    assert load_eval_set(tmp_path / name).cases == cases

    write_cases(tmp_path / name, [cases[3]])
    assert load_eval_set(tmp_path / name).cases[-1] == cases[3]


@pytest.mark.parametrize("name", ["a.json", "a.csv"])
def test_deepeval_conversations_are_cases_to_ask_or_answers_to_score(file_of, name):
    path = file_of(DEEPEVAL, name=name)
    assert [(c.id, c.reference_answer) for c in load_eval_set(path).cases] == [
        ("refund-turn-1", "It has shipped."),
        ("refund-turn-2", "Yes."),
    ]
    first, second = (record.answer for record in load_answers(path).records)
    assert (first.contexts, first.tool_calls) == (
        ("Orders ship in a day.",),
        (ToolCall("get_order", '{"id": "7"}', "shipped"),),
    )
    assert (second.text, second.earlier_answers) == ("Yes.", ("It has shipped.",))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_ragas_conversations_expect_each_tool_at_the_turn_that_called_it(file_of, name):
    path = file_of(RAGAS, name=name)
    first, second = load_eval_set(path, {"turns": "user_input"}).cases
    assert (first.reference_answer, first.expected_tools) == ("It has shipped.", (GET_ORDER,))
    assert (second.reference_answer, second.expected_tools) == ("Within 30 days.", (ToolCall("policy"),))

    scored = load_answers(path).records
    assert [record.answer.text for record in scored] == ["It has shipped.", "Yes."]
    assert scored[0].answer.tool_calls[0].result == "shipped"

    last_only = load_eval_set(path)
    assert [case.expected_tools for case in last_only.cases] == [()]
    [replayed] = last_only.cases
    assert (replayed.question, replayed.reference_answer) == ("Can I send it back?", "Within 30 days.")
    assert (replayed.history[0].content, replayed.history[-1].content) == ("Where is order 7?", "It has shipped.")
    assert "--column turns=user_input" in " ".join(last_only.notes)


def test_a_column_of_that_name_beside_a_question_is_left_alone(file_of):
    dataset = load_eval_set(file_of({"question": "Why?", "turns": 3}))
    assert (dataset.cases[0].turn, dataset.ignored) == (None, ("turns",))


@pytest.mark.parametrize(
    ("cell", "names"), [("search, get_order", ["search", "get_order"]), ("['search']", ["search"]), ("none", [])]
)
def test_expected_tools_may_be_typed_as_names(file_of, cell, names):
    (case,) = load_eval_set(file_of({"question": "Why?", "expected_tools": cell}, name="a.csv")).cases
    assert [call.name for call in case.expected_tools] == names


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"scenario": "A refund", "turns": None}, "line 2: 'turns' is empty"),
        ({"turns": "Hi"}, "must be a list of cases"),
        ({"turns": ["Hi", {"reference": "x"}]}, "line 2, turn 2: the question is missing"),
        ({"turns": ["Hi"] * 101}, "more than 100 turns"),
        ({"turns": [{"turns": ["Hi"]}]}, "turns of its own"),
        ({"turns": ["Hi", {"question": "And?", "history": ["x"]}]}, "turn 2: a later turn cannot have a history"),
        ({"turns": [{"role": "assistant", "content": "Hi"}]}, "no message from the user"),
        ({"question": "Hi", "expected_tools": [{"arguments": {}}]}, "a tool without a name"),
        ({"question": "Hi", "expected_tools": "get_order(7)"}, "not a list of tools"),
    ],
)
def test_a_fault_is_named_with_its_row_and_turn(file_of, row, message):
    with pytest.raises(InputError, match=message):
        load_eval_set(file_of({"question": "Why?"}, row))


@pytest.mark.parametrize("turns", [["Hi", ""], [""]])
def test_an_empty_turn_in_a_table_is_no_footnote(file_of, turns):
    with pytest.raises(InputError, match=f"row 3, turn {len(turns)}: the question is missing"):
        load_eval_set(file_of({"turns": ["Why?"]}, {"turns": turns}, name="a.csv"))
