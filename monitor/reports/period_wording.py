"""A period's figures in words for someone who is not on call."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta, tzinfo
from typing import TypeVar

from monitor.channels.wording import line, title_of
from monitor.domain.alerts import Incident
from monitor.domain.report import FigureRow, ListEntry, Mood, PeriodReport, ReportPart, TargetReport
from monitor.domain.text import counted, listed, shown_change
from monitor.reports.period import Comparison, ReportSpan, TargetPeriod, ended_at
from monitor.traffic.signals import TROUBLES

T = TypeVar("T")

QUALITY, REAL_ANSWERS = "Quality", "What users got"

_ENTRIES, _CASES, _QUOTED_BYTES = 8, 5, 300
_NONE = "\N{EN DASH}"
_MEANINGS = {
    "correctness": "Answers are right",
    "faithfulness": "Answers keep to their sources",
    "context_relevance": "Sources fit the question",
    "answer_relevance": "Answers address the question",
    "sas": "Answers resemble the reference",
    "exact_match": "Answers equal the reference",
    "appropriate_decline": "It declines when it should",
    "no_false_decline": "It answers when it should",
    "no_failure_indicator": "Answers avoid known mistakes",
    "consistency": "Answers stay the same",
    "has_citation": "Answers cite a source",
    "citations_valid": "Citations are real",
    "not_truncated": "Answers are complete",
    "language_match": "Answers are in the user's language",
    "tool_calls": "The right tools are called",
    "not_declined": "Questions are answered",
    "found_passages": "Sources are found",
    "no_thumbs_down": "Answers get no thumbs-down",
    "not_asked_again": "Users need not ask again",
    "recall": "The right documents are found",
}
_COSTS = {
    "answer_cost": ("Cost per answer", ",.4f"),
    "answer_tokens": ("Tokens per answer", ",.0f"),
    "latency_seconds": ("Seconds per answer", ".2f"),
    "asks": ("Test questions asked", ",.0f"),
    "judge_cost": ("Cost of grading them", ",.2f"),
    "judge_tokens": ("Tokens for grading them", ",.0f"),
    "records": ("Questions from users", ",.0f"),
}
_MOODS: dict[str | None, Mood] = {"better": "good", "worse": "bad"}
_ORDER: tuple[Mood, ...] = "bad", "warn", "", "good"
_ENDINGS = {"resolved": "Lasted {}", "accepted": "Accepted as normal after {}", "withdrawn": "Unwatched after {}"}


def worded(periods: Sequence[TargetPeriod], span: ReportSpan, zone: tzinfo, link: str | None = None) -> PeriodReport:
    words = _Wording(span, zone)
    reports = sorted(map(words.target, periods), key=lambda each: _ORDER.index(each.mood))
    dates = f"{words.day(span.start)} to {words.day(span.end)} {span.end.astimezone(zone).year}"
    troubled = sum(each.mood in ("bad", "warn") for each in reports)
    gist = f"{troubled} of {len(reports)} systems need a look" if troubled else f"all {len(reports)} systems are well"
    if len(reports) == 1:
        gist = f"{reports[0].target}, {reports[0].verdict.lower()}"
    return PeriodReport(
        subject=f"RAG quality, {dates}: {gist}",
        title=f"RAG quality, {dates}",
        end=span.end,
        columns=(words.this.capitalize(), words.before.removeprefix("the ").capitalize(), "Change"),
        targets=reports,
        footer="Scores run from 0 to 1, and higher is better. "
        "Under Quality, a difference that could be chance is shown as no change.",
        link=link,
    )


def meaning(metric: str) -> str:
    return _MEANINGS.get(metric.partition("@")[0], metric)


class _Wording:
    def __init__(self, span: ReportSpan, zone: tzinfo) -> None:
        self._span, self._zone = span, zone
        unit = {1: "day", 7: "week"}.get((span.end - span.start).days, "period")
        self.this, self.before = f"this {unit}", f"the {unit} before"

    def day(self, at: datetime) -> str:
        local = at.astimezone(self._zone)
        return f"{local.day} {local:%b}"

    def target(self, period: TargetPeriod) -> TargetReport:
        ours = [each for each in period.incidents if ended_at(each, self._span.end) > self._span.start]
        still_open = sum(self._is_open(each) for each in ours)
        directions = {each.direction for each in period.quality}
        verdicts: list[tuple[object, str, Mood]] = [
            (still_open, f"{counted(still_open, 'incident')} still open", "bad"),
            ("worse" in directions, f"Worse than {self.before}", "bad"),
            (not period.measured and (period.runs or not period.records), "Not measured", "warn"),
            (ours, f"{counted(len(ours), 'incident')}, now over", "warn"),
            ("better" in directions, f"Better than {self.before}", "good"),
            ("same" in directions, "Steady", "good"),
            (True, "No incidents", ""),
        ]
        verdict, mood = next((verdict, mood) for holds, verdict, mood in verdicts if holds)
        parts = [
            self._quality(period),
            self._incidents(ours, period.incidents),
            self._changes(period),
            _real_answers(period),
            _always_failing(period),
            _missing(period),
            ReportPart(heading="Cost and speed", figures=list(map(_amount, period.costs))),
        ]
        return TargetReport(
            target=period.target,
            verdict=verdict,
            mood=mood,
            lead=f"{self._how_it_did(period)} {self._time_in_trouble(ours)}",
            parts=[part for part in parts if part.sentences or part.figures or part.entries],
        )

    def _how_it_did(self, period: TargetPeriod) -> str:
        if not period.measured:
            if period.records and not period.runs:
                return f"Users asked {counted(int(period.records.value), 'question')}. No test questions were asked."
            return f"No run of {self.this} could measure its quality."
        moved = {
            direction: [f'"{meaning(each.name)}"' for each in period.quality if each.direction == direction]
            for direction in ("worse", "better", "same")
        }
        if said := [f"{each} on {listed(moved[each], 'and')}" for each in ("worse", "better") if moved[each]]:
            return f"It did {', and '.join(said)}."
        if moved["same"]:
            return f"On average, quality was about the same as {self.before}."
        return f"There is nothing from {self.before} to compare with."

    def _time_in_trouble(self, ours: Sequence[Incident]) -> str:
        total, reached = timedelta(0), self._span.start
        for incident in ours:  # those that overlap count once
            start, end = max(incident.opened_at, reached), ended_at(incident, self._span.end)
            total, reached = total + max(end - start, timedelta(0)), max(reached, end)
        if not ours:
            return "There were no incidents."
        were = "were" if ours[1:] else "was"
        return f"There {were} {counted(len(ours), 'incident')}, open for {_length(total)} of {self.this}."

    def _quality(self, period: TargetPeriod) -> ReportPart:
        sentences = [f"From {counted(period.measured, 'run')} of the test questions."] * bool(period.measured)
        if period.unmeasured:
            sentences.append(f"{counted(period.unmeasured, 'run')} could not measure anything.")
        if any(each.before is None for each in period.quality) and period.runs[0].started_at <= self._span.start:
            sentences.append("Where there is no earlier score, the grading has changed or did not work then.")
        return ReportPart(heading=QUALITY, sentences=sentences, figures=list(map(_score, period.quality)))

    def _is_open(self, incident: Incident) -> bool:
        return not incident.closed_at or incident.closed_at > self._span.end

    def _incidents(self, ours: Sequence[Incident], both: Sequence[Incident]) -> ReportPart:
        def entry(incident: Incident) -> ListEntry:
            length = _length(ended_at(incident, self._span.end) - incident.opened_at)
            ending = "Still open after {}" if self._is_open(incident) else _ENDINGS[incident.state]
            label = f"{self.day(incident.opened_at)}: {title_of(incident.finding)}. {ending.format(length)}"
            first = incident.findings[0].summary
            began = "" if first in incident.headline else f" The first alert said: {first}"
            return ListEntry(label, line(incident.headline + began, 2 * _QUOTED_BYTES))

        earlier = sum(each.opened_at <= self._span.start for each in both)
        sentence = f"{len(ours) or 'None'} {self.this}, and {earlier or 'none'} {self.before}."
        worst_first = sorted(
            ours, key=lambda each: (not self._is_open(each), each.opened_at - ended_at(each, self._span.end))
        )
        return ReportPart(heading="Incidents", sentences=[sentence], entries=list(_first(worst_first, entry, _ENTRIES)))

    def _changes(self, period: TargetPeriod) -> ReportPart:
        entries = _first(
            period.changes[::-1], lambda each: ListEntry(self.day(each.at), line(each.what, _QUOTED_BYTES)), _ENTRIES
        )
        return ReportPart(
            heading="Changes", sentences=["None was noticed."] * (not period.changes), entries=list(entries)
        )


def _real_answers(period: TargetPeriod) -> ReportPart:
    figures = [_amount(period.records), *map(_real, period.real_answers)] if period.records else []
    return ReportPart(heading=REAL_ANSWERS, figures=figures)


def _always_failing(period: TargetPeriod) -> ReportPart:
    heading, found = "Questions that always fail", period.always_failing
    if not (found and found.asked):
        return ReportPart(heading=heading)
    many = f"{len(found.cases):,}" if found.cases else "None"
    sentences = [f"{many} of the {counted(found.asked, 'test question')} asked more than once failed every time."]
    sentences += [
        f"{each.failing} of them {line(each.trait, _QUOTED_BYTES)}, against {each.share_of_others:.0%} of the others."
        for each in found.in_common
    ] or ["They have nothing clear in common."] * (len(found.cases) > 2)
    entries = _first(
        found.cases, lambda each: ListEntry(f"Failed {each.runs} times", line(each.question, _QUOTED_BYTES)), _CASES
    )
    return ReportPart(heading=heading, sentences=sentences, entries=list(entries))


def _missing(period: TargetPeriod) -> ReportPart:
    heading = "What users ask that the tests lack"
    if period.uncovered is None:
        return ReportPart(heading=heading)
    return ReportPart(
        heading=heading,
        sentences=[f"{period.uncovered:.0%} of users' recent questions are like none of the test questions."],
        entries=[
            ListEntry(f"{each.share:.1%}: {', '.join(each.words)}", f'"{line(each.examples[0], _QUOTED_BYTES)}"')
            for each in period.missing_topics[:_CASES]
        ],
    )


def _first(items: Sequence[T], entry: Callable[[T], ListEntry], limit: int) -> Iterator[ListEntry]:
    yield from map(entry, items[:limit])
    if left_out := len(items[limit:]):
        yield ListEntry("", f"and {left_out:,} more")


def _score(each: Comparison) -> FigureRow:
    if each.before is None:
        return FigureRow(meaning(each.name), f"{each.value:.2f}", _NONE, "")
    change = shown_change(each.value, each.before)
    said = "no change" if each.direction == "same" or not change else f"{change:+.2f} {each.direction or ''}".strip()
    return FigureRow(
        meaning(each.name), f"{each.value:.2f}", f"{each.before:.2f}", said, _MOODS.get(each.direction, "")
    )


def _real(each: Comparison) -> FigureRow:
    if each.name not in TROUBLES:
        return _score(each)
    if each.before is None:
        return FigureRow(TROUBLES[each.name], f"{1 - each.value:.1%}", _NONE, "")
    change = f"{100 * shown_change(1 - each.value, 1 - each.before, 3):+.1f} points"
    return FigureRow(TROUBLES[each.name], f"{1 - each.value:.1%}", f"{1 - each.before:.1%}", change)


def _amount(each: Comparison) -> FigureRow:
    label, form = _COSTS[each.name]
    if not each.before:
        return FigureRow(label, format(each.value, form), _NONE, "")
    now, before = format(each.value, form), format(each.before, form)
    return FigureRow(label, now, before, "no change" if now == before else f"{each.value / each.before - 1:+.0%}")


def _length(time: timedelta) -> str:
    hours = time / timedelta(hours=1)
    size, unit = (24, "day") if hours >= 23.5 else (1, "hour") if hours >= 1 else (1 / 60, "minute")
    return counted(round(hours / size), unit)
