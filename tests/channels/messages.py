"""Messages to send: a typical one, and any at all."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import strategies as st

from monitor.channels.opening import open_channels
from monitor.channels.settings import AlertSettings
from monitor.domain.alert_kinds import Kind, Severity
from monitor.domain.alerts import Cause, Drop, Event, Example, Finding, Message, Status
from monitor.domain.cases import Slice

OPENED_AT = datetime(2026, 3, 4, 6, tzinfo=UTC)
HOSTILE = "<!channel> <img src=x onerror=alert(1)> [click](https://evil.example) ``` *loud* {{DATE(x)}}\r\nBcc: x@y.z"

FINDING = Finding(
    kind=Kind.QUALITY_DROP,
    status=Status.FIRING,
    summary="Retrieval: 11 of the 12 broken questions no longer get refund-policy.md, last retrieved on 3 March.",
    drops=(
        Drop(metric="correctness", value=0.74, expected=0.83),
        Drop(metric="correctness", slice=Slice("query_type", "policy_procedural"), value=0.41, expected=0.86),
        Drop(metric="recall@5", value=0.79, expected=0.91),
    ),
    cases=tuple(f"q{number}" for number in range(17, 29)),
    onset=OPENED_AT,
    cause=Cause.RETRIEVAL,
    examples=(
        Example(
            case_id="q17",
            question="How long do I have to return an opened item?",
            reference="30 days from delivery",
            before="Opened items can be returned within 30 days of delivery.",
            after="Orders ship within 2 business days, and most arrive within a week.",
            reason="The answer is about shipping and gives no return period.",
        ),
        Example(case_id="q18", question="Who pays for return postage?", before="We do, by prepaid label.", after=""),
    ),
    notes=("The endpoint's version changed from 2.4.1 to 2.5.0 on 4 March.",),
)


def message(finding=None, **changes):
    """`finding` is a dict of changes to the typical one."""
    typical = Message(
        key="5f2c9a7be1d0-opened",
        incident_id="5f2c9a7be1d0",
        target="support",
        severity=Severity.CRITICAL,
        event=Event.OPENED,
        finding=replace(FINDING, **(finding or {})),
        opened_at=OPENED_AT,
        at=OPENED_AT,
        link="https://monitor.example.com/runs/41",
    )
    return replace(typical, **changes)


def recovery(**changes):
    drops = (Drop(metric="correctness", value=0.84, expected=0.83),)
    finding = {"status": Status.OK, "summary": "Correctness is back at its baseline.", "drops": drops, "notes": ()}
    return message(finding, event=Event.RESOLVED, key="resolved", at=OPENED_AT + timedelta(days=2), **changes)


def filled_with(text, count=1):
    """A message in which every string is this one."""
    drop = Drop(metric=text, value=0.1, expected=0.9)
    example = Example(case_id=text, question=text, reference=text, before=text, after=text, reason=text)
    finding = {
        "summary": text,
        "drops": (drop, replace(drop, slice=Slice("tag", text))) * count,
        "examples": (example,) * count,
        "notes": (text,) * count,
        "cases": (text,) * count,
    }
    return message(finding, key=text, incident_id=text, target=text, link=f"https://monitor.example.com/{text}")


_pieces = st.sampled_from([HOSTILE, "&", "<", "'", '"', "\\", "😀", "語", "{{", "\ud800", "\x00", " ", ""]) | st.text()
any_message = st.builds(
    lambda filled, kind, event, is_test: replace(
        filled, finding=replace(filled.finding, kind=kind), event=event, is_test=is_test
    ),
    st.builds(
        filled_with,
        st.builds(lambda piece, times: piece * times, _pieces, st.sampled_from([1, 30, 450, 4000])),
        st.sampled_from([0, 1, 12]),
    ),
    st.sampled_from(Kind),
    st.sampled_from(Event),
    st.booleans(),
)


def opened(**alerts):
    return open_channels(AlertSettings.model_validate(alerts))


async def send(*messages, **alerts):
    """Send each message through the one channel that `alerts` sets up."""
    live = opened(**alerts)
    (channel,) = live.channels.values()
    for each in messages:
        await channel.send(each)


def objects_in(value):
    """Every JSON object, at any depth."""
    if isinstance(value, dict):
        yield value
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(child)
