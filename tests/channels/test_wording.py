import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.channels.plain import plain_text
from monitor.channels.wording import line, word
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Drop, Event, Example
from monitor.domain.cases import Slice
from tests.channels.messages import FINDING, message, recovery


def test_the_subject_alone_says_what_fell_where_and_how_far():
    assert word(message()).subject == "[CRITICAL] Quality drop: support (correctness 0.74, baseline 0.83)"


def test_an_alert_opens_with_its_cause_and_gives_evidence_and_next_steps():
    text = plain_text(word(message()))
    assert text.startswith(FINDING.summary)
    for part in (
        "correctness in query_type=policy_procedural   0.41      0.86   -0.45",
        "Likely start: Wed 4 Mar 2026",
        FINDING.notes[0],
        "Worst cases (2 of 12)",
        "Before:   Opened items can be returned",
        "Now:      (empty answer)",
        "https://monitor.example.com/runs/41",
        "rag-monitor accept --target support",
        "rag-monitor silence --target support --for 2h",
    ):
        assert part in text


def test_a_recovery_says_how_long_it_lasted_and_asks_for_nothing():
    notice = word(recovery())
    assert notice.subject.startswith("[RESOLVED]")
    assert "2 days ago" in plain_text(notice)
    assert notice.commands == notice.cases == ()


def test_a_score_just_under_its_floor_does_not_read_as_equal_to_it():
    drops = (Drop(metric="correctness", value=0.848, expected=0.85),)
    assert "(correctness 0.848, floor 0.850)" in word(message({"kind": Kind.BELOW_FLOOR, "drops": drops})).subject


def test_many_fallen_metrics_do_not_crowd_out_the_worst_slice():
    drops = [Drop(metric=f"recall@{k}", value=0.5, expected=0.9) for k in range(1, 21)]
    drops.append(Drop(metric="mrr", slice=Slice("tag", "billing"), value=0.1, expected=0.9))
    notice = word(message({"drops": tuple(drops)}))
    assert [(row.metric, row.slice) for row in notice.rows] == [
        ("recall@1", ""),
        ("recall@20", ""),
        ("mrr", "tag=billing"),
    ]
    assert notice.rows_left_out == "and 18 more"


def test_rows_are_those_of_a_runs_table_unless_a_floor_asks_for_more():
    levels = {"correctness": 0.8, "precision@1": 0.9, "exact_match": 0.04, "mrr": 0.9, "recall@5": 0.9, "sas": 0.7}
    drops = tuple(Drop(metric=name, value=level / 2, expected=level) for name, level in levels.items())

    assert [row.metric for row in word(message({"drops": drops})).rows] == ["correctness", "recall@5", "sas"]
    assert "exact_match" in [row.metric for row in word(message({"kind": Kind.BELOW_FLOOR, "drops": drops})).rows]


def test_long_answers_are_cut_so_that_their_difference_shows():
    start = "Thank you for asking about our policy. " * 40
    example = Example(case_id="q", question="?", before=f"{start}30 days.", after=f"{start}90 days.")
    details = dict(word(message({"examples": (example,)})).cases[0].details)
    assert details["Before"].endswith("30 days.")
    assert details["Now"].endswith("90 days.")


def test_an_outage_suggests_checking_and_not_accepting():
    text = plain_text(word(message({"kind": Kind.ENDPOINT_FAILING})))
    assert "rag-monitor check --target support" in text
    assert "accept" not in text


def test_a_command_is_safe_to_paste():
    command = word(message(target="a b; $(x)")).commands[0].text
    assert shlex.split(command) == [
        "rag-monitor",
        "accept",
        "--target",
        "a b; $(x)",
        "--incident",
        message().incident_id,
    ]


def test_only_a_web_address_becomes_a_link():
    assert word(message(link="javascript:alert(1)")).link is None
    assert word(message(link="https://example.com/a b|<c>")).link.text == "https://example.com/a%20b%7C%3Cc%3E"


@pytest.mark.parametrize("kind", Kind)
@pytest.mark.parametrize("event", [Event.OPENED, Event.REMINDER, Event.ACCEPTED])
def test_every_rehearsal_says_so_first_and_suggests_no_command(kind, event):
    notice = word(message({"kind": kind}, event=event, is_test=True))
    assert notice.subject.startswith("[REHEARSAL")
    assert plain_text(notice).startswith("This is a rehearsal")
    assert notice.commands == ()


@given(st.text(st.characters(exclude_categories=())), st.integers(3, 40))
def test_quoted_text_becomes_one_line_within_its_size(text, size):
    result = line(text, size)
    assert len(result.encode()) <= size
    assert len(result.splitlines()) <= 1
