import random
from dataclasses import replace
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.answers import Answer, Item
from monitor.domain.cases import Case
from monitor.domain.review import Candidate, Label, Marking, Pool, ReviewItem, Ruling
from monitor.review.labels import agreement, as_exported, choose, left_out_of_date

NOW = datetime(2026, 3, 2, tzinfo=UTC)
CASE = Case(id="q1", question="How long?", reference_answer="30 days", acceptable_answer_variants=("a month",))


def labelled(**label):
    item = Item(CASE, Answer(text="14 days"))
    return ReviewItem(
        target="t",
        origin="o",
        pool=Pool.RANDOM,
        drawn_at=NOW,
        item=item,
        rulings={},
        label=Label(**label),
        labelled_at=NOW,
    )


def test_doubtful_answers_are_as_common_in_the_random_sample_as_among_all():
    answers = [Candidate(str(n), str(n), {"correctness": 1, "sas": 0.1 if n < 20 else 0.9}) for n in range(100)]
    draws = [choose(answers, size=30, suspicious=10, chance=random.Random(seed)) for seed in range(200)]
    doubtful = {pool: [int(name) < 20 for draw in draws for name, of in draw if of is pool] for pool in Pool}

    assert 0.18 < sum(doubtful[Pool.RANDOM]) / len(doubtful[Pool.RANDOM]) < 0.22
    assert set(doubtful[Pool.SUSPICIOUS]) == {True}
    assert {draw[-1][1] for draw in draws} == {Pool.RANDOM, Pool.SUSPICIOUS}, "the order gives nothing away"


@given(st.lists(st.tuples(st.integers(0, 9), st.none() | st.floats(0, 1))), st.integers(1, 12), st.integers(0, 5))
def test_a_sample_holds_each_case_once(rows, size, suspicious):
    answers = [Candidate(str(n), str(case), {"correctness": score}) for n, (case, score) in enumerate(rows)]
    chosen = choose(answers, size=size, suspicious=suspicious, chance=random.Random(0))

    assert len({rows[int(origin)][0] for origin, _ in chosen}) == len(chosen)
    assert sum(pool is Pool.RANDOM for _, pool in chosen) == min(size, len({case for case, _ in rows}))


def test_labels_about_an_earlier_judge_say_nothing_of_this_one():
    label = Label(correct="yes")
    markings = [Marking({"correctness": Ruling(score=1, version="old")}, label, label)]
    assert agreement(markings, {"correctness": "old"})["correctness"].share.value == 1
    assert agreement(markings, {"correctness": "new"}) == {}


def test_a_correction_replaces_the_reference_and_its_variants():
    case, verdicts = as_exported(CASE, Label(correct="yes", reference="outdated", new_reference="14 days"))
    assert (case.references, verdicts) == (("14 days",), {"correctness": 1})


def test_declining_is_not_correct_once_the_case_has_a_reference():
    unanswerable, given = Case(id="q", question="How long?", should_decline=True), {"new_reference": "14 days"}
    assert as_exported(unanswerable, Label(correct="yes", reference="outdated", **given))[1] == {"correctness": 0}
    assert as_exported(unanswerable, Label(correct="no", reference="outdated", **given))[1] == {}
    assert as_exported(unanswerable, Label(correct="yes", case=CASE)) == (CASE, {"correctness": 1})


def test_a_reference_stays_out_of_date_until_it_is_changed_or_confirmed():
    outdated = labelled(reference="outdated")
    assert left_out_of_date([CASE], [labelled(correct="yes")]) == []
    assert left_out_of_date([CASE], [outdated]) == ["q1"]
    assert left_out_of_date([CASE], [outdated, labelled(reference="current")]) == []
    assert left_out_of_date([replace(CASE, reference_answer="21 days")], [outdated]) == []
