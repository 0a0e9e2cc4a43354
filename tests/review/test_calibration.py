import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.domain.grades import Failed, Score, Skipped
from monitor.review.calibration import Verdicts, calibrate, compare


def by_case(values):
    return {f"q{index}": value for index, value in enumerate(values)}


def verdicts(scores, mark=0.7):
    return Verdicts(by_case(Score(each, "why") if isinstance(each, int | float) else each for each in scores), mark)


def test_the_figures_match_a_confusion_table_worked_on_paper():
    result = calibrate(by_case([1] * 30 + [0] * 20), verdicts([1] * 20 + [0] * 10 + [1] * 5 + [0] * 15))

    assert [band.value for band in result.figures] == pytest.approx([0.7, 0.4, 17 / 24, 17 / 24])
    assert (result.false_passes, result.false_failures) == (5, 10)


def test_a_few_agreements_are_no_certainty():
    figures = calibrate(by_case([1, 0] * 5), verdicts([1, 0] * 5)).figures

    assert all(band.value == band.high == 1 and band.low < 0.85 for band in figures)


def test_labels_that_all_pass_give_agreement_and_nothing_that_needs_a_failure():
    result = calibrate(by_case([1] * 4), verdicts([1, 1, 1, 0]))

    assert result.figures.agreement.value == 0.75
    assert result.figures[1:] == (None, None, None)
    assert result.best_pass_mark is None


def test_a_failed_or_skipped_grade_is_counted_and_is_no_disagreement():
    result = calibrate(by_case([1, 1, 1, 0]), verdicts([Failed("down"), Skipped("no reference"), 1, 0]))

    assert (result.scored, result.skipped, result.failed, result.disagreements) == (2, 1, 1, ())
    assert calibrate(by_case([1]), verdicts([Failed("down")])).figures.agreement is None


def test_a_judge_that_ranks_well_on_a_low_scale_is_given_a_lower_pass_mark():
    result = calibrate(by_case([0, 0, 1, 1]), verdicts([0.1, 0.2, 0.6, 0.4]))

    assert result.figures.balanced_accuracy.value == 0.5
    assert (result.best_pass_mark, result.best_balanced_accuracy) == (0.3, 1)
    assert [each.case_id for each in result.disagreements] == ["q3", "q2"]


def test_a_pass_mark_that_cannot_be_bettered_is_kept():
    assert calibrate(by_case([0, 0.5, 1]), verdicts([0, 0.5, 1])).best_pass_mark == 0.7


def test_judges_are_compared_only_on_cases_that_both_scored():
    labels = by_case([1, 0] * 20)
    honest = verdicts([1, 0] * 15 + [0, 1] * 5)
    evasive = verdicts([1, 0] * 15 + [Failed("cut off")] * 10)

    cases, difference = compare(labels, honest, evasive)

    assert cases == 30
    assert difference.agreement.low < difference.agreement.value == 0 < difference.agreement.high
    assert compare(labels, honest, verdicts([1, 0] * 20)).difference.balanced_accuracy.low > 0


def test_intervals_hold_the_truth_about_as_often_as_they_claim():
    random, held = np.random.default_rng(1), 0
    for _ in range(40):
        labels = random.random(60) < 0.7
        scores = labels ^ (random.random(60) < 0.15)
        band = calibrate(by_case(labels.astype(float)), verdicts(scores.astype(float))).figures.balanced_accuracy
        held += band.low <= 0.85 <= band.high

    assert held >= 35


@settings(max_examples=20)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=12), st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_auroc_is_the_share_of_good_and_bad_pairs_in_the_right_order(good, bad):
    result = calibrate(by_case([1] * len(good) + [0] * len(bad)), verdicts(good + bad))

    assert result.figures.auroc.value == pytest.approx(np.mean([(g > b) + (g == b) / 2 for g in good for b in bad]))
    assert result.best_balanced_accuracy >= result.figures.balanced_accuracy.value - 1e-9
    assert all(band.low <= band.value <= band.high for band in result.figures)
