"""Files in other tools' and other teams' layouts."""

import csv
import io
import json
from datetime import UTC, datetime

import openpyxl
import pytest

from monitor.datasets.dates import read_time
from monitor.datasets.load import load_answers, load_eval_set
from monitor.datasets.masking import masked
from monitor.datasets.rows import BadRow, Unreadable
from monitor.datasets.traffic import QueryReader
from monitor.domain.cases import Turn
from monitor.domain.errors import InputError

Q, A = "Wie groß ist der Korb?", "Zwölf Liter"
USER, SYSTEM = {"role": "user", "content": Q}, {"role": "system", "content": "Be brief."}
REPLY = {"role": "assistant", "content": A}
CALL = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "search"}}]}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "12"}


def langchain(kind, content):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", kind], "kwargs": {"content": content}}


def table(*rows):
    text = io.StringIO()
    csv.writer(text).writerows([rows[0].keys(), *(row.values() for row in rows)])
    return text.getvalue()


def logged(path, **columns):
    return list(QueryReader(columns, now=datetime(2027, 6, 1, tzinfo=UTC)).read_file(path))


ASKED = [
    Q,
    {"question": Q, "top_k": 3},
    {"args": [Q], "kwargs": {}},
    {"args": ["user-7", Q], "kwargs": {"top_k": 3}},
    {"args": [], "kwargs": {"query": Q}},
    {"args": [{"question": Q}], "kwargs": {}},
    USER,
    [SYSTEM, USER],
    {"model": "m", "messages": [SYSTEM, USER]},
    {"messages": [[langchain("HumanMessage", Q)]]},
    {"messages": [{"type": "human", "data": {"content": Q}}]},
    {"messages": [["user", Q]]},
    [{"role": "user", "content": [{"type": "text", "text": Q}, {"type": "image_url", "image_url": {}}]}],
    [{"role": "user", "parts": [{"type": "text", "content": Q}]}],
    {"model": "m", "contents": [{"role": "user", "parts": [{"text": Q}]}]},
]
ANSWERED = [
    A,
    {"answer": A, "latency": 2},
    {"result": A},
    REPLY,
    [REPLY],
    langchain("AIMessage", A),
    {"output": langchain("AIMessage", A)},
    {"messages": [USER, CALL, RESULT, REPLY]},
    {"id": "c", "choices": [{"index": 0, "message": REPLY}]},
    {"generations": [[{"text": A, "type": "ChatGeneration", "message": langchain("AIMessage", A)}]], "run": None},
    {"role": "assistant", "type": "message", "content": [{"type": "thinking"}, {"type": "text", "text": A}]},
    {"output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"type": "output_text", "text": A}]}]},
    {"candidates": [{"content": {"role": "model", "parts": [{"text": A}]}}]},
]


@pytest.mark.parametrize(
    "names", [("input", "output"), ("inputs", "outputs"), ("attributes.input.value", "attributes.output.value")]
)
@pytest.mark.parametrize("saved_as", ["objects", "JSON in JSON", "JSON in CSV"])
def test_a_wrapped_question_and_answer_give_their_text(saved, names, saved_as):
    pairs = [(asked, ANSWERED[0]) for asked in ASKED] + [(ASKED[0], answered) for answered in ANSWERED]
    spell = (lambda value: value) if saved_as == "objects" else json.dumps
    rows = [dict(zip(names, map(spell, pair), strict=True)) for pair in pairs]
    path = saved("log.csv", table(*rows)) if "CSV" in saved_as else saved("log.jsonl", rows)
    read = [each if isinstance(each, BadRow) else (each.case.question, each.answer.text) for each in logged(path)]
    assert read == [(Q, A)] * len(pairs)


def test_a_wrapper_that_could_hold_either_of_two_texts_is_named(saved):
    pairs = [({"args": ["Be brief, please.", Q], "kwargs": {}}, A), ({"query": Q}, {"a1": A, "a2": A})]
    rows = ({"input": json.dumps(asked), "output": json.dumps(answered)} for asked, answered in pairs)
    several, unknown = logged(saved("log.csv", table(*rows)))
    assert "'input.args' holds a list" in several.cause
    assert "'output' holds an object" in unknown.cause


def test_a_langfuse_dataset_is_decoded_but_quotes_and_json_that_people_typed_stay(saved):
    [case] = load_eval_set(saved("a.csv", table({"input": json.dumps(Q), "expectedOutput": json.dumps(A)}))).cases
    assert (case.question, case.reference_answer) == (Q, A)
    typed = {"query": '"Gold"', "truth": '{"answer": "9"}', "response": '{"answer": "9"}'}
    [record] = load_answers(saved("b.csv", table(typed))).records
    assert [record.case.question, record.case.reference_answer, record.answer.text] == list(typed.values())


def test_the_steps_of_a_request_are_not_requests(saved):
    spans = [("b", "a", "RETRIEVER"), ("a", "", "CHAIN"), ("d", "elsewhere", "LLM")]
    rows = ({"context.span_id": a, "parent_id": b, "span_kind": c, "attributes.input.value": c} for a, b, c in spans)
    assert [each.case.question for each in logged(saved("spans.csv", table(*rows)))] == ["CHAIN", "LLM"]


def test_a_turn_that_only_calls_a_tool_is_left_out_with_its_result(saved):
    [case] = load_eval_set(saved("a.jsonl", [{"question": "And?", "history": [USER, CALL, RESULT, REPLY]}])).cases
    assert case.history == (Turn("user", Q), Turn("assistant", A))


@pytest.mark.parametrize(
    "written",
    [
        "25/12/2026 21:30:00",
        "12/25/2026 9:30 PM",
        "12/25/26, 9:30\u202fpm",
        "2026/12/25 13:30:00 -0800",
        "2026-12-25 21:30:00 UTC",
        "2026-12-25 13:30 PST",
        "25.12.2026 21.30 Uhr",
        "25/Dec/2026:22:30:00 +0100",
        "Fri, 25 Dec 2026 21:30:00 GMT",
        "Fri Dec 25 2026 22:30:00 GMT+0100 (Central European Standard Time)",
        "December 25, 2026 at 9:30 PM",
        "Dec 25, 2026 @ 21:30:00.000",
        "2026年12月25日 21:30",
        "46381.8958333333",
    ],
)
def test_a_time_keeps_its_hour_and_offset(written):
    assert read_time(written) == datetime(2026, 12, 25, 21, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "written", ["25/12/2026 09:30 IST", "25/12/2026 25:61", "25/12/2026 teatime", "01/02/2026 9:30"]
)
def test_a_time_in_doubt_is_refused(written):
    with pytest.raises(Unreadable, match="Write it like"):
        read_time(written)


def test_a_later_row_of_a_log_settles_which_comes_first_of_day_and_month(saved):
    first, _ = logged(saved("log.csv", "time,question\n01/02/2027 09:30,a\n13/02/2027 10:00,b"))
    assert first.at == datetime(2027, 2, 1, 9, 30, tzinfo=UTC)


def test_spaces_after_a_closing_quote_spoil_no_row(saved):
    cases = load_eval_set(saved("a.csv", 'question,truth\n"a, b" ,"c\nd"\t\n"say ""x"" , y",e\n"f","g,h" ')).cases
    assert [(case.question, *case.references) for case in cases] == [
        ("a, b", "c\nd"),
        ('say "x" , y', "e"),
        ("f", "g,h"),
    ]


def test_azures_results_are_graded_on_the_runs_answer_and_not_the_data_sets(saved):
    row = {"inputs.query": Q, "inputs.ground_truth": A, "inputs.response": A, "inputs.context": "old"}
    row |= {"outputs.response": "No idea", "outputs.context": [[{"id": "a", "content": "new"}]]}
    [record] = load_answers(saved("results.json", json.dumps({"rows": [row], "metrics": {}}))).records
    assert (record.answer.text, record.answer.contexts, record.answer.document_ids) == ("No idea", ("new",), ("a",))


@pytest.mark.parametrize("ids", ["[7 8]", "[7. 8.]", "[ 7  8]", "7.0|8.0", "[np.int64(7), np.int64(8)]", "[[7, 8]]"])
def test_numbers_as_numpy_and_pandas_save_them_are_the_same_ids(saved, ids):
    [case] = load_eval_set(saved("a.csv", table({"question": Q, "doc_ids": ids}))).cases
    assert case.relevant_document_ids == ("7", "8")


def test_the_numbers_of_sections_are_not_rounded(saved):
    assert load_eval_set(saved("a.csv", "question,doc_ids\na,7.0\nb,7.1")).cases[0].relevant_document_ids == ("7.0",)


def test_promptfoos_defaults_variables_and_quoted_items_apply(saved):
    text = (
        "defaultTest:\n  vars: {gold: none}\n"
        "  assert: [{type: similar, value: '{{ gold }}'}, {type: not-icontains, value: lorem}]\n"
        "tests:\n- vars: {query: a, gold: b}\n- vars: {query: c}\n"
        "- {vars: {query: d}, options: {disableDefaultAsserts: true}}"
    )
    read = [(case.references, case.failure_indicators) for case in load_eval_set(saved("a.yaml", text)).cases]
    assert read == [(("b",), ("lorem",)), (("none",), ("lorem",)), ((), ())]
    [case] = load_eval_set(saved("a.csv", table({"query": Q, "__expected": 'contains-any:"1,000",many'}))).cases
    assert case.references == ("1,000", "many")


def test_bedrocks_and_beirs_rows_are_one_case_each(saved):
    turn = {"prompt": {"content": [{"text": Q}]}, "referenceResponses": [{"content": [{"text": A}]}]}
    path = saved("bedrock.jsonl", [{"conversationTurns": [turn]}])
    mapping = {
        "question": "conversationTurns[].prompt.content[].text",
        "reference_answer": "conversationTurns[].referenceResponses[].content[].text",
    }
    [case] = load_eval_set(path).cases
    assert (case.question, case.references, load_eval_set(path, mapping).cases) == (Q, (A,), (case,))
    [query] = load_eval_set(saved("queries.jsonl", [{"_id": "4", "text": Q, "metadata": {}}])).cases
    assert (query.id, query.question) == ("4", Q)


def test_a_header_in_another_language_is_read_or_else_listed_as_it_is(saved):
    rows = 'Onde?;Aqui\nQuais?;"""Um"", ""Dois"", ""Três"" e ""Quatro""."\n'
    assert load_eval_set(saved("a.csv", f"Pergunta;Referência\n{rows}")).cases[0].references == ("Aqui",)
    with pytest.raises(InputError, match=r"\(found 'kysymys', 'vastaus'\)"):
        load_eval_set(saved("a.csv", f"kysymys;vastaus\n{rows}"))


def test_a_teams_own_headers_get_their_mapping_offered(saved):
    row = {"Ref": 1, "Question": Q, "Previous conversation": "User: Hallo", "Source doc(s)": "a.md", "Topic": "Korb"}
    path = saved("a.csv", table(row | {"Owner": "Kim", "Model answer": A}))
    suggested = load_eval_set(path).suggested
    assert suggested == {
        "id": "Ref",
        "history": "Previous conversation",
        "relevant_document_ids": "Source doc(s)",
        "query_type": "Topic",
        "reference_answer": "Model answer",
    }
    assert load_eval_set(path, suggested).ignored == ("Owner",)
    assert not load_eval_set(path, dict.fromkeys(suggested)).suggested


def test_row_numbers_are_not_offered_as_ids_since_a_new_row_would_change_them(saved):
    assert not load_eval_set(saved("a.csv", table({"#": 1, "Question": Q}))).suggested


def test_headings_footnotes_and_rows_with_only_a_number_are_left_out_with_a_note(saved):
    rows = "#,Category,Question,Expected answer,Comments\n,Billing,,,\n1,,Why?,So.,\n2,,,,\n,,,,Updated in May\n"
    read = load_eval_set(saved("a.csv", rows))
    assert [case.question for case in read.cases] == ["Why?"]
    assert [note.rpartition(": ")[2] for note in read.notes] == ["row 2.", "row 4.", "row 5."]
    with pytest.raises(InputError, match="row 6: the question is missing"):
        load_eval_set(saved("b.csv", f"{rows}3,,,An answer alone.,\n"))


@pytest.mark.parametrize(
    ("name", "mapping"),
    [("Answerable?", {}), ("Answerable?", {"should_decline": "Answerable?"}), ("Covered", {"answerable": "Covered"})],
)
def test_answerable_is_the_opposite_of_should_decline(saved, name, mapping):
    cases = load_eval_set(saved("a.csv", f"question,{name}\na,Yes\nb,No\nc,"), mapping).cases
    assert [case.should_decline for case in cases] == [False, True, False]


@pytest.mark.parametrize(
    "text", ["doc-1234567890", "see KB_4155552671.", "INV4155552671", "at 550e8400-e29b-41d4-a716-446655440000"]
)
def test_masking_leaves_identifiers_whole(text):
    assert masked(text) == text


@pytest.mark.parametrize("text", ["tel-4155552671", "me-4155552671", "Kim-415 555 2671", "ref-4111111111111111"])
def test_a_dash_does_not_hide_a_persons_number(text):
    assert not any(map(str.isdigit, masked(text)))


def test_a_log_is_told_of_json_that_is_kept_as_typed_and_of_useful_columns(saved):
    reader = QueryReader({}, now=datetime(2027, 6, 1, tzinfo=UTC))
    [query] = reader.read_file(saved("log.csv", table({"query": Q, "response": '{"a1": 1}', "Customer plan": "Pro"})))
    kept, offer = reader.notes
    assert query.answer.text == '{"a1": 1}'
    assert "'response' are JSON" in kept
    assert "--column 'user_group=Customer plan'" in offer


def as_people_save_it(saved, header, rows):
    """The same table from Excel in three locales, from a database client, and as a workbook."""
    for name, separator, encoding in ("a.csv", ",", "utf-8-sig"), ("b.csv", ";", "utf-8"), ("c.txt", "\t", "utf-8"):
        text = io.StringIO()
        padded = [[f"{cell} " for cell in row] + [""] for row in rows]
        csv.writer(text, delimiter=separator).writerows([["Export"], [], [*map(str.title, header), ""], *padded, []])
        yield saved(name, text.getvalue().encode(encoding))
    lines = (json.dumps(dict(zip(header, row, strict=True)), default=str) for row in rows)
    yield saved("d.jsonl", "\ufeff" + "\r\n\r\n".join(lines))
    book = openpyxl.Workbook()
    for row in header, *rows:
        book.active.append(row)
    book.save(path := saved("e.xlsx", b""))
    yield path


def test_an_eval_set_answers_and_a_log_read_the_same_however_they_were_saved(saved):
    at = datetime(2026, 12, 3, 21, 5)  # noqa: DTZ001
    header, rows = ["question", "reference", "response", "timestamp"], [[Q, A, '12, "ca."', at], ["a;b", 7, "c\nd", at]]
    said = [(Q, '12, "ca."'), ("a;b", "c\nd")]
    for path in as_people_save_it(saved, header, rows):
        assert [(case.question, *case.references) for case in load_eval_set(path).cases] == [(Q, A), ("a;b", "7")]
        assert [(each.case.question, each.answer.text) for each in load_answers(path).records] == said
        assert [(each.case.question, each.answer.text) for each in logged(path)] == said
        assert {each.at for each in logged(path)} == {at.replace(tzinfo=UTC)}
