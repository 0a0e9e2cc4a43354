"""Small doses of the simulated worlds. `benchmarks.detection` measures the same things closely."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from scipy.special import pdtrc

from benchmarks.detection import BLUR, BREAK_5, CREEP, RESHUFFLE, SLICE, Monitor, days_to_catch, healthy
from benchmarks.worlds import MAIN, Fault, System, World
from monitor.detection.budget import NEAR_MISSES_A_YEAR, NearMisses
from monitor.detection.drill import drill
from monitor.detection.evidence import tail
from monitor.detection.settings import DetectionSettings
from monitor.detection.simulation import Simulation
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Event
from monitor.domain.cases import Case
from monitor.domain.errors import InputError, MeasurementError


def watched(days, world=MAIN, **settings):
    system = System(world, 11)
    watch = replace(Monitor(system).simulation, settings=DetectionSettings(**settings))
    told = [news for now in system.days(days) for news in watch.run(now, system.answer)]
    return system, watch, told


def drill_on(watch, **options):
    return drill(**vars(watch), **options)


@pytest.mark.parametrize("world", [MAIN, World(cached=True), World(scores="continuous")])
def test_a_healthy_year_stays_within_the_false_alarm_budget(world):
    assert healthy(world, years=1, seed=11).incidents <= 1


def test_false_alarms_are_no_commoner_than_measured():
    """At the default budget they are too rare to count in a test. They grow with it, and here a year has 30."""
    system, watch, _ = watched(0, false_alarms_per_year=365)
    opened = 0
    for now in system.days(365):
        opened += sum(event is Event.OPENED for event, _ in watch.run(now, system.answer))
        if watch.open_incidents:
            watch.accept()

    assert 15 <= opened <= 55


def test_near_misses_set_the_bar():
    def after_a_year(every):
        count = NearMisses()
        for day in range(365):
            count = count.after_run(near=day % every == 0, runs_per_day=1)
        return count.bar(1)

    assert after_a_year(7) < 1 < NearMisses().bar(1) < after_a_year(180) < after_a_year(1000) <= NEAR_MISSES_A_YEAR


def test_a_reshuffle_seldom_pages():
    days = days_to_catch(MAIN, {RESHUFFLE: 2}, trials=4, seed=11, repeats=10)[RESHUFFLE]

    assert np.isfinite(days).mean() <= 0.1


def test_breaks_blur_creep_and_slices_are_caught_through_noise():
    found = days_to_catch(MAIN, {BREAK_5: 1, BLUR: 7, CREEP: 30, SLICE: 3}, trials=10, seed=11)

    assert all(np.isfinite(days).sum() >= 8 for days in found.values())


def test_a_noisy_break_is_one_incident_and_resolves_within_three_healthy_runs():
    system, watch, _ = watched(40)
    system.inject(Fault("break", 8))
    during = [event for now in system.days(20) for event, _ in watch.run(now, system.answer)]
    system.mend()
    after = [event for now in system.days(3) for event, _ in watch.run(now, system.answer)]

    assert (during, after) == ([Event.OPENED], [Event.RESOLVED])


def test_a_noisy_target_that_sits_on_its_floor_does_not_flap():
    world = World(churn=0)
    _, _, told = watched(120, world, floors={"correctness": System(world, 11).chances[:, 0].mean()})

    assert sum(finding.kind is Kind.BELOW_FLOOR for _, finding in told) <= 2


def test_most_healthy_days_fall_inside_the_baseline_band():
    system, watch, _ = watched(15)
    inside = []
    for now in system.days(60):
        detector, sheet = watch.ask_all(now, system.answer)
        band = detector.conclude().baselines["correctness", None]
        inside.append(band.low <= sheet.values[sheet.rounds == 0, 0].mean() <= band.high)
        watch.run(now, system.answer)

    assert np.mean(inside) >= 0.9
    assert band.high - band.low < 0.16


def test_a_target_grows_more_sensitive_with_history():
    sizes = []
    for days in (1, 9, 40):
        system, watch, _ = watched(days)
        sizes.append(watch.ask_all(next(system.days(1)), system.answer)[0].conclude().detectable_drops["correctness"])

    assert 0.25 > sizes[0] > sizes[1] > sizes[2] > 0.02
    assert sizes[2] < 0.06


def test_the_tail_of_rare_events_is_the_poisson_one():
    rate = np.array([0.4])

    assert tail(5 - rate, rate, rate) == pytest.approx(pdtrc(4, rate))


def test_a_drill_finds_larger_drops_and_more_cases_easier():
    result = drill_on(watched(30, World(cases=50))[1])
    caught = {(outcome.scale, outcome.drop): outcome for outcome in result.outcomes}

    assert (result.metric, result.runs, result.cases) == ("correctness", 30, 50)
    assert caught[1, 0.03].first_run < caught[1, 0.05].first_run < caught[1, 0.2].first_run == 1
    assert caught[2, 0.05].first_run > caught[1, 0.05].first_run
    assert all(outcome.first_run <= outcome.within_three <= outcome.within_seven for outcome in result.outcomes)


def test_a_drill_needs_a_history_and_a_metric_of_the_target():
    with pytest.raises(MeasurementError, match="none yet"):
        drill_on(watched(0)[1])
    with pytest.raises(InputError, match="no metric 'speed'"):
        drill_on(watched(1)[1], metric="speed")


def test_a_large_drop_after_a_short_history_is_mostly_looked_into_and_no_drop_never():
    def asks_every_case(seed, last_level):
        chance, cases = np.random.default_rng(seed), [Case(id=str(n), question=str(n)) for n in range(200)]
        simulation = Simulation(settings=DetectionSettings(), cases=cases, metrics=list("abcd"))
        for day, level in enumerate((0.6, 0.6, 0.6, last_level), 1):

            def answer(asked, level=level):
                ratings = chance.binomial(4, [level, 0.6, 0.6, 0.6], (len(asked), 4))
                return ratings / 4, chance.integers(1, 2**40, len(asked))

            detector, sheet = simulation.ask_all(datetime(2026, 1, day, tzinfo=UTC), answer)
            simulation.keep(sheet, *detector.decide())
        return len(set(sheet.cases)) == len(cases)

    assert sum(asks_every_case(seed, 0.45) for seed in range(40)) >= 25
    assert not any(asks_every_case(seed, 0.6) for seed in range(40))
