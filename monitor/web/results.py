"""A run's cases, filtered, sorted and cut into pages; and the run's page, served or saved."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.grades import Failed, Score
from monitor.domain.runs import Ask, Run
from monitor.store import asks, browsing
from monitor.store.asks import StoredAsk
from monitor.store.browsing import Outline
from monitor.web.rendering import render

_ANY_CASE, _ANY_ANSWER, _NO_ANSWER = Case(id="", question=""), Answer(text=""), Unanswered("")


class Selection(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    show: Literal["all", "failing", "passing", "unmeasured", "extra"] = "all"
    """`extra` gives the follow-up asks; the others choose among the first asks."""
    q: str = Field(default="", max_length=200)
    """Text in the id, question, reference or answer."""
    slice: str = Field(default="", max_length=500)
    """Such as `query_type=synthesis` or `tag=billing`."""
    sort: str = Field(default="worst", max_length=100)
    """`worst`, `asked`, `slowest`, or a metric for its lowest scores first."""


@dataclass(frozen=True, slots=True)
class Results:
    shown: list[StoredAsk]
    total: int  # that the selection matches
    counts: Mapping[str, int]  # what each value of `show` would match


def select_results(connection: Connection, run: Run, selection: Selection, *, offset: int, limit: int) -> Results:
    run_id, marks = run.id or 0, run.pass_marks
    rows = _matching(connection, run_id, selection)
    shortfalls = {row.position: _shortfall(row, marks) for row in rows}
    first = [row for row in rows if row.round == 0]
    groups = {
        "all": first,
        "failing": [row for row in first if shortfalls[row.position]],
        "passing": [row for row in first if not shortfalls[row.position]],
        "unmeasured": [row for row in first if not row.answered or None in row.scores.values()],
        "extra": [row for row in rows if row.round],
    }

    def rank(row: Outline) -> float:
        match selection.sort:
            case "worst":
                return -shortfalls[row.position]
            case "slowest":
                return -(row.latency_seconds or 0)
            case metric:
                return 2 if (value := row.scores.get(metric)) is None else value

    chosen = sorted(groups[selection.show], key=rank)[offset : offset + limit]
    loaded = {each.position: each for each in asks.at_places(connection, [(run_id, row.position) for row in chosen])}
    counts = {name: len(group) for name, group in groups.items()}
    return Results([loaded[row.position] for row in chosen], counts[selection.show], counts)


def saved_run_page(connection: Connection, run: Run) -> str:
    """The run's page as one file that needs no server, with every first ask."""
    results = select_results(connection, run, Selection(), offset=0, limit=run.cases)
    return render("run.html", run=run, results=results, standalone=True)


def _matching(connection: Connection, run_id: int, selection: Selection) -> list[Outline]:
    rows, words = browsing.outlines(connection, run_id), selection.q.strip().casefold()
    cases = browsing.cases_asked(connection, run_id) if words or selection.slice else {}
    if selection.slice:
        rows = [row for row in rows if selection.slice in map(str, cases[row.position].slices)]
    if words:
        answers = browsing.answer_texts(connection, run_id)
        rows = [row for row in rows if mentions(cases[row.position], words, answers.get(row.position, ""))]
    return rows


def mentions(case: Case, words: str, answer: str = "") -> bool:
    """`words` are casefolded."""
    return words in f"{case.id}\n{case.question}\n{case.reference_answer or ''}\n{answer}".casefold()


def _shortfall(row: Outline, marks: Mapping[str, float]) -> float:
    """Only the grades that count against it are built, and most asks have none."""
    grades = {
        metric: Failed("") if value is None else Score(value)
        for metric, value in row.scores.items()
        if value is None or (metric in marks and value < marks[metric])
    }
    if row.answered and not grades:
        return 0
    return Ask(case=_ANY_CASE, reply=_ANY_ANSWER if row.answered else _NO_ANSWER, grades=grades).shortfall(marks)
