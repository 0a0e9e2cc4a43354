from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Event
from tests.detection.scripted import Target


def test_a_target_far_under_its_floor_alerts_on_its_first_run():
    target = Target(floors={"correctness": 0.85})
    target.scores[:90] = 0

    [(_, finding)] = target.run()
    assert finding.kind is Kind.BELOW_FLOOR
    assert finding.summary == "correctness is 0.630, under its floor of 0.85."


def test_a_floor_is_held_against_the_whole_panel_and_not_the_days_subset():
    on_it, under_it = Target(floors={"correctness": 0.9}), Target(floors={"correctness": 0.91})

    assert on_it.run(12) == []
    assert under_it.events(12) == [Event.OPENED]


def test_removing_a_floor_withdraws_its_alert_and_claims_no_recovery():
    target = Target(floors={"correctness": 0.99})
    target.run(2)
    target.watch.settings = target.watch.settings.model_copy(update={"floors": {}})

    assert target.events() == [Event.WITHDRAWN]
