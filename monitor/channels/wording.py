"""What a message says, written once. Channels only lay a `Notice` out."""

import os.path
import shlex
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import quote

from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Drop, Event, Example, Finding, Message
from monitor.domain.metrics import (
    Role,
    metric_named,
)
from monitor.domain.runs import distinct, is_idle
from monitor.domain.text import UNPRINTABLE, counted, moment, shown_change
from monitor.domain.traffic import TRAFFIC_TOPIC

MAX_RETRIEVAL_METRICS = 2
MAX_METRICS, MAX_SLICES, MAX_NOTES, MAX_CASES, MAX_LINK = 6, 4, 6, 3, 500

_CAUSES = {
    Cause.RETRIEVAL: "Retrieval",
    Cause.GENERATION: "Generation (same passages, worse answers)",
    Cause.REFUSALS: "More refusals",
    Cause.SOURCES_CHANGED: "Sources changed (references may be stale)",
    Cause.TOOLS: "Tools",
    Cause.CONVERSATION: "Conversations (earlier turns may be lost)",
    Cause.JUDGE: "The judge, not the RAG system",
    Cause.UNKNOWN: "Unknown",
}
_STATES = {
    Event.REMINDER: "Still open",
    Event.WORSENED: "Worse",
    Event.RESOLVED: "Resolved",
    Event.ACCEPTED: "Accepted",
    Event.WITHDRAWN: "Withdrawn",
}

Tone = Literal["critical", "warning", "info", "good", "rehearsal"]


class MetricRow(NamedTuple):
    metric: str
    slice: str  # empty for all cases
    today: str
    expected: str
    change: str


class Labelled(NamedTuple):
    label: str
    text: str


class WorstCase(NamedTuple):
    id: str
    question: str
    details: tuple[Labelled, ...]
    trace: str = ""  # its address, safe in any markup


@dataclass(frozen=True, slots=True, kw_only=True)
class Notice:
    """Every string is one line of bounded length, and none is escaped."""

    tone: Tone
    state: str
    title: str
    subject: str
    rehearsal: str  # the warning that this is one; empty in a real alert
    lead: str
    columns: MetricRow
    rows: tuple[MetricRow, ...]
    rows_left_out: str
    facts: tuple[Labelled, ...]
    notes: tuple[str, ...]
    cases_heading: str
    cases: tuple[WorstCase, ...]
    link: Labelled | None
    commands: tuple[Labelled, ...]
    footer: str


def line(text: str, max_bytes: int) -> str:
    """One printable line, so that quoted text cannot forge lines of ours. Bytes bound every service's way to count."""
    encoded = " ".join(UNPRINTABLE.sub(" ", text).split()).encode()
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max(max_bytes - 3, 0)].decode(errors="ignore").rstrip() + "…"


def title_of(finding: Finding) -> str:
    return "Questions the eval set lacks" if finding.topic == TRAFFIC_TOPIC else finding.kind.traits.title


def word(message: Message, room: float = 1) -> Notice:
    """`room` below 1 shortens quoted text, for a service that takes less."""
    finding, closes = message.finding, message.event.closes
    state = _STATES.get(message.event, message.severity.capitalize())
    if message.news and not message.news.is_worse:
        state = "New cause"
    if message.is_test:
        state = f"Rehearsal, {state.lower()}"
    target = line(message.target, 100)
    trouble = title_of(finding)
    title = f"{trouble}: {target}" if target else trouble
    against = "Floor" if finding.kind is Kind.BELOW_FLOOR else "Baseline"
    shown = _telling(finding)
    left_out = 0 if closes else len(finding.drops) - len(shown)
    cases = () if closes else tuple(_worst_case(example, room) for example in finding.examples[:MAX_CASES])
    is_of_traffic = finding.kind is Kind.TRAFFIC_DROP
    tone: Tone = "info" if message.event is Event.WITHDRAWN else "good" if closes else message.severity.value
    return Notice(
        tone="rehearsal" if message.is_test else tone,
        state=state,
        title=title,
        subject=f"[{state.upper()}] {title}{_headline_figure(finding, against)}",
        rehearsal="This is a rehearsal. It reports no real trouble and needs no action." if message.is_test else "",
        lead=line(finding.summary, int(300 + 400 * room)) or f"{title}.",
        columns=_columns(message, against),
        rows=tuple(_row(drop, room) for drop in shown),
        rows_left_out=f"and {left_out} more" if left_out else "",
        facts=_facts(message),
        notes=tuple(filter(None, (line(note, int(400 * room)) for note in finding.notes[:MAX_NOTES]))),
        cases_heading=("Examples" if finding.kind.traits.told_once or is_of_traffic else "Worst cases")
        + (f" ({len(cases)} of {len(finding.cases)})" if finding.cases[len(cases) :] else ""),
        cases=cases,
        link=_link(message),
        commands=() if closes or message.is_test or not target else _commands(finding, target, message.incident_id),
        footer=f"rag-monitor · incident {line(message.incident_id, 40)} · {moment(message.at, weekday=True)}",
    )


def _telling(finding: Finding) -> list[Drop]:
    """The drop that the subject names, those of the metrics that a run's table would show, and the worst slices."""
    names = list(finding.metrics)
    if finding.kind is not Kind.BELOW_FLOOR:  # a floor is there because somebody wants to hear of it
        moved = [drop.metric for drop in finding.drops if not is_idle(drop.metric, (drop.value, drop.expected))]
        names = list(dict.fromkeys([*names[:1], *distinct(moved)]))
    # Retrieval metrics fall together, and ten rows of them would crowd out the rest.
    alike = [name for name in names if metric_named(name).role is Role.RANKING][MAX_RETRIEVAL_METRICS:]
    overall = [drop for name in names for drop in finding.drops if drop.metric == name and not drop.slice]
    slices = [drop for drop in finding.drops if drop.slice]
    slices[1:] = [drop for drop in slices[1:] if drop.metric in names]
    return [drop for drop in overall if drop.metric not in alike][:MAX_METRICS] + slices[:MAX_SLICES]


def _columns(message: Message, against: str) -> MetricRow:
    if message.finding.kind is Kind.JUDGE_DRIFT:
        return MetricRow("Control answers", "", "Now", "Before", "Change")
    if message.finding.kind is Kind.TRAFFIC_DROP:
        return MetricRow("Metric", "", "Now", against, "Change")
    # A reminder may fall on a day that could not be measured.
    return MetricRow("Metric", "", "Latest" if message.event is Event.REMINDER else "Today", against, "Change")


def _row(drop: Drop, room: float) -> MetricRow:
    # A score just under its floor must not read as equal to it.
    places = 3 if 0 < drop.expected - drop.value < 0.01 else 2
    today, expected = round(drop.value, places), round(drop.expected, places)
    width = int(20 + 40 * room)
    return MetricRow(
        line(drop.metric, width),
        line(str(drop.slice or ""), width),
        f"{today:.{places}f}",
        f"{expected:.{places}f}",
        f"{shown_change(drop.value, drop.expected, places):+.{places}f}",
    )


def _headline_figure(finding: Finding, against: str) -> str:
    if not finding.drops or finding.kind is Kind.JUDGE_DRIFT:
        return ""
    row = _row(finding.drops[0], room=0.5)
    where = f" in {row.slice}" if row.slice else ""
    return f" ({row.metric} {row.today}{where}, {against.lower()} {row.expected})"


def _facts(message: Message) -> tuple[Labelled, ...]:
    finding, facts = message.finding, []
    if message.news:
        facts.append(Labelled("What changed", line(str(message.news), 400)))
    if not message.event.closes:
        if finding.cause:
            facts.append(Labelled("Likely cause", _CAUSES[finding.cause]))
        # That day is the incident's, and a new cause has a date of its own.
        if finding.onset and not (message.news and message.news.cause):
            facts.append(Labelled("Likely start", moment(finding.onset, weekday=True)))
    if message.event is not Event.OPENED:
        facts.append(Labelled("Opened", f"{moment(message.opened_at, weekday=True)} ({_age(message)} ago)"))
    return tuple(facts)


def _worst_case(example: Example, room: float) -> WorstCase:
    size = int(400 * room)
    before, after = example.before, example.after
    if before is not None and before != after and len(line(after, 2 * size).encode()) > size:
        # Long answers often differ only late: cut from the start, they would look the same.
        shared = os.path.commonprefix([before, after])  # noqa: RUF071 (text, not paths)
        if (start := shared.rfind(" ", 0, max(len(shared) - size // 8, 0))) > size // 8:
            before, after = f"…{before[start:]}", f"…{after[start:]}"
    details = [
        ("Expected", line(example.reference or "", size)),
        ("Before", "" if before is None else line(before, size) or "(empty answer)"),
        ("Answer" if example.record_id else "Now", line(after, size) or "(empty answer)"),
        ("Why", line(example.reason, size)),
    ]
    return WorstCase(
        line(example.case_id, int(20 + 60 * room)),
        line(example.question, size) or "(no question)",
        tuple(Labelled(label, text) for label, text in details if text),
        safe_link(example.trace_url) if room else "",
    )


def safe_link(address: str | None) -> str:
    """Quoted, a URL holds nothing that ends a link in any channel's markup. Empty if it is unfit to send."""
    url = quote(address or "", safe="%/:?=&#+,;@[]", errors="replace")
    return url if url.startswith(("http://", "https://")) and len(url) <= MAX_LINK else ""


def _link(message: Message) -> Labelled | None:
    if not (url := safe_link(message.link)):
        return None
    has_answers = message.finding.cases or any(example.record_id for example in message.finding.examples)
    return Labelled("See the answers" if has_answers else "See the details", url)


def _commands(finding: Finding, target: str, incident_id: str) -> tuple[Labelled, ...]:
    kind, option = finding.kind, f"--target {shlex.quote(target)}"
    if kind is Kind.MONITOR_FAILING:
        return (Labelled("Find what to fix", "rag-monitor check"),)
    if kind.traits.told_once:
        return ()
    accept = f"rag-monitor accept {option} --incident {shlex.quote(line(incident_id, 40))}"
    commands = []
    if finding.topic == TRAFFIC_TOPIC:
        commands += [
            Labelled("To add cases for them", f"rag-monitor dataset sample {option} --extend --size 30"),
            Labelled("If they need no cases", accept),
        ]
    else:
        commands += [Labelled("Find what to fix", f"rag-monitor check {option}")] * kind.traits.checkable
        commands += [Labelled("If this is the new normal", accept)] * kind.traits.acceptable
    return (*commands, Labelled("To pause messages while you work", f"rag-monitor silence {option} --for 2h"))


def _age(message: Message) -> str:
    minutes = max((message.at - message.opened_at).total_seconds(), 0) / 60
    size, unit = (1440, "day") if minutes >= 1430 else (60, "hour") if minutes >= 60 else (1, "minute")
    return counted(round(minutes / size), unit)
