"""A run's cases, filtered, sorted and cut into pages; and the run's page, served or saved."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.runs import Ask, Run
from monitor.store import asks, browsing
from monitor.store.asks import StoredAsk
from monitor.store.browsing import Outline
from monitor.web.rendering import render

_ANY_CASE, _ANY_ANSWER, _NO_ANSWER = Case(id="", question=""), Answer(text=""), Unanswered("")

_Group = Literal["all", "failing", "passing", "unscored", "unmeasured", "extra"]


class Selection(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    show: _Group = "all"
    """`extra` gives the follow-up asks; the others choose among the first asks."""
    q: str = Field(default="", max_length=200)
    """Text in the id, question, reference or answer, or in the id of a document that is relevant or was retrieved."""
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
    shortfall = _shortfall_by(marks)
    groups: dict[str, list[tuple[float, int]]] = {name: [] for name in get_args(_Group)}
    for row in browsing.outlines(connection, run_id, _matching(connection, run_id, selection)):
        is_measured = row.answered and None not in row.scores.values()
        short = shortfall(row.scores, is_measured)
        ranked = _rank(row, short, selection.sort), row.position
        if row.round:
            groups["extra"].append(ranked)
            continue
        groups["all"].append(ranked)
        # With no score that could have missed its mark, a case has passed nothing.
        is_scored = not row.scores.keys().isdisjoint(marks or row.scores)
        groups["failing" if short else "passing" if is_scored else "unscored"].append(ranked)
        if not is_measured:
            groups["unmeasured"].append(ranked)
    chosen = [position for _, position in sorted(groups[selection.show])[offset : offset + limit]]
    places = [(run_id, position) for position in chosen]
    loaded = {each.position: each for each in asks.at_places(connection, places, room=asks.PAGE_CHARACTERS)}
    counts = {name: len(group) for name, group in groups.items()}
    return Results([loaded[position] for position in chosen], counts[selection.show], counts)


def saved_run_page(connection: Connection, run: Run) -> str:
    """The run's page as one file that needs no server, with every first ask."""
    results = select_results(connection, run, Selection(), offset=0, limit=run.cases)
    return render("run.html", run=run, results=results, standalone=True)


def mentions(case: Case, words: str) -> bool:
    """`words` are casefolded."""
    texts = case.id, case.conversation, case.question, case.reference_answer, *case.relevant_document_ids
    return words in "\n".join(filter(None, texts)).casefold()


def _matching(connection: Connection, run_id: int, selection: Selection) -> set[int] | None:
    """The positions that the search and the slice leave, or None without either."""
    words, (dimension, _, name) = selection.q.strip().casefold(), selection.slice.partition("=")
    if not words and not selection.slice:
        return None
    found, others = set(), []
    for position, case in browsing.cases_asked(connection, run_id, holding=name or words):
        if not selection.slice or (case and (dimension, name) in case.slices):
            if case and mentions(case, words):
                found.add(position)
            else:
                others.append(position)
    return found | {at for at, text in browsing.answer_texts(connection, run_id, others) if words in text.casefold()}


def _rank(row: Outline, shortfall: float, sort: str) -> float:
    match sort:
        case "worst":
            return -shortfall
        case "slowest":
            return -(row.latency_seconds or 0)
        case metric:
            return 2 if (value := row.scores.get(metric)) is None else value


def _shortfall_by(marks: Mapping[str, float]) -> Callable[[Mapping[str, float | None], bool], float]:
    """Asks that scored alike are worked out once, and most do."""

    @lru_cache(maxsize=4096)
    def shortfall(values: tuple[float | None, ...], is_measured: bool) -> float:
        grades = {name: Score(value) for name, value in zip(marks, values, strict=True) if value is not None}
        return Ask(case=_ANY_CASE, reply=_ANY_ANSWER if is_measured else _NO_ANSWER, grades=grades).shortfall(marks)

    return lambda scores, is_measured: shortfall(tuple(map(scores.get, marks)), is_measured)
