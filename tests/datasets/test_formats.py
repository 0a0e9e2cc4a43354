"""One small set, saved in every form and in the ways people really save it."""

import csv
import io
import json
from datetime import date, datetime

import pytest
import yaml
from openpyxl import Workbook

from monitor.datasets.load import load_eval_set
from monitor.domain.cases import Case, Turn
from monitor.domain.errors import InputError

TABLE = "| Plan | Fee |\n|---|---|\n| Gold | 5 |"
CASES = (
    Case(
        id="007",
        question='What does "Gold" cost, per month?',
        reference_answer=TABLE,
        acceptable_answer_variants=("5, monthly", "five; no more"),
        relevant_document_ids=("fees, 2024.pdf", "012"),
        query_type="factual_lookup",
        tags=("billing", "plans"),
        created_at=date(2024, 3, 25),
    ),
    Case(id="1.10", question="Région de José?", reference_answer="NA", last_verified=date(2024, 1, 2)),
    Case(
        id="no",
        question="And my rival's?",
        should_decline=True,
        history=(Turn("user", "Hi"), Turn("assistant", "Yes?")),
    ),
)
ROWS = [
    {
        "id": "007",
        "question": CASES[0].question,
        "reference_answer": TABLE,
        "acceptable_answer_variants": ["5, monthly", "five; no more"],
        "relevant_document_ids": ["fees, 2024.pdf", "012"],
        "query_type": "factual_lookup",
        "tags": ["billing", "plans"],
        "created_at": "2024-03-25",
    },
    {"id": "1.10", "question": "Région de José?", "reference_answer": "NA", "last_verified": "2024-01-02"},
    {
        "id": "no",
        "question": "And my rival's?",
        "should_decline": True,
        "history": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}],
    },
]
NAMES = list(dict.fromkeys(name for row in ROWS for name in row))
LINES = "\n".join(map(json.dumps, ROWS))


def grid(spell=json.dumps, header=NAMES):
    return [header, *([spell(row[n]) if isinstance(row.get(n), list) else row.get(n) for n in NAMES] for row in ROWS)]


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


FORMS = {
    "plain.jsonl": LINES,
    "windows.JSONL": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "array.jsonl": json.dumps(ROWS, indent=1),
    "lines.json": LINES,
    "plain.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 2, "owners": [{"name": "x"}], "cases": ROWS}),
    "twice-wrapped.json": json.dumps({"dataset": {"name": "x", "examples": ROWS}}),
    "by-id.json": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}),
    "jq.json": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "fenced.json": f"```json\n{json.dumps(ROWS)}\n```\n",
    "lists.json": json.dumps({name: [row.get(name) for row in ROWS] for name in NAMES}),
    "pandas.json": json.dumps({n: {i: row.get(n, float("nan")) for i, row in enumerate(ROWS)} for n in NAMES}),
    "split.json": json.dumps({"columns": NAMES, "data": [[row.get(name) for name in NAMES] for row in ROWS]}),
    "plain.yaml": yaml.safe_dump(ROWS),
    "unquoted.yml": yaml.safe_dump({"cases": ROWS})
    .replace("'007'", "007")
    .replace("'1.10'", "1.10")
    .replace("'no'", "no"),
    "documents.yaml": yaml.safe_dump_all(ROWS),
    "plain.csv": delimited(grid()),
    "python.csv": delimited(grid(repr)),
    "excel.csv": "\ufeffsep=;\r\n" + delimited(grid(), delimiter=";", lineterminator="\r\n"),
    "mac.csv": delimited(grid()).replace("\n", "\r"),
    "decomposed.csv": delimited(grid()).replace("é", "e\u0301"),
    "words.csv": delimited(grid(header=[f" {name.replace('_', ' ').title()} " for name in NAMES])),
    "title.csv": delimited([["Questions"], ["Exported", "today"], [], *grid(), [], [""] * 9]),
    "trailing.csv": delimited([["", *cells, ""] for cells in grid()], quoting=csv.QUOTE_ALL),
    "joined.csv": delimited(grid() + grid()),
    "day-first.csv": delimited(grid()).replace("2024-03-25", "25/03/2024").replace("2024-01-02", "02/01/2024"),
    "month-first.csv": delimited(grid()).replace("2024-03-25", "3/25/24").replace("2024-01-02", "1/2/24"),
    "plain.tsv": delimited(grid(), delimiter="\t"),
}


@pytest.mark.parametrize("name", FORMS)
def test_the_same_set_gives_the_same_cases_in_every_form(saved, name):
    assert load_eval_set(saved(name, FORMS[name])).cases == CASES


def workbook(path, **sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for cells in rows:
            sheet.append(cells)
    book.save(path)
    return book


def test_a_workbook_is_read_past_its_instructions_and_title(tmp_path):
    rows = grid()
    rows[1][NAMES.index("created_at")] = datetime.fromisoformat("2024-03-25T09:30")
    workbook(tmp_path / "set.xlsx", Guide=[["question", "What to ask"]], Cases=[["Our set"], [], *rows])
    dataset = load_eval_set(tmp_path / "set.xlsx")
    assert dataset.cases == CASES
    assert any("'Guide' is ignored" in note for note in dataset.notes)


def test_every_visible_sheet_of_cases_is_read(tmp_path):
    path, header = tmp_path / "set.xlsx", ["question", "answer"]
    book = workbook(path, A=[header, ["a?", "1"]], Old=[header, ["b?", "2"]], C=[header, ["c?", "3"]])
    book["Old"].sheet_state = "hidden"
    book.save(path)
    assert [case.question for case in load_eval_set(path).cases] == ["a?", "c?"]


def test_workbook_numbers_read_as_they_were_typed(tmp_path):
    typed = {"30": (30, "General"), "0.3": (0.1 + 0.2, "General"), "15%": (0.15, "0%"), "007": (7, "000")}
    typed |= {"$25.50": (25.5, '"$"#,##0.00'), "9 €": (9, "0 [$€-407]")}
    path = tmp_path / "set.xlsx"
    book = workbook(path, A=[[], [None, "question", "answer"], *([None, f"{k}?", v] for k, (v, _) in typed.items())])
    for row, (_, code) in enumerate(typed.values(), 3):
        book["A"].cell(row, 3).number_format = code
    book.save(path)
    assert [case.reference_answer for case in load_eval_set(path).cases] == list(typed)


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = workbook(tmp_path / "set.xlsx", A=[["question", "category"], ["a?", "fees"], ["b?"]])
    book["A"].merge_cells("B2:B3")
    book.save(tmp_path / "set.xlsx")
    assert [case.query_type for case in load_eval_set(tmp_path / "set.xlsx").cases] == ["fees", "fees"]


def test_a_formula_error_is_not_a_reference(tmp_path):
    workbook(tmp_path / "set.xlsx", A=[["question", "answer", "sum"], ["a?", "1", "#DIV/0!"], ["b?", "#REF!"]])
    with pytest.raises(InputError, match="xlsx, row 3: 'answer' holds the spreadsheet error #REF!"):
        load_eval_set(tmp_path / "set.xlsx")


@pytest.mark.parametrize(
    ("name", "text", "questions"),
    [
        ("a.csv", "question\nIf late, what then?\n", ["If late, what then?"]),
        ("a.tsv", 'question\tanswer\n"Gold" means what?\tA plan\nb?\tc\n', ['"Gold" means what?', "b?"]),
        ("a.csv", "question,answer\n'-' means what?,minus\n", ["'-' means what?"]),
        ("a.yaml", "questions:\n  - Why?\n  - 007\n", ["Why?", "007"]),
        ("a.yaml", "base: &b {tags: [x]}\ncases:\n  - {<<: *b, question: Why}\n", ["Why"]),
        ("a.json", '{"question": "Why?", "history": [{"role": "user", "content": "Hi"}]}', ["Why?"]),
    ],
)
def test_files_typed_by_hand_are_read(saved, name, text, questions):
    assert [case.question for case in load_eval_set(saved(name, text)).cases] == questions


@pytest.mark.parametrize(
    ("field", "cell", "items"),
    [
        ("tags", "a, b", ("a", "b")),
        ("tags", "[a, b]", ("a", "b")),
        ("tags", "['a' 'b']", ("a", "b")),
        ("tags", "- a\n- b", ("a", "b")),
        ("relevant_document_ids", "[1, 2]", ("1", "2")),
        ("relevant_document_ids", "a.pdf; b, c.pdf", ("a.pdf", "b, c.pdf")),
        ("relevant_document_ids", "a.pdf, b.pdf", ("a.pdf", "b.pdf")),
        ("relevant_document_ids", "Terms, 2024.pdf", ("Terms, 2024.pdf",)),
        ("relevant_document_ids", "e\u0301.pdf", ("e\u0301.pdf",)),
        ("acceptable_answer_variants", "1,000|a thousand", ("1,000", "a thousand")),
        ("acceptable_answer_variants", "Paris, France", ("Paris, France",)),
        ("acceptable_answer_variants", TABLE, (TABLE,)),
        ("history", "User: Hi\nAI: Yes?", CASES[2].history),
        ("history", "[('Hi', 'Yes?')]", CASES[2].history),
        ("history", '[{"type": "human", "content": "Hi"}, {"type": "ai", "content": "Yes?"}]', CASES[2].history),
    ],
)
def test_list_cells_are_read_however_they_are_spelled(saved, field, cell, items):
    (case,) = load_eval_set(saved("a.csv", delimited([["question", field], ["Why?", cell]]))).cases
    assert getattr(case, field) == items


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-03-25T23:30:00-08:00", "2024/3/25", "25.03.2024", "3/25/2024 9:00 AM", "25 Mar 2024", "25-Mar-24"),
        *("March 25th, 2024", "20240325", "45376", "1711324800000", "2024年3月25日"),
    ],
)
def test_dates_are_read_in_their_usual_spellings(saved, spelling):
    (case,) = load_eval_set(saved("a.tsv", f"question\tcreated_at\nWhy?\t{spelling}")).cases
    assert case.created_at == date(2024, 3, 25)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "question,created_at\na,01/02/2024", "row 2: 'created_at' holds '01/02/2024', whose day and month"),
        ("a.csv", "question,created_at\na,25/03/2024\nb,03/25/2024\nc,01/02/2024", "row 4: .* either way round"),
        ("a.csv", "question,created_at\na,32/01/24", "not a whole date"),
        ("a.csv", "question,created_at\na,March 2024", "not a whole date"),
        ("a.csv", "question,should_decline\na,maybe", "row 2: .*'maybe', which is neither true nor false"),
        ("a.csv", "question,answer\n,a\nb,c\n ,d", "row 2, row 4: the question is missing"),
        ("a.csv", 'question,answer\n"a\nb",c\nIf so, why?,d', r"row 3 \(line 4\): it has more cells"),
        ("a.csv", "question,answer,\nIf so, why?,d,", "row 2: it has more cells"),
        ("a.csv", 'question,answer\na,"cut sho', "row 2: a quotation mark is not closed"),
        ("a.csv", "question,tags\na,\"['x', 'y\"", "starts as a list"),
        ("a.csv", "id,question\n1,a\n1,b", r"row 3: it has the same id \('1'\) as row 2, but differs in question"),
        ("a.csv", "question,Question\na,b", "both 'question' and 'Question'"),
        ("a.csv", "question,answer,answer\na,b,c", "could be reference_answer"),
        (
            "a.csv",
            "Anliegen,Art\nWo?,question\nWer?,query",
            r"no column holds the question \(found 'Anliegen', 'Art'\)",
        ),
        ("a.csv", "question,answer\n# later\n", "looks like a comment"),
        ("a.csv", "question\n", "holds no cases"),
        ("a.csv", "question\nJosé".encode("cp1252"), "not UTF-8 text. Save it as UTF-8"),
        ("a.csv", "question\nWhy?".encode("utf-16"), "not UTF-8"),
        ("a.jsonl", '{"question": "a"}\n\n{"question": ', "line 3: it is not valid JSON"),
        ("a.jsonl", '{"question": "a", "question": "b"}', "given twice"),
        ("a.jsonl", '{"question": "a", "reference": {"x": 1}}', "holds an object where text belongs"),
        ("a.json", '[{"question": "a"},]', "remove the comma"),
        ("a.json", '{"train": [{"question": "a"}], "dev": [{"question": "b"}]}', "several lists"),
        ("a.json", '{"question": ["a", "b"], "answer": ["c"]}', "not all the same length"),
        ("a.yaml", "- question: a\n  question: b", "line 1: the key 'question' is given twice"),
        ("a.yaml", "- question: a\n- answer: b", "line 2: the question is missing"),
        ("a.yaml", "- question: a\n\tanswer: b", "line 2 is not valid YAML.*tabs"),
        ("a.xlsx", "question", "not a workbook"),
        ("a.pdf", "question", "must end in .jsonl"),
    ],
)
def test_a_fault_names_the_file_the_row_and_the_cause(saved, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load_eval_set(saved(name, text))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: cannot read it"):
        load_eval_set(tmp_path / "gone.csv")
