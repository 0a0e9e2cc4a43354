"""The statistics of `traffic_drop`, on simulated traffic."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit

from benchmarks.traffic_drop import DECLINES, FAITHFULNESS, ONE_TOPIC, after_fault, healthy_year, is_caught
from benchmarks.traffic_worlds import MAIN
from monitor.config.traffic import TrafficSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case, Slice
from monitor.domain.traffic import PERIODS_A_DAY, Query, start_of
from monitor.traffic.baseline import Part
from monitor.traffic.expected import Counts
from monitor.traffic.falls import decide, measure, suspected_since
from monitor.traffic.shortfalls import shortfalls
from monitor.traffic.signals import Signals
from monitor.traffic.swings import SWINGS, swing_weights, windows_share_of_swing


@pytest.mark.parametrize(("fault", "days", "weeks"), [(DECLINES, 1, 5), (FAITHFULNESS, 3, 1), (ONE_TOPIC, 2, 1)])
def test_a_fault_is_nearly_always_caught_in_time(fault, days, weeks):
    assert sum(is_caught(MAIN, fault, seed, days, at_midnight=days == 1) for seed in range(7 * weeks)) >= 6 * weeks


@pytest.mark.parametrize("records", [1000, 20_000])
def test_weekends_and_new_topics_raise_nothing(records):
    assert healthy_year(replace(MAIN, records=records, new_topic_every=10), seed=0, days=25)[0] == 0


def test_a_lasting_fault_is_one_incident_which_ends_soon_after_it():
    states = [(len(each.incidents), bool(each.open)) for each in after_fault(MAIN, DECLINES, 1, 8, lasting=20)]
    assert set(states[5:20]) == {(1, True)}
    assert states[-1] == (1, False)


def swinging(records, swing, *, starts_at=0, periods=200):
    """Counts without sampling noise, whose days swing around 0.85."""
    period = np.arange(periods)
    by_day = np.random.default_rng(0).normal(0, swing, periods)
    total = records * expit(logit(0.85) + by_day[(period + starts_at) // PERIODS_A_DAY])
    alike = dict.fromkeys(("weekend", "user_group", "version", "topic"), np.zeros(periods, int))
    return Counts(period=period, records=np.full(periods, float(records)), total=total, squares=total, **alike)


@pytest.mark.parametrize("starts_at", range(PERIODS_A_DAY))
def test_the_swing_is_found_whenever_the_services_day_starts(starts_at):
    evidence = shortfalls(swinging(2000, 0.3, starts_at=starts_at)).baseline.evidence
    assert SWINGS @ swing_weights(evidence, [])[:, 0] == pytest.approx(0.3, rel=0.2)


def test_a_thin_judged_sample_learns_its_swing_from_the_signals():
    def error(swing):
        signals = dict.fromkeys(("not_declined", "found_passages"), shortfalls(swinging(2000, swing)))
        found = measure("faithfulness", swinging(3, 0, periods=40), [], signals, ["faithfulness"])
        return np.sqrt(found.error**2 - found.sampling_error**2)[PERIODS_A_DAY - 1, 0]

    assert error(0.4) > 2 * error(0.05)


def test_one_heavily_scored_day_does_not_average_its_swing_away():
    even, uneven = np.ones((28, 1)), np.r_[[1000.0] * 4, [1] * 24][:, None]
    assert windows_share_of_swing(even, 0)[-1, 0] == pytest.approx(1 / 7)
    assert windows_share_of_swing(uneven, 0)[-1, 0] > 0.95


@pytest.mark.parametrize(("today", "is_followed_up"), [(0.85, False), (0.66, True), (0.3, False)])
def test_a_bad_sample_is_confirmed_with_more_scores_unless_it_is_beyond_doubt(today, is_followed_up):
    counts = swinging(25, 0)
    counts.total[-PERIODS_A_DAY:] = 25 * today
    measured, defaults = {"faithfulness": shortfalls(counts)}, TrafficSettings()
    assert bool(decide(measured, measured, {}, None, defaults).falls) == (today < 0.85)
    assert bool(suspected_since(measured, measured, None, defaults)) == is_followed_up


def test_a_baseline_is_fitted_again_only_when_its_counts_have_changed():
    counts = swinging(100, 0.1)
    earlier = shortfalls(counts)
    counts.total[-1] -= 20
    assert shortfalls(counts, earlier=earlier).baseline is earlier.baseline
    counts.total[100] -= 1  # late feedback
    assert shortfalls(counts, earlier=earlier).baseline is not earlier.baseline


@pytest.mark.parametrize(("scored", "status"), [(1, Status.UNKNOWN), (50, Status.OK)])
def test_one_good_score_after_a_week_with_none_is_no_recovery(scored, status):
    period, records = np.array([*range(20), 35]) * PERIODS_A_DAY, np.array([50.0] * 20 + [scored])
    alike = dict.fromkeys(("weekend", "user_group", "version", "topic"), np.zeros(21, int))
    counts = Counts(period=period, records=records, total=0.9 * records, squares=0.9 * records, **alike)
    drop = Drop(metric="faithfulness", value=0.6, expected=0.9)
    incident = SimpleNamespace(finding=Finding(kind=Kind.TRAFFIC_DROP, status=Status.FIRING, drops=(drop,)))
    measured = {"faithfulness": shortfalls(counts, frozen_at=20 * PERIODS_A_DAY)}
    assert decide(measured, ["faithfulness"], {}, incident, TrafficSettings()).status is status


@pytest.mark.parametrize(
    ("dimension", "left", "days", "status"),
    [
        ("topic", 0, 3, Status.UNKNOWN),
        ("topic", 0, 7, Status.UNWATCHED),
        ("topic", 1, 7, Status.UNWATCHED),
        ("topic", 50, 7, Status.OK),
        ("version", 0, 7, Status.OK),
    ],
)
def test_a_fallen_topic_that_vanishes_has_not_recovered(dimension, left, days, status):
    day, code = np.repeat(np.arange(20 + days), 2), np.tile([2, 3], 20 + days)
    records = np.where((day >= 20) & (code == 3), left, 50.0)
    codes = dict.fromkeys(("weekend", "user_group", "version", "topic"), 0 * day) | {dimension: code}
    counts = Counts(period=day * PERIODS_A_DAY, records=records, total=0.9 * records, squares=0.9 * records, **codes)
    drop = Drop(metric="not_declined", slice=Slice(dimension, "fallen"), value=0.5, expected=0.9)
    incident = SimpleNamespace(finding=Finding(kind=Kind.TRAFFIC_DROP, status=Status.FIRING, drops=(drop,)))
    measured = {"not_declined": shortfalls(counts, frozen_at=20 * PERIODS_A_DAY)}
    assert decide(measured, [], {Part(dimension, 3): drop.slice}, incident, TrafficSettings()).status is status


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 300), st.sampled_from([1, 3, 1000]), st.sampled_from([0, 0.5, 1]))
def test_any_counts_give_finite_figures_or_none(seed, rows, most, mean):
    random = np.random.default_rng(seed)
    period, records = random.integers(0, 60, rows), random.integers(0, most + 1, rows)
    total = random.binomial(records, mean) - (records == 0)  # late feedback has a sum and no record
    group, version, topic = random.integers(0, 3, (3, rows))
    sums = {"records": records * 1.0, "total": total * 1.0, "squares": total * 1.0}
    counts = Counts(period=period, weekend=period // 20 % 2, user_group=group, version=version, topic=topic, **sums)
    with np.errstate(divide="raise", invalid="raise"):
        found = shortfalls(counts, [None, 40, 70][seed % 3])
    assert found is None or all(np.isfinite(each).all() for each in (found.size, found.error, found.chance))


@pytest.mark.parametrize(
    ("text", "declines"),
    [
        ("I\u2019m sorry, but I don\u2019t have that information.", True),
        ("The provided documents do not mention a refund.", True),
        ("<think>I know this.</think>I am unable to answer that.", True),
        ("Dazu habe ich leider keine Informationen.", True),
        ("Please ASK  our helpdesk.", True),
        (" ", True),
        ("<think>I do not know yet.</think>It opens at nine.", False),
        ("You cannot pause a trial, and we do not charge for one.", False),
        ("It opens at nine. " * 20 + "The documents do not say when it closes.", False),
    ],
)
def test_a_decline_is_told_by_its_opening_or_the_teams_own_phrase(text, declines):
    query = Query(key="k", at=start_of(0), case=Case(id="c", question="When?"), answer=Answer(text=text))
    assert Signals(["ask our helpdesk"]).of(query)["not_declined"].value == (not declines)


@pytest.mark.parametrize(("small_topic_after", "status"), [(0.9, Status.OK), (0.6, Status.FIRING)])
def test_a_small_topic_that_fell_with_the_rest_recovers_with_it_unless_it_stays_low(small_topic_after, status):
    period, topic = np.repeat(np.arange(132), 2), np.tile([2, 3], 132)
    records = np.where(topic == 3, np.where(period // 8 == 15, 20.0, 2.0), 250.0)
    level = np.select([period < 120, period < 128, topic == 3], [0.9, 0.6, small_topic_after], 0.9)
    alike = dict.fromkeys(("weekend", "user_group", "version"), 0 * period)
    counts = Counts(
        period=period, topic=topic, records=records, total=level * records, squares=level * records, **alike
    )
    drop = Drop(metric="not_declined", value=0.6, expected=0.9)
    incident = SimpleNamespace(finding=Finding(kind=Kind.TRAFFIC_DROP, status=Status.FIRING, drops=(drop,)))
    measured, names = {"not_declined": shortfalls(counts, frozen_at=120)}, {Part("topic", 3): Slice("topic", "small")}
    assert decide(measured, [], names, incident, TrafficSettings()).status is status
