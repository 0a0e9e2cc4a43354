"""The statistics of `traffic_drop`, on simulated traffic."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.traffic_drop import DECLINES, FAITHFULNESS, ONE_TOPIC, after_fault, healthy_year, is_caught
from benchmarks.traffic_worlds import MAIN
from monitor.config.traffic import TrafficSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.traffic import PERIODS_A_DAY, Query, start_of
from monitor.traffic.expected import Counts
from monitor.traffic.falls import decide
from monitor.traffic.shortfalls import shortfalls
from monitor.traffic.signals import Signals


@pytest.mark.parametrize(("fault", "days"), [(DECLINES, 1), (FAITHFULNESS, 3), (ONE_TOPIC, 2)])
def test_a_fault_is_nearly_always_caught_in_time(fault, days):
    assert sum(is_caught(MAIN, fault, seed, days, at_midnight=days == 1) for seed in range(7)) >= 6


@pytest.mark.parametrize("records", [1000, 20_000])
def test_weekends_and_new_topics_raise_nothing(records):
    assert healthy_year(replace(MAIN, records=records, new_topic_every=10), seed=0, days=25)[0] == 0


def test_a_lasting_fault_is_one_incident_which_ends_soon_after_it():
    states = [(len(each.incidents), bool(each.open)) for each in after_fault(MAIN, DECLINES, 1, 8, lasting=20)]
    assert set(states[5:20]) == {(1, True)}
    assert states[-1] == (1, False)


@pytest.mark.parametrize(("scored", "status"), [(1, Status.UNKNOWN), (50, Status.OK)])
def test_one_good_score_after_a_week_with_none_is_no_recovery(scored, status):
    period, records = np.array([*range(20), 35]) * PERIODS_A_DAY, np.array([50.0] * 20 + [scored])
    alike = dict.fromkeys(("weekend", "user_group", "version", "topic"), np.zeros(21, int))
    counts = Counts(period=period, records=records, total=0.9 * records, squares=0.9 * records, **alike)
    drop = Drop(metric="faithfulness", value=0.6, expected=0.9)
    incident = SimpleNamespace(finding=Finding(kind=Kind.TRAFFIC_DROP, status=Status.FIRING, drops=(drop,)))
    measured = {"faithfulness": shortfalls(counts, frozen_at=20 * PERIODS_A_DAY)}
    assert decide(measured, ["faithfulness"], {}, incident, TrafficSettings()).status is status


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
