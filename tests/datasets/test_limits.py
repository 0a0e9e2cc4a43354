"""Limits, streaming, and input of any shape."""

import io
import json
import os
import tracemalloc
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from monitor.datasets.files import read_rows
from monitor.datasets.json_files import as_row
from monitor.datasets.load import load_answers, load_eval_set
from monitor.datasets.records import RecordReader
from monitor.datasets.rows import MAX_COLUMNS, MAX_DEPTH, MAX_FILE_BYTES, MAX_RECORDS, MAX_ROW_CHARACTERS, BadRow
from monitor.datasets.settings import FIELDS
from monitor.datasets.write import case_document
from monitor.domain.answers import Record
from monitor.domain.errors import InputError


def nested(depth):
    return '{"question": "a", "x": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.yaml"])
def test_nesting_is_limited(saved, name):
    assert len(load_eval_set(saved(name, nested(MAX_DEPTH))).cases) == 1
    for depth in MAX_DEPTH + 1, 100_000:
        with pytest.raises(InputError, match="nested more than 32 levels"):
            load_eval_set(saved(name, nested(depth)))


def test_yaml_aliases_cannot_multiply_without_bound(saved):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    with pytest.raises(InputError, match="aliases expand"):
        load_eval_set(saved("a.yaml", "\n".join(["question: a", "l0: &l0 []", *levels])))


def test_an_oversized_file_is_refused_unread(saved):
    os.truncate(path := saved("large.json", ""), MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="larger than 500 MB"):
        load_eval_set(path)


def test_too_many_rows_or_columns_are_refused(saved):
    with pytest.raises(InputError, match="more than 1,000,000 rows"):
        load_eval_set(saved("a.csv", "question\n" + "a\n" * (MAX_RECORDS + 1)))
    with pytest.raises(InputError, match="more than 2,000 columns"):
        load_eval_set(saved("a.csv", "question" + ",x" * MAX_COLUMNS + "\na"))


def workbook_bytes(**cells):
    book, file = Workbook(), io.BytesIO()
    for place, value in {"A1": "question", "A2": "Why?", **cells}.items():
        book.active[place] = value
    book.save(file)
    return file.getvalue()


def test_a_workbook_that_unpacks_too_far_is_refused(saved):
    path = saved("a.xlsx", workbook_bytes())
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("x", "w") as part:
        for _ in range(100):
            part.write(bytes(MAX_FILE_BYTES // 100))
    with pytest.raises(InputError, match="unpacks to more than 500 MB"):
        load_eval_set(path)


def test_shared_text_counts_for_every_cell_that_uses_it(tmp_path):
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 600))
    with zipfile.ZipFile(io.BytesIO(workbook_bytes())) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    parts["xl/sharedStrings.xml"] = f"<sst><si><t>{'a' * 1_000_000}</t></si></sst>"
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet><sheetData>{rows}</sheetData></worksheet>"
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    with pytest.raises(InputError, match="unpacks to more than 500 MB"):
        load_eval_set(tmp_path / "a.xlsx")


def test_a_stray_cell_far_from_the_table_is_refused(saved):
    with pytest.raises(InputError, match="span more than 20,000,000 cells"):
        load_eval_set(saved("a.xlsx", workbook_bytes(XFD1048576="x")))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.jsonl", ['{"question": "a"}', "{", '{"answer": "x"}', "LONG", '{"question": "b"}']),
        ("a.csv", ["question,answer", "a,x", '"open,x', ",x", "LONG", "b,x"]),
    ],
)
def test_a_bad_record_does_not_lose_the_rest(saved, name, lines):
    path = saved(name, "\n".join(lines).replace("LONG", "x" * (MAX_ROW_CHARACTERS + 1)))
    first, *bad, last = map(RecordReader("traffic").read, read_rows(path))
    assert (first.case.question, last.case.question) == ("a", "b")
    assert [type(row) for row in bad] == [BadRow] * 3
    assert "longer than 10,000,000" in bad[-1].cause


def test_a_file_of_stray_quotes_is_given_up_on(saved):
    with pytest.raises(InputError, match="in more than 100 rows a quotation mark"):
        load_eval_set(saved("a.csv", "question,answer\n" + 'a","b\n' * 500))


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [("a.jsonl", "", '{"question": "%s", "answer": "a"}'), ("a.csv", "question,answer", "%s,a")],
)
def test_a_log_is_streamed(saved, name, header, line):
    path = saved(name, "\n".join([header, *(line % f"{n} {'x' * 1000}" for n in range(4000))]))
    tracemalloc.start()
    answered = sum(record.answer is not None for record in map(RecordReader("traffic").read, read_rows(path)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert answered == 4000
    assert peak < path.stat().st_size / 4


def storable(record):
    texts = json.dumps([case_document(record.case), record.labels], ensure_ascii=False)
    if answer := record.answer:
        texts += json.dumps([answer.text, answer.contexts, answer.document_ids], ensure_ascii=False)
    return "\\u0000" not in texts.replace("\\\\", "") and bool(texts.encode())


def test_text_that_no_database_takes_is_cleaned(saved):
    (record,) = load_answers(saved("a.jsonl", [{"question": "a\0b", "response": "cut \ud83d"}])).records
    assert (record.case.question, record.answer.text) == ("ab", "cut \N{REPLACEMENT CHARACTER}")


WORDS = [*FIELDS, "answer", "inputs", "outputs", "vars", "assert", "type", "value", "role", "content", "document_id"]
WORDS += ["relevance_score", "label_x", "queries", "relevant_docs", "columns", "data", "cases", "retrieval_context"]
PIECES = [*"\"'[]{}(),;:|\t\n\r \0\\#*&!-`", "- ", ": ", "<<: ", "a", "1", "01/02/24", "Mar", "9" * 30, "\\ud800", "é"]
SOUP = st.lists(st.sampled_from(PIECES * 2 + WORDS), max_size=25).map("".join)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | SOUP | st.just("\ud800")
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=4 * settings().max_examples)
@given(st.dictionaries(st.sampled_from(WORDS), VALUES, max_size=3), st.sampled_from(["eval_set", "traffic"]))
def test_any_json_record_is_read_or_reported(fields, purpose):
    result = RecordReader(purpose).read(as_row("item 1", {"question": "a", "response": "b", **fields}))
    assert storable(result) if isinstance(result, Record) else result.cause.encode()


@settings(max_examples=4 * settings().max_examples)
@given(
    st.sampled_from(
        [
            ("a.csv", "question,FIELD\na,"),
            ("a.tsv", ""),
            ("a.yaml", "- question: a\n  FIELD: "),
            ("a.yaml", ""),
            ("a.json", ""),
            ("a.jsonl", ""),
        ]
    ),
    st.sampled_from(WORDS),
    SOUP | VALUES.map(json.dumps) | VALUES.map(repr),
)
def test_any_text_is_read_or_refused_with_a_message(saved, start, field, rest):
    name, opening = start
    with suppress(InputError):
        assert all(map(storable, load_eval_set(saved(name, opening.replace("FIELD", field) + rest)).records))


@given(st.data())
def test_a_damaged_workbook_is_read_or_refused_with_a_message(saved, data):
    damaged = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook_bytes(B2=0.5))) as source, zipfile.ZipFile(damaged, "w") as archive:
        victim = data.draw(st.sampled_from([name for name in source.namelist() if name.startswith("xl/")]))
        for name in source.namelist():
            content = source.read(name)
            if name == victim:
                at = data.draw(st.integers(0, 700))
                content = content[:at] + data.draw(st.binary(max_size=3)) + content[at + data.draw(st.integers(0, 9)) :]
            archive.writestr(name, content)
    with suppress(InputError):
        assert all(map(storable, load_eval_set(saved("a.xlsx", damaged.getvalue())).records))
