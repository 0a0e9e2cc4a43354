"""Other tools' column names, mappings, and what names a case."""

import json

import pytest
from pydantic import TypeAdapter, ValidationError

from monitor.datasets.load import load_answers, load_eval_set
from monitor.datasets.settings import Columns
from monitor.domain.answers import Answer
from monitor.domain.cases import Turn
from monitor.domain.errors import InputError

Q, TRUTH, SAID = "How long?", "30 days", "A month"


@pytest.mark.parametrize(
    "row",
    [
        {"query_text": Q, "ground_truth_answer": TRUTH, "generated_answer": SAID, "context": "a|b"},
        {"question": Q, "ground_truths": [TRUTH], "answer": SAID, "contexts": ["a|b"]},
        {
            "user_input": Q,
            "reference": TRUTH,
            "response": SAID,
            "retrieved_contexts": ["a|b"],
            "reference_contexts": ["x"],
        },
        {"input": Q, "expectedOutput": TRUTH, "actualOutput": SAID, "retrievalContext": ["a|b"], "context": ["x"]},
        {"query": Q, "ground_truth": TRUTH, "response": SAID, "context": "a|b"},
        {"inputs.query": Q, "inputs.ground_truth": TRUTH, "outputs.response": SAID, "outputs.context": "a|b"},
        {"query": Q, "reference_answer": TRUTH, "response": SAID, "contexts": [{"page_content": "a|b"}]},
    ],
)
def test_other_tools_recorded_answers_need_no_mapping(saved, row):
    (record,) = load_answers(saved("a.jsonl", [row])).records
    assert (record.case.question, record.case.references) == (Q, (TRUTH,))
    assert record.answer == Answer(text=SAID, contexts=("a|b",))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("langsmith.jsonl", [{"inputs": {"ask": Q}, "outputs": {"gold": TRUTH}, "metadata": {"split": "a"}}]),
        ("langsmith.csv", f"input_question,output_answer\n{Q},{TRUTH}"),
        ("langsmith.tsv", f'inputs\toutputs\n{{"question": "{Q}"}}\t{{"answer": "{TRUTH}"}}'),
        ("langfuse.jsonl", [{"input": {"text": Q}, "expectedOutput": TRUTH}, {"input": "Old?", "status": "ARCHIVED"}]),
        ("llama.json", json.dumps({"examples": [{"query": Q, "query_by": {"type": "ai"}, "reference_answer": TRUTH}]})),
        ("haystack.json", json.dumps({"questions": [Q], "ground_truth_answers": [TRUTH]})),
        ("promptfoo.csv", f"query,__expected1,__expected2\n{Q},similar(0.8): {TRUTH},llm-rubric: is polite"),
        ("bare-promptfoo.csv", f"query,__expected\n{Q},{TRUTH}"),
        (
            "promptfoo.yaml",
            f"prompts: [x]\ntests:\n- vars:\n    ask: {Q}\n  assert: [{{type: icontains, value: {TRUTH}}}]",
        ),
        ("choices.csv", f"question,A,B,correct answer\n{Q},1,2,{TRUTH}"),
    ],
)
def test_other_tools_eval_sets_need_no_mapping(saved, name, content):
    (record,) = load_eval_set(saved(name, content)).records
    assert (record.case.question, record.case.references, record.answer) == (Q, (TRUTH,), None)


def test_promptfoo_forbids_become_failure_indicators(saved):
    (case,) = load_eval_set(saved("a.csv", f"query,__expected1,__expected2\n{Q},not-contains: sorry,is-refusal")).cases
    assert (case.failure_indicators, case.should_decline, case.references) == (("sorry",), True, ())


def test_a_promptfoo_row_with_an_assertion_and_no_question_is_no_footnote(saved):
    rows = f"id,query,__expected\n1,{Q},{TRUTH}\n2,,"
    assert len(load_eval_set(saved("a.csv", rows)).cases) == 1
    with pytest.raises(InputError, match="row 3: the question is missing"):
        load_eval_set(saved("a.csv", rows + "contains: 60 days"))


def test_a_llamaindex_retrieval_set_gives_relevant_documents(saved):
    document = {"queries": {"1": Q}, "corpus": {"d": "text"}, "relevant_docs": {"1": ["d"]}}
    (case,) = load_eval_set(saved("a.json", json.dumps(document))).cases
    assert (case.id, case.question, case.relevant_document_ids) == ("1", Q, ("d",))


def test_azure_documents_are_ranked_by_score_and_irrelevant_ones_dropped(saved):
    truth = [{"document_id": 1, "query_relevance_label": 3}, {"document_id": 2, "query_relevance_label": 0}]
    found = [{"document_id": 2, "relevance_score": 9}, {"document_id": 1, "relevance_score": 10}]
    row = {"query": Q, "response": SAID, "retrieval_ground_truth": truth, "retrieved_documents": found}
    (record,) = load_answers(saved("a.jsonl", [row])).records
    assert record.case.relevant_document_ids == ("1",)
    assert record.answer == Answer(text=SAID, document_ids=("1", "2"))


@pytest.mark.parametrize(
    ("column", "cell", "passages"),
    [
        ("retrieval_context", "a|deepeval_source=s,deepeval_context=b", ("a", "b")),
        ("retrieval_context", "| a | b |", ("| a | b |",)),
        ("contexts", "[1] a; b, c [2]", ("[1] a; b, c [2]",)),
        ("contexts", '[{"fee": 5}]', ('[{"fee": 5}]',)),
        ("contexts", "['a', 'b']", ("a", "b")),
        ("contexts", "[]", ()),
        ("contexts", "", None),
    ],
)
def test_one_string_is_one_passage_unless_it_spells_a_list(saved, column, cell, passages):
    (record,) = load_answers(saved("a.tsv", f"input\tactual_output\t{column}\n{Q}\t{SAID}\t{cell}")).records
    assert record.answer.contexts == passages


def test_a_conversation_is_its_last_question_and_a_history(saved):
    messages = [{"type": kind, "content": str(n)} for n, kind in enumerate(["human", "ai", "human", "ai"])]
    (case,) = load_eval_set(saved("a.jsonl", [{"user_input": messages}])).cases
    assert (case.question, case.history) == ("2", (Turn("user", "0"), Turn("assistant", "1")))


def test_a_lone_answer_is_the_reference_of_an_eval_set_but_score_must_be_told(saved):
    path = saved("a.csv", f"question,answer\n{Q},{SAID}")
    assert load_eval_set(path).cases[0].reference_answer == SAID
    with pytest.raises(InputError, match=r"cannot tell.*generated_answer=answer"):
        load_answers(path)
    assert load_answers(path, {"generated_answer": "answer"}).records[0].answer.text == SAID
    assert load_answers(path, {"reference_answer": "answer"}).records[0].answer is None


def test_a_row_without_its_reference_does_not_turn_the_output_into_one(saved):
    rows = [{"question": "a", "answer": SAID}, {"question": "b", "answer": SAID, "ground_truth": TRUTH}]
    assert [case.reference_answer for case in load_eval_set(saved("a.jsonl", rows)).cases] == [None, TRUTH]


def test_only_a_present_empty_answer_is_empty(saved):
    rows = [{"question": Q}, {"question": Q, "response": None}, {"question": Q, "response": ""}]
    assert [record.answer for record in load_answers(saved("a.jsonl", rows)).records] == [None, None, Answer(text="")]
    assert load_answers(saved("a.csv", "question,response\na,\nb,c")).records[0].answer == Answer(text="")
    assert load_answers(saved("a.csv", "question,response\na,\nb,")).records[0].answer is None


def test_labels_come_from_an_object_or_from_columns(saved):
    row = {"question": Q, "response": SAID, "labels": {"correctness": 0.5, "sas": None}, "label_faithfulness": True}
    assert load_answers(saved("a.jsonl", [row])).records[0].labels == {"correctness": 0.5, "faithfulness": 1}
    with pytest.raises(InputError, match="not from 0 to 1"):
        load_answers(saved("a.jsonl", [row | {"labels": {"correctness": 4}}]))


def test_a_mapping_reaches_columns_and_paths(saved):
    row = {"Die Frage": Q, "run": {"says": [SAID], "docs": [{"body": "a"}, {"body": "b"}]}, "tags": "x", "extra": 1}
    columns = {"question": "die frage", "generated_answer": "run.says.0", "contexts": "run.docs[].body", "tags": None}
    dataset = load_answers(saved("a.jsonl", [row]), columns)
    assert dataset.records[0].answer == Answer(text=SAID, contexts=("a", "b"))
    assert dataset.ignored == ("tags", "extra")
    for wrong in "nowhere", "run.nowhere":
        with pytest.raises(InputError, match=f"contexts is mapped to '{wrong}', which no row has"):
            load_answers(saved("a.jsonl", [row]), columns | {"contexts": wrong})


@pytest.mark.parametrize("columns", [{"questoin": "q"}, {"question": " "}])
def test_a_mistyped_mapping_is_refused(columns):
    with pytest.raises(ValidationError):
        TypeAdapter(Columns).validate_python(columns)


def test_reordering_or_repeating_rows_changes_no_case(saved):
    rows = [
        {"question": "a", "reference": "1"},
        {"question": "a", "reference": "2"},
        {"question": "a", "history": ["b"]},
    ]
    cases = load_eval_set(saved("a.jsonl", rows)).cases
    assert len({case.id for case in cases}) == 3
    assert load_eval_set(saved("a.jsonl", rows[::-1] + rows)).cases == cases[::-1]


def test_generated_ids_are_those_that_stored_histories_are_keyed_by(saved):
    rows = {
        "q-61e48d5972ef": {"question": "Où  est José?"},
        "q-a13306c29161": {"question": "And then?", "history": [{"role": "user", "content": "Hi"}]},
        "q-15acd0ddee96-f8933bdd": {"question": "a", "reference": "1"},
        "q-15acd0ddee96-b79050e7": {"question": "a", "reference": "2"},
        "q-de4b4753d91a-3443947d": {"question": "b", "tags": ["x"], "created_at": "2024-03-25"},
        "q-de4b4753d91a-ea79cd9b": {"question": "b", "tags": ["y"]},
    }
    assert [case.id for case in load_eval_set(saved("a.jsonl", list(rows.values()))).cases] == list(rows)


def test_editing_a_reference_keeps_the_name_of_the_case(saved):
    (before,) = load_eval_set(saved("a.csv", "question,answer\nWhy so?,a")).cases
    (after,) = load_eval_set(saved("a.csv", "question,answer\nWhy\u00a0 so? ,b")).cases
    assert before.id == after.id


def test_recorded_answers_may_repeat_a_question(saved):
    records = load_answers(saved("a.csv", "question,response\na,1\na,2\na,2")).records
    assert [record.answer.text for record in records] == ["1", "2", "2"]
    assert len({record.case.id for record in records}) == 1


def test_a_slice_has_one_spelling(saved):
    cases = load_eval_set(saved("a.csv", "question,tags,query type\na,fees,Edge Case\nb,Fees.,C++\nc,fees,C#")).cases
    assert [(case.tags, case.query_type) for case in cases] == [
        (("fees",), kind) for kind in ("edge_case", "C++", "C#")
    ]


def test_only_a_labelled_answer_may_have_an_empty_question(saved):
    row = {"question": "", "response": SAID, "labels": {"faithfulness": 1}}
    assert load_answers(saved("a.jsonl", [row])).records[0].labels == {"faithfulness": 1}
    for load, refused in (load_eval_set, row), (load_answers, row | {"labels": None}):
        with pytest.raises(InputError, match="the question is missing"):
            load(saved("a.jsonl", [refused]))
