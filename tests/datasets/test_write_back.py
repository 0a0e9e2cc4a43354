"""Edits written into the team's own file."""

import csv
import io
import json
import re
import zipfile
from dataclasses import replace
from datetime import UTC, date, datetime

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.xml.constants import SHEET_MAIN_NS

from monitor.datasets import values
from monitor.datasets.load import load_eval_set
from monitor.datasets.records import case_id
from monitor.datasets.write_back import with_edits_written
from monitor.domain.cases import Case
from monitor.domain.edits import CaseEdit, apply_edits
from monitor.domain.errors import InputError

NOW, TODAY = datetime(2026, 3, 2, tzinfo=UTC), date(2026, 3, 2)
NEW = Case(id=case_id("Who pays?"), question="Who pays?", reference_answer="We do, always.", last_verified=TODAY)


def edit(before, **changes):
    return CaseEdit(before=before, after=replace(before, last_verified=TODAY, **changes), at=NOW)


def usual_edits(cases):
    """The first case is corrected, the second retired, and one is added."""
    changed = edit(
        cases[0], reference_answer='60 days, or "two months"', failure_indicators=("30 days",), must_pass=True
    )
    return [changed, CaseEdit(before=cases[1], after=None, at=NOW), CaseEdit(before=None, after=NEW, at=NOW)]


def written(path, columns=None, edits=usual_edits):
    """The text of the file once it has the edits, which must then all count as being in it."""
    made = edits(load_eval_set(path, columns).cases)
    path.write_bytes(with_edits_written(path, columns or {}, made))
    assert {each.state for each in apply_edits(load_eval_set(path, columns).cases, made).edits} == {"in_file"}
    return "" if path.suffix == ".xlsx" else path.read_bytes().decode()


ROWS = [
    {"question": q, "answer": a, "owner": "ann"} for q, a in (("How long?", "30 days"), ("Why?", "So."), ("Who?", "Me"))
]
LAYOUTS = {
    "lines.jsonl": (
        '# ours\n{"question":"How long?","answer":"30 days","v":1.10}\n{"question":"Why?"}\n{ "q": "Who?" }',
        ["# ours\n", '"v": 1.10', '{ "q": "Who?" }\n'],
    ),
    "lines.json": ("\n".join(map(json.dumps, ROWS)), ['"answer": "We do, always."']),
    "wrapped.json": (
        json.dumps({"name": "ours", "cases": ROWS}, indent=4),
        ['{\n    "name": "ours",', '"owner": "ann"'],
    ),
    "columns.json": (
        json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
        ['"owner": ["ann", "ann", null]'],
    ),
    "keyed.json": (json.dumps(dict(zip("abc", ROWS, strict=True))), [f'"{NEW.id}": {{']),
    "bare.json": ('["How long?", "Why?", "Who?"]', ['{"question": "Who?"}']),
    "langsmith.jsonl": (
        "\n".join(json.dumps({"inputs": {"text": r["question"]}, "outputs": {"answer": r["answer"]}}) for r in ROWS),
        ['{"inputs": {"text": "Who pays?"}, "outputs": {"answer": "We do, always."}'],
    ),
    "list.yaml": (
        "# ours\n- id: 007\n  question: 'How long?'\n  answer: 30 days  # legal\n"
        "  tags:\n    - a\n- question: Why?\n- question: Who?\n  answer: no\n",
        ["# ours\n- id: 007\n  question: 'How long?'\n", "# legal", "  tags:\n    - a\n", "answer: no\n"],
    ),
    "promptfoo.yaml": (
        "tests:\n  - vars: {query: 'How long?'}\n    assert:\n      - {type: equals, value: 30 days}\n"
        "      - {type: not-contains, value: 60 days}\n  - vars: {query: 'Why?'}\n",
        ["tests:\n  - vars:", "{type: equals, value: '60 days"],
    ),
    "excel.csv": (
        '\ufeffOur cases\r\nFrage;Antwort;Team\r\nHow long?;30 days;=A1\r\nWhy?;"So,\r\nthere";b\r\n"Who?";Me;c',
        ["\ufeffOur cases\r\nFrage;Antwort;Team;", ";=A1;", '\r\n"Who?";Me;c;'],
    ),
    "questions.txt": ("question\nHow long?\nWhy?\nWho, then?\n", ['"Who, then?"']),
    "tabs.tsv": (
        "question\tground_truths\nHow long?\t['30 days']\nWhy?\t[]\nWho?\t['Me', 'I']\n",
        ["Who?\t['Me', 'I']\t"],
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_file_keeps_its_layout_and_whatever_was_not_edited(tmp_path, name):
    (path := tmp_path / name).write_bytes(LAYOUTS[name][0].encode())
    text = written(path)
    assert [kept for kept in LAYOUTS[name][1] if kept not in text] == [], text


@pytest.mark.parametrize("formula", [False, True])
def test_a_workbook_keeps_its_other_sheets_its_styles_and_its_mapping(tmp_path, formula):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in ["Kept by support"], ["Ask", "Say", "Owner"], *(list(each.values()) for each in ROWS):
        sheet.append(row)
    sheet["A2"].font, sheet["C5"] = openpyxl.styles.Font(bold=True), "=B5" if formula else "bob"
    book.save(path := tmp_path / "cases.xlsx")

    def edits(cases):
        return [*usual_edits(cases), edit(cases[2], reference_answer="=1+1")]

    written(path, {"question": "Ask", "reference_answer": "Say"}, edits)

    book, last = openpyxl.load_workbook(path), 5 if formula else 4
    assert book.sheetnames == ["Sheet", "Cases"] and book["Cases"]["A2"].font.bold
    assert [cell.value for cell in book["Cases"][last][:3]] == ["Who?", "=1+1", "=B5" if formula else "bob"]
    assert book["Cases"].cell(last, 2).data_type == "s"


@pytest.mark.parametrize("column", ["id", "tags"])
def test_a_workbook_whose_ids_or_tags_come_from_formulas_does_not_lose_them(tmp_path, column):
    book = openpyxl.Workbook()
    for row in ["question", "answer", column], ["How long?", "30 days", "x"], ["Why?", "So.", "=ROW()"]:
        book.active.append(row)
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as calculated:
        for name in parts.namelist():  # as Excel saves it, with the formula's result
            calculated.writestr(name, re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>3</v>", parts.read(name)))
    first, second = load_eval_set(path).cases
    assert "3" in (second.id, *second.tags)
    written(path, edits=lambda _: [edit(first, reference_answer="60 days")])
    assert load_eval_set(path).cases[1] == second


@pytest.mark.filterwarnings("ignore:Unknown extension")
def test_a_workbook_keeps_what_no_library_knows(tmp_path):
    book = openpyxl.Workbook()
    for row in ROWS[0], *(each.values() for each in ROWS):
        book.active.append(list(row))
    book.save(plain := io.BytesIO())
    sheet, chain = "xl/worksheets/sheet1.xml", b'<Override PartName="/xl/calcChain.xml" ContentType="a"/></Types>'
    dropdown = b'<extLst><ext xmlns:xm="m" uri="u"><xm:f>Lists!A1:A3</xm:f></ext></extLst></worksheet>'
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(path := tmp_path / "a.xlsx", "w") as excels:
        for name in parts.namelist():
            excels.writestr(name, parts.read(name).replace(b"</worksheet>", dropdown).replace(b"</Types>", chain))
        excels.writestr("xl/drawings/drawing1.xml", "<shape/>")
        excels.writestr("xl/calcChain.xml", "<calcChain/>")

    written(path)

    with zipfile.ZipFile(path) as parts:
        assert parts.read("xl/drawings/drawing1.xml") == b"<shape/>"
        assert parts.read(sheet).endswith(dropdown)
        assert "calcChain" not in str([parts.namelist(), parts.read("[Content_Types].xml")])
    rows = list(openpyxl.load_workbook(path).active.values)
    assert [row[0] for row in rows] == ["question", "How long?", None, "Who?", "Who pays?"]


def workbook(folder, *, merged=None, replacing=()):
    """As Excel saves it, with all text in one table. The hidden sheet has the second case's answer too."""
    book, texts = openpyxl.Workbook(), {}
    for row in ROWS[0], *(each.values() for each in ROWS):
        book.active.append(list(row))
    book.create_sheet("Notes").append(["So."])
    book["Notes"].sheet_state = "hidden"
    if merged:
        book.active.merge_cells(merged)
    book.save(plain := io.BytesIO())

    def shared(cell):
        return b't="s"><v>%d</v>' % texts.setdefault(cell[1], len(texts))

    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    listed = (b"</Types>", b'<Override PartName="/xl/sharedStrings.xml" ContentType="%s"/></Types>' % kind)
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(path := folder / "a.xlsx", "w") as excels:
        for name in parts.namelist():
            part = re.sub(rb't="inlineStr"><is>(.*?)</is>', shared, parts.read(name))
            for pattern, new in listed, *replacing:
                part = re.sub(pattern, new, part)
            excels.writestr(name, part)
        items = b"".join(b"<si>%s</si>" % text for text in texts)
        excels.writestr("xl/sharedStrings.xml", b'<sst xmlns="%s">%s</sst>' % (SHEET_MAIN_NS.encode(), items))
    return path


def retiring(*indexes):
    return lambda cases: [CaseEdit(before=cases[index], after=None, at=NOW) for index in indexes]


def unpacked(path):
    with zipfile.ZipFile(path) as parts:
        return b"".join(map(parts.read, parts.namelist()))


def test_a_workbook_keeps_no_text_that_was_taken_out_unless_another_cell_has_it(tmp_path):
    written(path := workbook(tmp_path), edits=lambda cases: [edit(cases[0], reference_answer="2"), *retiring(1)(cases)])
    assert b"30 days" not in unpacked(path) and b"Why?" not in unpacked(path)
    book = openpyxl.load_workbook(path)
    assert book["Notes"]["A1"].value == "So."
    assert [cell.value for cell in book.active[3][:3]] == ["Who?", "Me", "ann"]


@pytest.mark.parametrize(
    ("before", "added", "row"),
    [
        (b"</worksheet>", b"", 3),  # the selected cell is a sqref too
        (b"</worksheet>", b'<drawing xmlns:r="r" r:id="rId1"/>', 4),
        (b"</worksheet>", b'<dataValidations><dataValidation sqref="C4"/></dataValidations>', 4),
        (b"</worksheet>", b'<extLst><ext xmlns:xm="m"><xm:sqref>C4</xm:sqref></ext></extLst>', 4),
        (b"<calcPr", b'<definedNames><definedName name="Last">Sheet!$A$4</definedName></definedNames>', 4),
    ],
)
def test_rows_move_up_only_if_nothing_refers_to_cells(tmp_path, before, added, row):
    written(path := workbook(tmp_path, replacing=[(before, added + before)]), edits=retiring(1))
    assert load_eval_set(path).rows[-1][0] == f"row {row}"


@pytest.mark.parametrize(("retired", "owner"), [((0,), "ann"), ((1,), "ann"), ((0, 1), None)])
def test_a_merged_cell_keeps_its_value_until_all_its_rows_are_retired(tmp_path, retired, owner):
    written(path := workbook(tmp_path, merged="C2:C3"), edits=retiring(*retired))
    assert openpyxl.load_workbook(path).active["C2"].value == owner


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("retire", [False, True])
def test_a_merged_answer_is_not_changed_for_one_of_its_rows(tmp_path, index, retire):
    case = load_eval_set(path := workbook(tmp_path, merged="B2:B3")).cases[index]
    made = CaseEdit(before=case, after=None, at=NOW) if retire else edit(case, reference_answer="60 days")
    with pytest.raises(InputError, match=f"cell B{index + 2} is merged with others"):
        with_edits_written(path, {}, [made])


def filled_down(column):
    formulas = {2: f'<f t="shared" ref="{column}2:{column}4" si="0">A2</f>'}
    return [
        (
            f'<c r="{column}{number}".*?</c>'.encode(),
            f'<c r="{column}{number}" t="str">{formula}<v>{row["question"]}</v></c>'.encode(),
        )
        for number, row in enumerate(ROWS, 2)
        for formula in [formulas.get(number, '<f t="shared" si="0"/>')]
    ]


def test_a_formula_filled_down_a_column_of_the_teams_own_outlives_its_first_row(tmp_path):
    written(path := workbook(tmp_path, replacing=filled_down("C")), edits=retiring(0))
    assert [cell.value for cell in openpyxl.load_workbook(path).active["C"]] == ["owner", "=A2", "=A3", "=A4"]
    assert b"How long?" not in unpacked(path)


def with_formulas(path, formulas):
    """Each is (sheet, cell, formula, result), and is saved with that result as Excel does."""
    book = openpyxl.load_workbook(path)
    for sheet, cell, formula, _ in formulas:
        (book[sheet] if sheet in book else book.create_sheet(sheet))[cell] = f"={formula}"
    book.save(plain := io.BytesIO())
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(path, "w") as calculated:
        for name in parts.namelist():
            part = parts.read(name).decode()
            for _, _, formula, result in formulas:
                part = re.sub(
                    rf"><f>{re.escape(formula)}</f><v ?(/>|></v>)", f' t="str"><f>{formula}</f><v>{result}</v>', part
                )
            calculated.writestr(name, part)
    return path


def test_results_of_formulas_that_read_a_retired_case_are_forgotten_and_the_others_kept(tmp_path):
    stale = [
        ("Sheet", "C4", "A3", "Why?"),
        ("Ann's list", "A1", "A2", "Why?"),
        ("Ann's list", "A2", "Sheet!$C$4", "Why?"),
        ("Notes", "B1", "'Ann''s list'!A1", "Why?"),
        ("Notes", "B2", "INDEX(Sheet!A:A,3)", "Why?"),
        ("Notes", "B3", "SecondQuestion", "Why?"),
        ("Notes", "B4", 'INDIRECT("Sheet!A3")', "Why?"),
    ]
    kept = [("Sheet", "C2", 'IF(TRUE,A2,"A3")', "How long?"), ("Notes", "B5", "LOG10(A3)", "none")]
    path = with_formulas(workbook(tmp_path), [*stale, *kept])
    assert unpacked(path).count(b"Why?") == 8

    written(path, edits=retiring(1))

    results, formulas = (openpyxl.load_workbook(path, data_only=only) for only in (True, False))
    assert b"Why?" not in unpacked(path)
    assert all(results[sheet][cell].value == result for sheet, cell, _, result in kept)
    assert all(formulas[sheet][cell].value == f"={formula}" for sheet, cell, formula, _ in stale)


def test_a_formula_that_was_filled_down_or_spills_loses_only_its_stale_results(tmp_path):
    of_answers = [*filled_down("C"), (b">A2</f>", b">B2</f>")]
    written(path := workbook(tmp_path, replacing=of_answers), edits=lambda c: [edit(c[1], reference_answer="No.")])
    results = openpyxl.load_workbook(path, data_only=True).active["C"]
    assert [cell.value for cell in results] == ["owner", "How long?", None, "Who?"]

    spill = b'<row r="2"><c r="A2" t="str"><f t="array" ref="A2:A3">Sheet!A2:A3</f><v>How long?</v></c></row>'
    spill += b'<row r="3"><c r="A3" t="str"><v>Why?</v></c></row>'
    path = workbook(tmp_path, replacing=[(rb'(<sheetData><row r="1"><c[^>]*><v>\d+</v></c></row>)', rb"\1" + spill)])
    assert unpacked(path).count(b"Why?") == 2
    written(path, edits=retiring(1))
    assert b"Why?" not in unpacked(path)


def test_an_edit_that_another_cases_formula_would_follow_is_refused(tmp_path):
    path = with_formulas(workbook(tmp_path), [("Sheet", "B4", "B3", "So.")])
    with pytest.raises(InputError, match="cell B4 is calculated from one that changes"):
        written(path, edits=retiring(1))


def test_a_retired_row_loses_its_comments_and_their_threads(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path))
    for cell, text in ("A2", "Stays"), ("B3", "Private"):
        book.active[cell].comment = openpyxl.comments.Comment(text, "ann")
    book.save(plain := io.BytesIO())
    link = b'<Relationship Id="t" Type="x/threadedComment" Target="../threads.xml"/></Relationships>'
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(path, "w") as excels:
        for name in parts.namelist():
            part = parts.read(name)
            excels.writestr(name, part.replace(b"</Relationships>", link) if "sheet1" in name else part)
        excels.writestr("xl/threads.xml", '<a xmlns="a"><threadedComment ref="B3">Private</threadedComment></a>')

    written(path, edits=retiring(1))

    assert (b"Private" in unpacked(path), unpacked(path).count(b'ObjectType="Note"')) == (False, 1)
    assert openpyxl.load_workbook(path).active["A2"].comment.text == "Stays"


def test_a_formula_filled_down_the_answers_is_not_left_in_a_retired_row(tmp_path):
    path = workbook(tmp_path, replacing=filled_down("B"))
    with pytest.raises(InputError, match="cell B2 holds a formula that other cells share"):
        written(path, edits=retiring(0))


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_a_turn_is_edited_inside_its_conversation(tmp_path, suffix):
    turns, path = ["Hello?", {"question": "How long?", "reference_answer": "30 days"}, "Bye?"], tmp_path / f"a{suffix}"
    quoted = json.dumps(turns).replace('"', '""')
    path.write_text(json.dumps({"id": "c", "turns": turns}) if suffix == ".jsonl" else f'id,turns\nc,"{quoted}"\n')

    def edits(cases):
        retired = CaseEdit(before=cases[2], after=None, at=NOW)
        return [edit(cases[0], reference_answer="Hi."), edit(cases[1], reference_answer="60 days"), retired]

    written(path, edits=edits)
    assert [(case.id, case.reference_answer) for case in load_eval_set(path).cases] == [
        ("c-turn-1", "Hi."),
        ("c-turn-2", "60 days"),
    ]


def test_a_turn_that_was_brought_back_is_not_written_as_a_case_of_its_own(tmp_path):
    turns = ["Hello?", {"question": "How long?", "reference_answer": "30 days"}]
    (path := tmp_path / "a.jsonl").write_text(json.dumps({"id": "c", "turns": turns}))
    restored = CaseEdit(before=None, after=load_eval_set(path).cases[1], at=NOW)
    path.write_text(json.dumps({"id": "c", "turns": turns[:1]}))
    with pytest.raises(InputError, match=r'"How long\?" would not be read back'):
        with_edits_written(path, {}, [restored])


def test_rows_that_repeat_a_case_change_together_and_rows_that_only_share_its_question_do_not(tmp_path):
    (path := tmp_path / "a.csv").write_text("question,answer\nWhy?,a\nWhy?,b\nWhy?,a\n")
    written(path, edits=lambda cases: [edit(cases[0], reference_answer="c")])
    assert [row["answer"] for row in csv.DictReader(path.open())] == ["c", "b", "c"]


def test_an_edit_that_the_file_has_no_place_for_is_refused_by_name(tmp_path):
    (path := tmp_path / "a.csv").write_text("question,answer\nHow long?,30 days\n")
    unread = {"must_pass": None}
    with pytest.raises(InputError, match=r'"How long\?" would not be read back.*--out FILE.jsonl'):
        with_edits_written(path, unread, [edit(load_eval_set(path, unread).cases[0], must_pass=True)])


TYPED = st.text("=+-@'\",;|[]{}#:\n\t ab0é", min_size=1, max_size=8).map(values.text).filter(bool)


@given(st.sampled_from(["lines.jsonl", "list.yaml", "excel.csv"]), TYPED, st.lists(TYPED, max_size=3, unique=True))
def test_any_text_reads_back_as_typed_and_is_no_formula(tmp_path_factory, name, reference, indicators):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(LAYOUTS[name][0].encode())
    text = written(
        path, edits=lambda cases: [edit(cases[0], reference_answer=reference, failure_indicators=tuple(indicators))]
    )
    if name == "excel.csv":
        cells = list(csv.reader(io.StringIO(text), delimiter=";"))[2]
        assert [cell for cell in cells if cell.startswith(tuple("=+-@"))] == ["=A1"]
