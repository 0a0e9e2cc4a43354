"""Whatever a message quotes, each service gets something that it takes, in which that text is only text."""

import re

from hypothesis import example, given

from monitor.channels.pagerduty import trigger_event
from monitor.channels.slack import slack_payload
from monitor.channels.teams import teams_payload
from monitor.channels.transport import encode
from monitor.channels.webhook import webhook_payload
from tests.channels.messages import FINDING, HOSTILE, any_message, filled_with, message, objects_in


@given(any_message)
@example(filled_with("&" * 400, 12))
@example(filled_with('"' * 9000, 12))
@example(filled_with("'" * 150, 12))
def test_slack_limits_hold(alert):
    payload = slack_payload(alert)
    assert len(encode(payload)) <= 12_000
    assert len(payload["blocks"]) <= 50
    for block in payload["blocks"]:
        if "text" in block:
            assert 0 < len(block["text"]["text"].encode()) <= (150 if block["type"] == "header" else 3000)
        if "fields" in block:
            assert 0 < len(block["fields"]) <= 10
            assert all(0 < len(field["text"]) <= 2000 for field in block["fields"])


@given(any_message)
@example(filled_with(HOSTILE))
def test_nothing_quoted_is_slack_markup(alert):
    payload = slack_payload(alert)
    texts = [part for part in objects_in(payload) if isinstance(part.get("text"), str)]
    for part in texts:
        text = re.sub(r"\*<https://monitor\.example\.com/[^<>|]*\|See the \w+>\*", "", part["text"])
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", text)
        if part.get("type") == "mrkdwn":
            assert part["verbatim"]
            assert "loud" not in re.sub(r"```[^`]*```|`[^`\n]*`", "", text)


@given(any_message)
@example(filled_with(HOSTILE * 40, 12))
@example(filled_with("{{" * 200, 12))
def test_a_teams_card_is_small_and_reads_no_markdown(alert):
    payload = teams_payload(alert)
    assert len(encode(payload)) <= 20_000
    for part in objects_in(payload):
        if "text" in part:
            assert part["type"] == "TextRun"
            assert "{{" not in part["text"]


@given(any_message)
def test_pagerduty_limits_hold(alert):
    event = trigger_event(alert)
    assert 0 < len(event["payload"]["summary"]) <= 1024
    assert 0 < len(event["payload"]["source"]) <= 255
    assert len(encode(event)) < 512_000


@given(any_message)
@example(filled_with('"' * 9000, 500))
def test_a_webhook_body_is_bounded(alert):
    assert len(encode(webhook_payload(alert))) < 256_000


def test_every_layout_carries_the_whole_story():
    first = FINDING.examples[0]
    story = [FINDING.summary, "0.74", "0.83", "policy_procedural", "4 Mar 2026", FINDING.notes[0], "/runs/41"]
    story += [first.question, first.reference, first.before, first.after, first.reason, "rag-monitor accept"]
    for layout in (slack_payload, teams_payload, trigger_event, webhook_payload):
        body = encode(layout(message())).decode()
        assert [part for part in story if part not in body] == []
        assert "This is a rehearsal" in encode(layout(message(is_test=True))).decode()
