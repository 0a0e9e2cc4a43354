from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.alerts import Status
from monitor.domain.traffic import Day, Drawn, Graded, TrafficRow
from monitor.traffic import coverage_rise
from monitor.traffic.scores import MAX_GROUPS, choose, group_scores, predictions
from monitor.traffic.topics import nearest, representatives

START, NOW = date(2026, 3, 2), datetime(2026, 3, 2, tzinfo=UTC)


def firing_days(shares, records=500, seed=0):
    chance, days, firing = np.random.default_rng(seed), {}, []
    for number, share in enumerate(shares):
        today = START + timedelta(days=number)
        days[today] = Day(records, records, int(chance.binomial(records, share)))
        if coverage_rise.status(coverage_rise.clearest_rise(days, today), 0.05, is_open=False) is Status.FIRING:
            firing.append(number)
    return firing


@pytest.mark.parametrize("records", [20, 200, 1000])
def test_a_hundred_unchanged_days_raise_no_notice(records):
    assert not firing_days([0.2] * 100, records)


def test_a_sudden_rise_is_noticed_that_day_and_a_slow_one_once_it_adds_up():
    assert firing_days([0.1] * 10 + [0.25])[0] == 10
    assert 30 < firing_days(np.linspace(0.1, 0.25, 150))[0] < 100


def test_weekends_that_always_differ_are_learned():
    assert not [day for day in firing_days([0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.2] * 12) if day > 7]


def test_adopting_a_draft_is_no_rise_though_it_covered_its_own_records_best():
    days = {START: Day(500, 500, 0, self_covered=100), START + timedelta(days=1): Day(500, 500, 100)}
    assert coverage_rise.status(coverage_rise.clearest_rise(days, max(days)), 0.05, is_open=False) is Status.OK


def test_a_day_without_traffic_is_no_recovery():
    days = {START: Day(500, 500, 50), START + timedelta(days=1): Day(500, 500, 200)}
    rise = coverage_rise.clearest_rise(days, START + timedelta(days=20), open_since=START + timedelta(days=1))
    assert coverage_rise.status(rise, 0.05, is_open=True) is Status.UNKNOWN


def clustered(sizes):
    chance, topics = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    vectors = np.eye(64)[topics] + chance.normal(0, 0.05, (len(topics), 64))
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32), topics


@given(st.lists(st.integers(1, 30), min_size=1, max_size=12), st.integers(0, 40))
def test_a_draw_is_distinct_and_as_large_as_it_can_be(sizes, size):
    vectors, _ = clustered(sizes)
    chosen = representatives(vectors, np.ones(len(vectors)), size, near=0.5)
    assert len(set(chosen)) == len(chosen) == min(size, len(vectors))


def test_rare_topics_get_a_question_and_covered_ones_get_none():
    vectors, topics = clustered([300, 100, 10, 4])
    weights = 1 + 3.0 * (topics > 1)
    assert set(topics[representatives(vectors, weights, 6, near=0.5)]) == {0, 1, 2, 3}
    already = nearest(vectors, vectors[:1])
    assert topics[representatives(vectors, weights, 1, near=0.5, already=already)] == [1]


def test_extra_records_for_feedback_and_small_groups_leave_the_overall_score_fair():
    records = [TrafficRow(n, NOW, "rare" if n >= 990 else "usual", n % 10 == 9, None) for n in range(1000)]
    chosen = choose(records, 100)
    graded = [Graded(records[n], why, {"faithfulness": float(n % 10 != 9)}) for n, why in chosen.items()]
    scores = {each.user_group: each for each in group_scores(graded)}
    (prediction,) = predictions(graded)

    assert len(chosen) == 150
    assert (scores["all"].mean.value, scores["all"].scored, scores["rare"].scored) == (0.9, 100, 10)
    assert prediction.with_signal > 20
    assert 0.8 < prediction.auroc.low < prediction.auroc.value == 1


def test_a_score_unrelated_to_feedback_has_an_interval_that_holds_chance():
    graded = [
        Graded(TrafficRow(n, NOW, None, None, n % 3 == 0 or None), Drawn.RANDOM, {"m": n % 2}) for n in range(120)
    ]
    (prediction,) = predictions(graded)
    assert prediction.signal == "asked_again"
    assert prediction.auroc.low < 0.5 < prediction.auroc.high


def test_the_number_of_groups_is_bounded():
    graded = [Graded(TrafficRow(n, NOW, f"g{n % 100}", None, None), Drawn.RANDOM, {"m": 1}) for n in range(1000)]
    assert len(list(group_scores(graded))) == MAX_GROUPS + 1
