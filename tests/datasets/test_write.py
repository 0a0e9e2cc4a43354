import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.datasets.load import load_eval_set
from monitor.datasets.values import text
from monitor.datasets.write import write_cases, write_csv_rows
from monitor.domain.cases import Case, Turn
from monitor.domain.errors import InputError

TEXTS = (st.text("=+-@'\"[]{},;|\n\t #a1`") | st.text()).map(text).filter(bool)
LISTS = st.lists(TEXTS, max_size=2).map(tuple)
CASES = st.builds(
    Case,
    id=TEXTS,
    question=TEXTS,
    reference_answer=st.none() | TEXTS,
    acceptable_answer_variants=LISTS,
    relevant_document_ids=LISTS,
    failure_indicators=LISTS,
    should_decline=st.booleans(),
    must_pass=st.booleans(),
    tags=st.sampled_from([(), ("a, b",), ("=x", "y")]),
    annotator_notes=st.none() | TEXTS,
    created_at=st.none() | st.dates(),
    history=st.lists(st.builds(Turn, st.sampled_from(["user", "assistant"]), TEXTS), max_size=2).map(tuple),
)


@pytest.mark.parametrize("name", ["written.jsonl", "written.csv"])
@given(cases=st.lists(CASES, min_size=1, max_size=3, unique_by=lambda case: case.id))
def test_written_cases_load_back_the_same(saved, name, cases):
    path = saved(name, "")
    write_cases(path, cases)
    assert load_eval_set(path).cases == tuple(cases)


def test_text_that_a_spreadsheet_would_run_stays_text_and_numbers_stay_numbers():
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "'=1"]
    file = io.StringIO(newline="")
    write_csv_rows(file, [[*formulas, -0.5, None, "a;=1"]])
    assert next(csv.reader([file.getvalue()])) == [*(f"'{formula}" for formula in formulas), "-0.5", "", "a;=1"]
    assert '"a;=1"' in file.getvalue()


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def cases():
        yield Case(id="1", question="a")
        raise OSError(28, "No space left on device")

    (path := tmp_path / "set.csv").write_text("old")
    with pytest.raises(InputError, match="No space left"):
        write_cases(path, cases())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_stays_private_and_a_link_to_it_stays_a_link(tmp_path):
    (real := tmp_path / "real.jsonl").touch(mode=0o600)
    (link := tmp_path / "cases.jsonl").symlink_to(real)
    write_cases(link, [Case(id="a", question="Why?")])
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    assert "Why?" in real.read_text()
