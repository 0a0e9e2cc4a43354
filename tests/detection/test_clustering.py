import numpy as np

from benchmarks.derailing import measure
from monitor.detection.clustering import design_effect, discounted
from monitor.detection.sampling import conversation_numbers
from monitor.domain.cases import Case


def test_only_turns_that_share_a_group_and_a_conversation_count_for_less():
    cases = [Case(id=f"{name}{at}", question="?", conversation=name) for name in ("a", "b", None) for at in range(3)]
    members = np.array([[1] * 6 + [0] * 3, [1, 0, 0] * 3, [0] * 6 + [1] * 3, [0] * 9], dtype=float).T
    effects = design_effect(conversation_numbers(cases), members)

    assert effects.tolist() == [1.5, 1, 1, 1]
    assert discounted(np.full(4, 0.00135), effects).round(4).tolist() == [0.0072, 0.0014, 0.0014, 0.0014]


def test_conversations_that_derail_by_chance_raise_no_alarm_and_a_real_fault_still_does():
    as_separate_cases, _ = measure(10, 8, targets=8, days=20, seed=0, known=False)

    assert as_separate_cases > 0
    assert measure(10, 8, targets=8, days=20, seed=0, known=True) == (0, 8)
