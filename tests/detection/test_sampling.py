from collections import Counter
from datetime import timedelta

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from monitor.detection.sampling import CaseIndex, rotation
from monitor.domain.cases import Case
from tests.detection.scripted import START, Target, make_cases


def panel(cases, now=START):
    return {cases[index].id for index in rotation(CaseIndex(cases), 100, 0, now)}


def test_three_runs_ask_every_case_once_with_the_query_types_in_proportion():
    target = Target(300)
    target.run(3)
    subsets = [sheet.cases[sheet.rounds == 0] for sheet in target.watch.history]

    assert sorted(np.concatenate(subsets)) == list(range(300))
    assert all(set(Counter(subset % 4).values()) == {25} for subset in subsets)


def test_the_panel_of_a_large_set_turns_over_slowly():
    cases = make_cases(2000)
    first = panel(cases)

    assert len(first) == 300
    assert len(first & panel(cases, START + timedelta(days=1))) >= 290
    assert 200 <= len(first & panel(cases, START + timedelta(days=30))) <= 280
    assert len(first & panel(cases, START + timedelta(days=365))) < 100


def test_reordering_or_extending_a_large_set_leaves_the_panel_much_as_it_was():
    cases = make_cases(2000)

    assert panel(cases[::-1]) == panel(cases)
    assert len(panel(make_cases(2100)) & panel(cases)) >= 270


def test_a_rare_query_type_has_a_seat_on_the_panel():
    assert "rare" in panel([*make_cases(5000), Case(id="rare", question="?", query_type="rare")])


@given(st.integers(1, 200), st.integers(1, 60), st.floats(0, 1))
def test_a_panel_holds_each_case_at_most_once_and_at_least_three_subsets_if_it_can(count, size, cursor):
    order = rotation(CaseIndex(make_cases(count)), size, cursor, START)

    assert min(count, 3 * size) <= len(order) == len(set(order)) <= 3.5 * size
