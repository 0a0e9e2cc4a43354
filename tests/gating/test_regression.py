from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import gate as simulated
from benchmarks.worlds import MAIN, OTHERS, Fault, System
from monitor.detection.settings import DetectionSettings
from monitor.domain.sheets import ScoreSheet
from monitor.gating.regression import MOST_ASKS, Reference, RegressionTest

NOW = datetime(2026, 3, 2, tzinfo=UTC)
Scores = st.sampled_from([0.0, 0.2, 0.5, 0.9, 1.0, np.nan])


def sheet(scores, cases, at):
    """A deterministic system: the same score comes from the same words."""
    values = np.array(scores, dtype=float)[cases, None]
    hashes = (1 + 100 * np.nan_to_num(values[:, 0])).astype(np.int64)
    return ScoreSheet(at=at, cases=np.array(cases), rounds=np.zeros_like(cases), values=values, answer_hashes=hashes)


def tried(before, after, **settings):
    """The differences, and the number of asks."""
    cases, asks = list(range(len(before))), 0
    reference = Reference.of_run(sheet(before, cases, NOW - timedelta(days=1)), len(cases))
    trial = RegressionTest(reference, ["correctness"], DetectionSettings(**settings))
    while cases:
        trial.record(sheet(after, cases, NOW))
        asks += len(cases)
        cases = trial.next_asks()
    return trial.differences(), asks


def test_a_few_cases_that_stay_broken_are_a_regression_and_are_named():
    (found,), asks = tried([1] * 40, [0] * 4 + [1] * 36)

    assert (found.regressed, found.broken, found.fixed) == (True, (0, 1, 2, 3), ())
    assert found.change.value == pytest.approx(-0.1)
    assert asks == 40 + 4 * (MOST_ASKS - 1)


def test_one_broken_case_is_not():
    (found,), _ = tried([1] * 40, [0] + [1] * 39)

    assert (found.regressed, found.broken) == (False, (0,))


def test_a_sure_drop_under_min_drop_passes_and_costs_no_more_asks():
    before, after = [1] * 2000, [0] * 30 + [1] * 1970
    (found,), asks = tried(before, after)

    assert (found.regressed, asks) == (False, 2000)
    assert tried(before, after, min_drop=0.01)[0][0].regressed


def test_cases_that_were_fixed_make_up_for_those_that_broke():
    (found,), _ = tried([1] * 90 + [0] * 10, [0] * 11 + [1] * 89)

    assert (found.regressed, len(found.broken), len(found.fixed)) == (False, 11, 10)


def test_a_small_fall_of_every_continuous_score_is_a_regression():
    (found,), asks = tried([0.85] * 60, [0.8] * 60)

    assert (found.regressed, len(found.broken), asks) == (True, 60, 60)


def test_max_extra_asks_bounds_the_repeats():
    assert tried([1] * 40, [0] * 4 + [1] * 36, max_extra_asks=5)[1] == 45


@given(st.lists(st.tuples(Scores, Scores), min_size=1, max_size=30), st.sampled_from([0, 0.02]))
def test_only_cases_scored_on_both_sides_count_and_only_a_fall_can_fail(pairs, min_drop):
    both = [pair for pair in pairs if not np.isnan(pair).any()]
    differences, asks = tried(*zip(*pairs, strict=True), min_drop=min_drop)

    assert [each.pairs for each in differences] == ([len(both)] if both else [])
    assert asks <= MOST_ASKS * len(pairs)
    for found in differences:
        assert found.change.value == pytest.approx(np.mean([new - old for old, new in both]))
        assert -1 <= found.change.low <= found.change.value <= found.change.high <= 1
        assert found.change.value < 0 or not found.regressed
        assert not set(found.broken) & set(found.fixed)


def failures(world, fault, trials=40):
    found = []
    for seed in range(trials):
        system = System(world, (5, seed))
        references, now = simulated.references(system)
        changed = simulated.candidate(system, fault)
        found.append([simulated.gate(changed, reference, now)[0] for reference in references.values()])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("world", [MAIN, OTHERS["Answers cached for a day"]])
def test_a_flaky_system_that_has_not_changed_passes(world):
    assert failures(world, None).max() <= 1 / 40


def test_a_break_of_five_points_in_a_flaky_system_fails_against_either_baseline():
    assert failures(MAIN, Fault("break", 5)).min() >= 0.9
