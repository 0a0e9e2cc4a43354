from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Event, Finding, Heard, Milestone, Status
from monitor.incidents.lifecycle import advance

START = datetime(2026, 3, 2, 6, tzinfo=UTC)


def fall(cause=Cause.RETRIEVAL, *, scale=1, lesser=(), **lost):
    drops = [
        Drop(metric=name.replace("_at_", "@"), value=scale * (1 - share), expected=scale)
        for name, share in lost.items()
    ]
    return Finding(
        kind=Kind.QUALITY_DROP,
        status=Status.FIRING,
        drops=tuple(drops),
        magnitude=scale * max(lost.values()),
        cause=cause,
        lesser_causes=lesser,
    )


def daily(*findings, silenced=(), remind_after=timedelta.max, stored=lambda incident: incident):
    """The event of each day, and the incident after the last."""
    events, still_open = [], []
    for day, finding in enumerate(findings):
        now = START + timedelta(days=day)
        (step,) = advance(
            "support", still_open, [finding], now=now, remind_after=remind_after, silenced=day in silenced, run_id=day
        )
        events.append(step.event)
        still_open = [stored(step.incident)]
    return events, step.incident


def test_a_small_new_metric_takes_two_runs_and_is_dated_from_the_first():
    both = fall(recall_at_3=0.1, faithfulness=0.06)
    events, incident = daily(fall(recall_at_3=0.1), both, both, both)

    assert events == [Event.OPENED, None, Event.WORSENED, None]
    news = incident.timeline[-1].news
    assert (news.metrics, news.first_seen) == (("faithfulness",), START + timedelta(days=1))


def test_another_way_to_count_the_same_documents_is_no_news():
    more = fall(recall_at_3=0.2, mrr=0.2, ndcg_at_5=0.22)
    assert daily(fall(recall_at_3=0.2), more, more)[0] == [Event.OPENED, None, None]


def test_a_metric_that_collapses_behind_a_larger_drop_is_news_at_once():
    events, _ = daily(fall(recall_at_3=1, correctness=0.1), fall(recall_at_3=1, correctness=0.9))
    assert events == [Event.OPENED, Event.WORSENED]


def test_a_large_drop_can_still_get_worse():
    assert daily(fall(correctness=0.7), fall(correctness=1))[0] == [Event.OPENED, Event.WORSENED]


def test_another_judges_scale_neither_makes_a_drop_worse_nor_hides_that_it_is():
    assert daily(fall(correctness=0.4, scale=0.5), *[fall(correctness=0.4)] * 2)[0] == [Event.OPENED, None, None]
    assert daily(fall(correctness=0.4), fall(correctness=1, scale=0.5))[0] == [Event.OPENED, Event.WORSENED]


def test_a_small_fault_that_follows_a_large_one_is_announced_and_so_is_its_growth():
    events, _ = daily(fall(correctness=1), *(fall(Cause.GENERATION, correctness=share) for share in (0.2, 0.2, 0.6)))
    assert events == [Event.OPENED, Event.WORSENED, None, Event.WORSENED]


def test_a_cause_that_only_takes_the_lead_for_a_day_is_no_news():
    mixed = fall(Cause.GENERATION, lesser=(Cause.RETRIEVAL,), correctness=0.1)
    usual, unknown = fall(correctness=0.1), fall(Cause.UNKNOWN, correctness=0.1)
    assert daily(usual, mixed, usual, unknown, unknown, mixed, mixed)[0] == [Event.OPENED, *[None] * 5, Event.WORSENED]


def test_what_changed_under_a_silence_is_announced_after_it_only_if_it_lasts():
    small, large = fall(correctness=0.1), fall(correctness=0.8)
    assert daily(small, large, large, silenced={1})[0] == [Event.OPENED, None, Event.WORSENED]

    events, incident = daily(small, large, small, silenced={1})
    assert events == [Event.OPENED, None, None]
    assert (incident.worst.milestone, incident.worst.finding) == (Milestone.WORST, large)


def test_an_incident_that_opened_under_a_silence_keeps_what_was_alerted_after_it():
    _, incident = daily(fall(correctness=0.3), fall(Cause.GENERATION, correctness=0.3), silenced={0})
    assert [(each.milestone, each.silenced, each.finding.cause) for each in incident.timeline] == [
        (Milestone.OPENED, True, Cause.RETRIEVAL),
        (Milestone.ANNOUNCED, False, Cause.GENERATION),
    ]


def test_an_incident_from_the_first_release_is_not_announced_again_for_what_it_had_said():
    same = fall(correctness=0.3, recall_at_3=0.3)
    events, _ = daily(same, same, same, stored=lambda incident: replace(incident, heard=Heard(), timeline=()))
    assert events == [Event.OPENED, None, None]


edge = st.floats(0.03, 0.07)
noisy_days = st.builds(
    lambda cause, main, others: fall(cause, correctness=main, **others),
    st.sampled_from([Cause.RETRIEVAL, Cause.GENERATION, Cause.UNKNOWN]),
    st.floats(0.09, 0.13),
    st.fixed_dictionaries({}, optional={"faithfulness": edge, "recall_at_3": edge, "mrr": edge}),
)


@given(st.lists(noisy_days, min_size=20, max_size=60))
def test_whatever_comes_and_goes_at_the_edge_of_detection_is_announced_once_at_most(findings):
    _, incident = daily(*findings, remind_after=timedelta(days=7))
    news = [entry.news for entry in incident.timeline if entry.news]
    named = [name for each in news for name in (*each.metrics, each.cause) if name]

    assert len(named) == len(set(named))
    assert len(news) <= len(named) <= 4
