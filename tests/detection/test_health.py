import random
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.detection import health
from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Score, Skipped
from monitor.domain.runs import Ask, Run, RunStatus, Trigger
from monitor.domain.summaries import mean_with_interval, summarised
from monitor.grading import drift

BLANK = Run(target="t", trigger=Trigger.MANUAL, status=RunStatus.RUNNING, started_at=datetime(2026, 3, 2, tzinfo=UTC))


def ask(grade, seconds=1.0, query_type=None):
    case = Case(id="a", question="?", query_type=query_type)
    if grade is None:
        return Ask(case=case, reply=Unanswered("It answered 503."))
    return Ask(case=case, reply=Answer(text="!", latency_seconds=seconds), grades={"correctness": grade})


def run_of(asks):
    return summarised(BLANK, asks, ["correctness"], pass_marks={}, min_coverage=0.9)


def timed(seconds):
    return run_of([ask(Score(1), seconds)])


def test_skipped_and_failed_grades_enter_no_mean():
    grades = [Score(1), Score(0.5), Score(0), Score(1), Skipped("no reference"), Failed("timeout")]
    run = run_of([ask(grade, query_type="ab"[index % 2]) for index, grade in enumerate(grades)])

    overall, a, b = run.summaries
    assert (overall.mean.value, overall.median, overall.pass_rate) == (0.625, 0.75, 0.5)
    assert (overall.scored, overall.skipped, overall.failed) == (4, 1, 1)
    assert (a.mean.value, b.mean.value) == (0.5, 0.75)


def test_a_run_in_which_no_metric_applies_has_not_measured():
    run = run_of([ask(Skipped("the case has no reference answer"))])
    assert run.status == "unmeasured"
    assert "no reference answer" in run.note


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_an_interval_holds_its_mean_and_is_never_certain(values):
    band = mean_with_interval(values)
    assert 0 <= band.low <= band.value <= band.high <= 1
    assert band.low < band.high


@given(st.integers(0, 100), st.integers(0, 50), st.integers(0, 50), st.integers(1, 300))
def test_a_run_that_loses_too_many_cases_always_alerts(unanswered, broken, over_budget, graded):
    grades = [None] * unanswered + [Failed("x")] * broken + [Failed("x", True)] * over_budget + [Score(1)] * graded
    run = run_of(asks := [ask(grade) for grade in grades])
    findings = [health.endpoint_failing(run, asks, 0.9), *health.judge_failing(run, asks, 0.9)]

    firing = {finding.kind for finding in findings if finding.status == "firing"}
    assert firing if run.status == "unmeasured" else firing <= {"budget_exhausted"}


@pytest.mark.parametrize(
    ("usual", "today", "is_open", "status"),
    [
        (1, 1.8, False, "ok"),
        (1, 2.5, False, "firing"),
        (1, 1.8, True, "firing"),
        (1, 1.2, True, "ok"),
        (0.01, 0.1, False, "ok"),
    ],
)
def test_slow_means_twice_the_usual_and_long_enough_to_notice(usual, today, is_open, status):
    assert health.endpoint_slow(timed(today), [timed(usual)] * 10, is_open=is_open, limit=None).status == status


def test_a_latency_limit_applies_from_the_first_run():
    assert health.endpoint_slow(timed(3), [], is_open=False, limit=2).status == "firing"


@pytest.mark.parametrize("spread", [0.1, 0.2, 0.5])
def test_ten_years_of_an_endpoint_whose_speed_wanders_raise_no_alert(spread):
    draw = random.Random(1)
    days = [timed(2 * draw.lognormvariate(0, spread)) for _ in range(3650)]
    found = [
        health.endpoint_slow(run, days[max(n - 30, 0) : n], is_open=False, limit=None) for n, run in enumerate(days)
    ]
    assert {finding.status for finding in found} == {"ok"}


def test_ten_years_of_a_judge_that_wavers_on_a_fifth_of_its_rulings_raise_no_drift():
    draw = random.Random(1)

    def graded():
        return [{"correctness": Score(float(draw.random() < 0.8))} for _ in range(10)]

    anchors = drift.freeze([ask(grades["correctness"]) for grades in graded()], {"correctness": "1"})
    for _ in range(3650):
        regradings = [graded() for _ in range(drift.REGRADINGS)]
        assert drift.judge_drift(anchors, regradings).status == "ok"
        anchors = list(map(drift.learn, anchors, regradings[0]))
