from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from monitor.detection.changed_system import system_changed, without_old_scores
from monitor.detection.changes import BehaviourChange, Signal
from monitor.detection.detector import Conclusion
from monitor.detection.settings import DetectionSettings
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Finding, Status
from monitor.domain.runs import Band, RunStatus
from monitor.domain.sheets import ScoreSheet
from monitor.incidents.lifecycle import new_incident
from monitor.run.behaviour_check import BehaviourCheck

NOW = datetime(2026, 3, 2, tzinfo=UTC)


def test_a_score_that_looks_lower_keeps_its_baseline_while_the_rest_move_on():
    ruled_out = {"sas": (0.1, 0.12), "correctness": (0.06, 0.105), "consistency": (0.2, 0.25), "mrr": (0.0, 0.03)}
    conclusion = SimpleNamespace(
        ruled_out=ruled_out, in_doubt=(), baselines={(name, None): Band(0.9, 0, 1) for name in ruled_out}
    )
    finding = system_changed([BehaviourChange(Signal.LENGTH, "Answers are longer.", 50, 100)], conclusion, 0.02)
    assert "more than 11 points in correctness is ruled out" in finding.summary
    assert finding.metrics == ("correctness",)

    def kept(at, custom=()):
        one = np.zeros(1, dtype=np.intp)
        sheet = ScoreSheet(at=at, cases=one, rounds=one, values=np.ones((1, 4)), answer_hashes=one)
        values = without_old_scores(sheet, list(ruled_out), [new_incident("support", finding, NOW)], custom).values[0]
        return [name for name, value in zip(ruled_out, values, strict=True) if value == 1]

    assert kept(NOW - timedelta(days=1)) == ["correctness"]
    assert kept(NOW) == ["sas", "correctness", "mrr"]
    assert kept(NOW, custom=["consistency"]) == list(ruled_out)
    assert kept(NOW + timedelta(days=1)) == list(ruled_out)


def weighed(metric, usual, today, *, words=160, custom=(), earlier=(), offset=False, **fields):
    """The quality finding and the notice, after a run in which the metric fired, or would have but for rises."""
    drops = (Drop(metric=metric, value=today, expected=usual),)
    firing = Finding(kind=Kind.QUALITY_DROP, status=Status.FIRING, drops=drops)
    conclusion = Conclusion(
        findings=(Finding(kind=Kind.QUALITY_DROP, status=Status.OK) if offset else firing,),
        ruled_out={metric: (usual - today, usual - today + 0.04)},
        baselines={(metric, None): Band(usual, 0, 1)},
        detectable_drops={},
        paired={},
        state={},
        offset=firing if offset else None,
        **fields,
    )
    changes = [BehaviourChange(Signal.LENGTH, "Answers have another length.", 80, words)] if words != 80 else []
    run = SimpleNamespace(status=RunStatus.MEASURED, started_at=NOW)
    state = SimpleNamespace(open_incident=lambda kind: None, changes=earlier)
    conclusion, notice = BehaviourCheck(changes, {}, custom).weighed(
        conclusion, run, [], [], state, DetectionSettings()
    )
    return conclusion.findings[0].status, notice


@pytest.mark.parametrize(
    ("custom", "lost", "status"),
    [((), False, Status.OK), (["consistency"], False, Status.FIRING), ((), True, Status.FIRING)],
)
def test_rewording_excuses_neither_a_custom_metric_nor_a_lost_document(custom, lost, status):
    assert weighed("consistency", 0.9, 0.7, custom=custom, has_lost_documents=lost)[0] is status


@pytest.mark.parametrize(
    ("words", "faithfulness", "status"),
    [
        (184, 0.88, Status.OK),  # a real prompt that GPT-4 found as well grounded as the shorter one
        (189, 0.68, Status.FIRING),  # and one that was told to ignore its sources
        (101, 0.88, Status.FIRING),
        (50, 0.92, Status.FIRING),
    ],
)
def test_faithfulness_is_compared_as_at_the_old_length(words, faithfulness, status):
    assert weighed("faithfulness", 0.98, faithfulness, words=words)[0] is status


@pytest.mark.parametrize(("correctness", "status"), [(0.81, Status.OK), (0.79, Status.OK), (0.77, Status.FIRING)])
def test_after_a_rewording_broken_cases_page_only_if_correctness_fell_in_all(correctness, status):
    assert weighed("correctness", 0.8, correctness)[0] is status


@pytest.mark.parametrize(
    ("metric", "days_ago", "told"), [("faithfulness", 1, False), ("correctness", 1, True), ("faithfulness", 40, True)]
)
def test_a_score_that_kept_its_baseline_is_not_reported_again_as_another_change(metric, days_ago, told):
    _, first = weighed("faithfulness", 0.9, 0.78, words=60, offset=True)
    earlier = [new_incident("support", first, NOW - timedelta(days=days_ago))]

    status, notice = weighed(metric, 0.9, 0.78, words=80, offset=True, earlier=earlier)

    assert first.metrics == ("faithfulness",)
    assert (status, notice is not None) == (Status.OK, told)
