from dataclasses import replace
from datetime import UTC, date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.cases import Case
from monitor.domain.edits import CaseEdit, apply_edits, corrected
from monitor.domain.errors import InputError

NOW = datetime(2026, 3, 2, tzinfo=UTC)
A = Case(id="q1", question="How long?", reference_answer="30 days")
B, C = (replace(A, reference_answer=text, last_verified=NOW.date()) for text in ("60 days", "90 days"))
OTHER = Case(id="other", question="Why?", reference_answer="So.")


def outcome(in_file, *pairs, **more):
    edited = apply_edits([*in_file, OTHER], [CaseEdit(before=old, after=new, at=NOW, **more) for old, new in pairs])
    return [case for case in edited.cases if case != OTHER], " ".join(edit.state for edit in edited.edits)


@pytest.mark.parametrize(
    ("in_file", "states"), [(A, "applied applied"), (B, "in_file applied"), (C, "superseded in_file")]
)
def test_the_last_correction_stands_whichever_download_the_team_adopted(in_file, states):
    assert outcome([in_file], (A, B), (B, C)) == ([C], states)


def test_the_file_wins_where_it_changed_the_same_field_and_other_changes_merge():
    assert outcome([C], (A, B)) == ([C], "conflict")
    assert outcome([C], (A, None)) == ([C], "conflict")
    assert outcome([C], (None, B)) == ([C], "conflict")
    assert outcome([], (A, B)) == ([], "conflict")
    assert outcome([C], (A, replace(A, must_pass=True))) == ([replace(C, must_pass=True)], "applied")


def test_a_confirmation_vouches_only_for_the_reference_that_was_seen():
    confirmed, later = replace(A, last_verified=date(2026, 3, 9)), replace(B, last_verified=None)
    assert outcome([A], (A, confirmed)) == ([confirmed], "applied")
    assert outcome([later], (A, confirmed)) == ([later], "superseded")


def test_an_edit_follows_its_question_to_a_new_id_and_never_an_id_to_a_new_question():
    assert outcome([replace(A, id="new")], (A, B)) == ([replace(B, id="new")], "applied")
    assert outcome([reworded := replace(A, question="How far?")], (A, B)) == ([reworded], "conflict")


def test_a_retired_duplicate_does_not_take_its_twin_along_once_the_file_has_dropped_it():
    assert outcome([twin := replace(A, id="twin")], (A, None), has_twin=True) == ([twin], "in_file")


def test_the_last_case_stays():
    (edit,) = apply_edits([A], [CaseEdit(before=A, after=None, at=NOW)]).edits
    assert edit.state == "conflict"


def test_an_indicator_goes_when_the_new_reference_says_it():
    case = replace(A, failure_indicators=("60 days", "0 days", "never"))
    assert corrected(case, {"reference_answer": "Within 60 Days."}).failure_indicators == ("0 days", "never")
    with pytest.raises(InputError, match="itself says"):
        corrected(case, {"failure_indicators": ("30 days",)})


STEP = st.tuples(st.sampled_from(["a", "b", "c", "retire", "must_pass", "download", "adopt", "run"]), st.integers(0, 2))


@given(st.lists(STEP, max_size=25))
def test_no_order_of_edits_downloads_and_runs_loses_an_edit_or_repeats_a_case(steps):
    def blank(n):
        return Case(id=f"q{n}", question=f"{n}?", reference_answer="a")

    in_file = download = [OTHER, blank(0), blank(1)]
    wanted, edits = {case.question: case for case in in_file}, []
    for step, n in steps:
        old = wanted.get(f"{n}?")
        if step == "download":
            download = list(wanted.values())
        elif step == "adopt":
            in_file = download
        elif step == "run":
            if in_file is download:  # the team adopts nothing that is older than what a run has seen
                edits = [edit for edit in apply_edits(in_file, edits).edits if edit.state == "applied"]
        else:
            base = old or blank(n)
            new = (
                replace(base, must_pass=not base.must_pass)
                if step == "must_pass"
                else replace(base, reference_answer=step)
            )
            if (new := None if step == "retire" else new) != old:
                edits.append(CaseEdit(before=old, after=new, at=NOW))
                wanted = {key: case for key, case in (wanted | {f"{n}?": new}).items() if case}
        edited = apply_edits(in_file, edits)
        assert sorted(edited.cases, key=repr) == sorted(wanted.values(), key=repr)
        assert "conflict" not in [edit.state for edit in edited.edits]
