import json
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.domain.alerts import Event, Status
from monitor.domain.cases import Slice
from monitor.domain.metrics import DEFAULT_METRICS
from tests.detection.scripted import Target


def assert_baselines_are_healthy(target):
    """Over a whole rotation, each baseline is what the day's cases score when all is well."""
    for _ in range(3):
        baselines = target.conclusion().baselines
        target.run()
        sheet = target.watch.history[-1]
        asked = sheet.cases[sheet.rounds == 0]
        policy = asked[asked % 4 == 1]
        assert baselines["correctness", None].value == pytest.approx(target.healthy[asked, 0].mean())
        assert baselines["recall@5", Slice("query_type", "policy")].value == pytest.approx(
            target.healthy[policy].mean()
        )


def test_an_unchanged_target_raises_nothing_and_is_asked_nothing_extra():
    target = Target()

    assert target.run(70) == []
    assert {len(sheet.cases) for sheet in target.watch.history} == {100}


def test_the_first_run_has_nothing_to_compare_with():
    conclusion = Target().conclusion()

    assert [finding.status for finding in conclusion.findings] == [Status.UNKNOWN]
    assert conclusion.baselines == conclusion.detectable_drops == {}


@pytest.mark.parametrize("count", [20, 40, 300, 2000])
def test_a_new_target_is_protected_from_its_second_run(count):
    target = Target(count, metrics=DEFAULT_METRICS)
    target.run()
    target.scores[::5, 0] = 0

    assert target.events() == [Event.OPENED]


@pytest.mark.parametrize("count", [30, 150, 300])
def test_two_changed_cases_do_not_page(count):
    target = Target(count)
    target.run(10)
    target.scores[[0, 84 % count]] = 0

    assert target.run(40) == []


def test_a_sure_drop_smaller_than_min_drop_does_not_page():
    target = Target(min_drop=0.15)
    target.run(10)
    target.scores[10:30] = 0

    assert target.run(10) == []


@pytest.mark.parametrize("runs_per_day", [1, 24])
def test_a_break_is_one_incident_that_outlasts_the_baseline_and_resolves_when_mended(runs_per_day):
    target = Target(runs_per_day=runs_per_day)
    target.run(12)
    target.scores[100:130] = 0

    [(event, finding)] = target.run()
    assert event is Event.OPENED
    assert finding.summary == "correctness fell 9 points, from 0.90 to 0.81; recall@5 is down too."
    assert set(finding.cases) == {f"q{n}" for n in range(100, 130) if n % 10 != 9}
    assert (finding.onset, finding.magnitude) == (target.now, pytest.approx(0.09))
    assert target.run(45) == []
    target.mend()
    assert target.events() == [Event.RESOLVED]
    assert target.run(10) == []
    assert_baselines_are_healthy(target)


def test_a_partial_fall_of_a_deterministic_metric_is_caught_at_once():
    target = Target(100)
    target.run(3)
    target.scores[:15, 1] *= 2 / 3

    [(_, finding)] = target.run()
    assert finding.drops[0].metric == "recall@5"


def test_a_metric_that_applies_to_few_cases_is_watched_too():
    target = Target(metrics=DEFAULT_METRICS)
    column = DEFAULT_METRICS.index("appropriate_decline")
    target.scores[12:, column] = np.nan
    target.run(9)
    target.scores[:7, column] = 0

    [(_, finding)] = target.run()
    assert finding.drops[0].metric == "appropriate_decline"


@pytest.mark.parametrize(
    "part", [Slice("query_type", "policy"), Slice("difficulty", "hard"), Slice("tag", "billing")], ids=str
)
def test_a_drop_confined_to_a_slice_names_it(part):
    target = Target()
    target.run(12)
    target.scores[[n for n, case in enumerate(target.watch.cases) if part in case.slices][:16], 0] = 0

    [(_, finding)] = target.run()
    assert finding.drops[0].slice == part
    assert str(part) in finding.summary


def test_a_slice_is_held_to_its_own_mean():
    target = Target(min_drop=0.1)
    target.run(12)
    target.scores[0:70:7, 0] = 0

    [(_, finding)] = target.run()
    assert finding.drops[0].slice == Slice("tag", "billing")


def test_a_decline_of_one_case_every_three_days_is_caught():
    target = Target()
    target.run(45)
    began, told = target.now, []
    for case in range(14):
        target.scores[case] = 0
        told += target.run(3)

    [(event, finding)] = told
    assert event is Event.OPENED
    assert "has slid" in finding.summary
    assert finding.onset - began < timedelta(days=10)


def test_a_drop_that_deepens_is_announced_again():
    target = Target()
    target.run(6)
    target.scores[:30] = 0
    target.run(2)
    target.scores[:90] = 0

    assert target.events(3) == [Event.WORSENED]


@pytest.mark.parametrize("unscored", [slice(0, 20), slice(None)], ids=["broken cases", "all cases"])
def test_missing_scores_are_no_recovery(unscored):
    target = Target()
    target.run(6)
    target.scores[:20, 0] = 0
    target.run()
    target.scores[unscored, 0] = np.nan

    assert target.run(6) == []


def test_broken_cases_that_leave_the_panel_but_not_the_set_do_not_turn_a_mend_into_a_withdrawal():
    target = Target(1500)
    target.run(9)
    target.scores[:300, 0] = 0
    target.run()
    target.mend()
    target.watch.settings = target.watch.settings.model_copy(update={"sample_size": 40})

    assert target.events(3) == [Event.RESOLVED]


def test_correcting_the_references_of_the_broken_cases_resolves_the_incident():
    target = Target()
    target.run(6)
    target.scores[:20, 0] = 0
    target.run()
    target.mend()
    target.forget(slice(0, 20), 0)

    assert target.events(3) == [Event.RESOLVED]


def test_an_accepted_level_is_the_new_normal_and_is_protected_at_once():
    quiet, unlucky = Target(), Target()
    for target in (quiet, unlucky):
        target.run(12)
        target.scores[:30] = 0
        target.run(2)
        target.scores[:60] = 0
        target.run()
        target.watch.accept()
    unlucky.scores[:80] = 0

    assert quiet.run(40) == []
    assert unlucky.events() == [Event.OPENED]


def test_a_harsher_judge_is_no_regression_and_blinds_no_other_metric():
    target = Target()
    target.run(12)
    target.forget(metrics=0)
    target.scores[:, 0] *= 0.5
    target.scores[:30, 1] = 0

    [(_, finding)] = target.run()
    assert {drop.metric for drop in finding.drops} == {"recall@5"}


def test_a_changed_judge_protects_again_from_its_second_run():
    target = Target()
    target.run(12)
    target.forget(metrics=0)
    target.run()
    target.scores[::5, 0] = 0

    assert target.events() == [Event.OPENED]


def test_harder_new_cases_are_no_regression_and_hide_none():
    target = Target()
    target.run(12)
    target.forget(slice(200, None))
    target.scores[200:] = 0

    assert target.run(2) == []
    target.scores[:25] = 0
    assert target.events() == [Event.OPENED]


def test_a_drop_during_a_long_pause_is_caught_on_return():
    target = Target()
    target.run(12)
    target.now += timedelta(days=75)
    target.scores[:45] = 0

    assert target.events() == [Event.OPENED]


def test_an_incident_of_five_months_keeps_its_baseline_and_stays_open_until_mended():
    target = Target(40)
    target.run(6)
    target.scores[:10] = 0

    assert target.events(150) == [Event.OPENED]
    target.scores[:30] = 0
    assert target.events() == [Event.WORSENED]
    target.mend()
    assert target.events(3) == [Event.RESOLVED]
    assert target.run(10) == []


def test_without_extra_asks_a_break_is_still_one_incident():
    target = Target(max_extra_asks=0)
    target.run(12)
    target.scores[:30] = 0

    assert target.events(10) == [Event.OPENED]
    target.mend()
    assert target.events(3) == [Event.RESOLVED]


def test_extra_asks_enter_no_baseline():
    target = Target()
    target.run(3)
    target.watch.history = [
        replace(sheet, values=np.where(sheet.rounds[:, None] > 0, 1, sheet.values)) for sheet in target.watch.history
    ]

    assert any(sheet.rounds.any() for sheet in target.watch.history)
    assert_baselines_are_healthy(target)


def test_the_fixed_rule_alerts_at_its_distance_and_asks_nothing_extra():
    target = Target(100, fixed_drop=0.05)
    target.run(5)
    target.scores[:4] = 0
    assert target.run() == []
    target.scores[:7] = 0

    assert target.events(40) == [Event.OPENED]
    target.mend()
    assert target.events() == [Event.RESOLVED]
    assert not any(sheet.rounds.any() for sheet in target.watch.history)


@settings(max_examples=40, deadline=None)
@given(
    count=st.integers(1, 40),
    sample_size=st.integers(1, 15),
    cap=st.integers(0, 40),
    fixed_drop=st.sampled_from([None, None, 0.05]),
    days=st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 0.3, 1]), st.booleans()), min_size=1, max_size=9),
)
@pytest.mark.filterwarnings("error")
def test_any_scores_give_sound_figures_within_the_cap(count, sample_size, cap, fixed_drop, days):
    target = Target(
        count, sample_size=sample_size, max_extra_asks=cap, fixed_drop=fixed_drop, floors={"correctness": 0.5}
    )
    random = np.random.default_rng(count)
    for level, missing, forget in days:
        scores = random.binomial(2, level, target.scores.shape) / 2
        target.scores = np.where(random.random(scores.shape) < missing, np.nan, scores)
        if forget:
            target.forget(metrics=0)
        conclusion = target.conclusion()
        target.run()

        assert len(target.watch.history[-1].cases) <= sample_size + cap
        assert json.loads(json.dumps(conclusion.state)) == target.watch.state
        assert all(0 <= band.low <= band.value <= band.high <= 1 for band in conclusion.baselines.values())
        assert all(0 < size <= 1 for size in conclusion.detectable_drops.values())
        for finding in conclusion.findings:
            assert finding.summary
            assert 0 <= finding.magnitude <= 1
            assert all(-1e-9 <= drop.value <= 1 for drop in finding.drops)
