"""A report on some days, in words. Pages, mail, Slack and the terminal only lay it out. No string is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

Mood = Literal["good", "bad", "warn", ""]


class FigureRow(NamedTuple):
    label: str
    now: str
    before: str
    change: str
    mood: Mood = ""


class ListEntry(NamedTuple):
    label: str
    text: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportPart:
    heading: str
    sentences: Sequence[str] = ()
    figures: Sequence[FigureRow] = ()
    entries: Sequence[ListEntry] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class TargetReport:
    target: str
    verdict: str  # a few words
    mood: Mood
    lead: str
    parts: Sequence[ReportPart]


@dataclass(frozen=True, slots=True, kw_only=True)
class PeriodReport:
    subject: str
    title: str
    end: datetime
    columns: tuple[str, str, str]
    targets: Sequence[TargetReport]  # those in trouble first
    footer: str
    link: str | None = None
