import pytest

from monitor.domain.alerts import Event, Status
from tests.detection.scripted import Target

FAILING = slice(9, None, 10)  # 30 cases


def changed(broken, mended):
    target = Target()
    target.run(12)
    target.scores[[n for n in range(300) if n % 10 != 9][:broken]] = 0
    target.scores[FAILING][:mended] = 1
    return target


def test_as_many_cases_mended_as_broken_is_no_drop_then_or_later():
    target = changed(broken=25, mended=25)
    conclusion = target.conclusion()

    assert conclusion.findings[0].status is Status.OK
    assert len(conclusion.offset.cases) == 25
    drop, bound = conclusion.ruled_out["correctness"]
    assert drop == pytest.approx(0)
    assert 0.03 < bound < 0.05
    assert target.run(50) == []


@pytest.mark.parametrize(("broken", "mended"), [(8, 0), (20, 3), (70, 30)])
def test_falls_that_outweigh_the_rises_page_with_their_net_size(broken, mended):
    [(_, finding)] = changed(broken, mended).run()

    overall = next(drop for drop in finding.drops if drop.slice is None)
    assert overall.expected - overall.value == pytest.approx((broken - mended) / 300)


def test_a_break_on_the_day_after_a_reshuffle_pages():
    target = changed(broken=25, mended=25)
    target.run()
    target.scores[200:250] = 0

    assert target.events() == [Event.OPENED]


def test_an_incident_ends_when_an_equal_system_takes_the_place_of_the_broken_one():
    target = changed(broken=60, mended=0)
    target.run()
    target.scores[20:] = target.healthy[20:]
    target.scores[FAILING][:20] = 1

    assert target.events(4) == [Event.RESOLVED]


def test_a_case_that_has_failed_before_can_be_shown_to_be_broken():
    target = Target(30)
    target.run(10)
    target.scores[:4, 0] = 0
    target.watch.settings = target.watch.settings.model_copy(update={"min_drop": 1})
    target.run()
    target.mend()
    target.run(12)
    target.watch.settings = target.watch.settings.model_copy(update={"min_drop": 0.02})
    target.scores[:4, 0] = 0
    asked = iter(range(1, 10_000))

    def reworded(cases):
        return target.answer(cases)[0], cases + 1000 * next(asked)

    detector, _ = target.watch.ask_all(target.now + (target.now - target.watch.history[-2].at), reworded)
    assert set(detector.conclude().findings[0].cases) == {"q0", "q1", "q2", "q3"}
