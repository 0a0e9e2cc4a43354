"""A finished run with its asks, from the database or a results file, and two of them side by side."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field, JsonValue, ValidationError
from sqlalchemy import Connection

from monitor.datasets.files import check_size
from monitor.detection.settings import DetectionSettings
from monitor.domain.answers import Answer, Unanswered
from monitor.domain.cases import Case
from monitor.domain.errors import InputError
from monitor.domain.grades import Failed, Grade, Score, Skipped
from monitor.domain.runs import MONITORING, Ask, Run, RunStatus, Trigger
from monitor.domain.schemas import PART_NAMES
from monitor.domain.settings import Share
from monitor.domain.sheets import ScoreSheet
from monitor.domain.summaries import summarised
from monitor.domain.text import Document
from monitor.domain.tools import tool_calls_in
from monitor.gating.behaviour import BehaviourComparison
from monitor.gating.regression import Difference, Reference, RegressionTest
from monitor.reports.documents import ask_document, run_document
from monitor.run.layout import ScoreLayout
from monitor.store import asks as ask_store
from monitor.store import runs
from monitor.store.documents import CASE

_NO_ROOM_TO_FALL = 0.1  # of the level that the baseline had before it was graded again
_RUNS_BORROWED = 6  # twice round the panel
_OTHER_SCORER = "another judge or model scored it"


@dataclass(frozen=True)
class SavedRun:
    name: str  # as a sentence would have it: "run 41", or a file's path
    run: Run
    asks: Sequence[Ask]
    notes: Sequence[str] = ()

    @property
    def first_asks(self) -> dict[str, Ask]:
        """By case id. Whether a case was asked again depends on its score, so repeats are no fair sample."""
        first: dict[str, Ask] = {}
        for ask in self.asks:
            first.setdefault(ask.case.id, ask)
        return first

    def sheet(self, layout: ScoreLayout) -> ScoreSheet:
        return layout.sheet_of(self.asks, self.run.started_at, self.run.scorer_versions)

    def require_measured(self) -> None:
        if self.run.status is not RunStatus.MEASURED:
            raise InputError(f"Cannot compare with {self.name}, which is {self.run.status}. {self.run.note or ''}")


def stored(connection: Connection, run: Run) -> SavedRun:
    return SavedRun(f"run {run.id}", run, [each.ask for each in ask_store.of_run(connection, run.id or 0)])


def filled_in(connection: Connection, before: SavedRun, after: SavedRun) -> SavedRun:
    """Daily runs take turns at the cases. Where two share few, add the rest's last answers up to the earlier one."""
    run, missing = before.run, after.first_asks.keys() - before.first_asks.keys()
    if run.trigger not in MONITORING or len(missing) <= len(after.first_asks) / 2:
        return before
    found: dict[str, Ask] = {}
    lenders: list[str] = []
    earlier = runs.recent(
        connection, run.target, before=run.started_at, status=RunStatus.MEASURED, limit=_RUNS_BORROWED
    )
    for each in reversed(earlier):
        wanted = missing - found.keys()
        if not wanted or each.scorer_versions != run.scorer_versions:
            break
        if lent := {name: ask for name, ask in stored(connection, each).first_asks.items() if name in wanted}:
            found |= lent
            lenders.insert(0, str(each.id))
    if not found:
        return before
    note = f"Runs take turns at the cases, so {len(found)} of the earlier answers are from run {', '.join(lenders)}."
    return replace(before, asks=[*before.asks, *found.values()], notes=[note])


def not_comparable(earlier: Run, layout: ScoreLayout, reference: Reference, chosen: Sequence[int]) -> dict[str, str]:
    """The metrics that `earlier` scored and that are little use as a baseline now, each with the reason."""
    # A set that was cut down has lost nothing that it could have used.
    share = min(1, len(chosen) / max(earlier.set_size, earlier.cases, 1))
    counts, totals = reference.known[:, chosen].sum(1), reference.matrix.sums.mean[:, chosen].sum(1)
    reasons = {}
    for metric, count, total in zip(layout.metrics, counts, totals, strict=True):
        if (then := earlier.overall.get(metric)) is None or then.mean is None:
            continue
        if count < then.scored * share / 2:
            same_scorer = layout.versions[metric] == earlier.scorer_versions.get(metric)
            reasons[metric] = "most cases are new or edited" if same_scorer else _OTHER_SCORER
        elif total < _NO_ROOM_TO_FALL * then.mean.value * count:
            reasons[metric] = "its answers fail by today's judge and references, so none could get worse"
    return reasons


def why_not_compared(reasons: Mapping[str, str]) -> list[str]:
    return [
        f"Cannot compare {', '.join(metric for metric in reasons if reasons[metric] == reason)}: {reason}."
        for reason in dict.fromkeys(reasons.values())
    ]


@dataclass(frozen=True, kw_only=True)
class RunComparison:
    before: SavedRun
    after: SavedRun
    cases: Sequence[Case]  # what the differences index
    differences: Sequence[Difference]
    behaviour: BehaviourComparison
    scored_otherwise: Sequence[str]  # the metrics that are not compared, as another judge or model scored them
    notes: Sequence[str]


def compare(before: SavedRun, after: SavedRun) -> RunComparison:
    """Pair the first asks of the cases that two runs share. They may be of different targets."""
    before.require_measured()
    after.require_measured()
    cases = [ask.case for ask in after.first_asks.values()]
    # A metric that has no version was scored by a judge that was drifting.
    metrics = [metric for metric in after.run.overall if metric in after.run.scorer_versions]
    layout = ScoreLayout(cases, metrics, after.run.scorer_versions)
    reference = Reference.of_run(before.sheet(layout), len(cases))
    test = RegressionTest(reference, metrics, DetectionSettings(), cases)
    test.record(after.sheet(layout))
    differences = test.differences()
    compared = {each.metric for each in differences}
    reasons = {
        metric: "no case was scored, unedited, in both runs"
        if not all(metric in side.run.overall for side in (before, after))
        or before.run.scorer_versions.get(metric, 0) == after.run.scorer_versions.get(metric)
        else _OTHER_SCORER
        for side in (before, after)
        for metric, summary in side.run.overall.items()
        if summary.scored and metric not in compared
    }
    notes = why_not_compared(reasons)
    if not differences:
        raise InputError(f"Nothing in {before.name} compares with {after.name}. {' '.join(notes)}")
    notes += before.notes
    if before.run.extra_asks or after.run.extra_asks:
        notes.append(
            "The means include the extra questions asked to confirm a drop, which a run's own score leaves out."
        )
    paired = ((layout.index_of(ask.case), ask) for ask in before.first_asks.values())
    earlier = whole_answers(replace(ask, case=cases[index]) for index, ask in paired if index is not None)
    behaviour = BehaviourComparison.of(earlier, (ask for ask in after.first_asks.values() if whole_answers([ask])))
    return RunComparison(
        before=before,
        after=after,
        cases=cases,
        differences=differences,
        behaviour=behaviour,
        scored_otherwise=[metric for metric, reason in reasons.items() if reason == _OTHER_SCORER],
        notes=notes,
    )


def whole_answers(asks: Iterable[Ask]) -> dict[str, list[Answer]]:
    """By case id, without those that were cut to size or dropped by retention."""
    answers = ((ask.case.id, ask.answer) for ask in asks)
    return {
        case_id: [each] for case_id, each in answers if each and not each.cut and each.text != ask_store.TEXT_DROPPED
    }


def difference_document(difference: Difference, cases: Sequence[Case]) -> Document:
    return {
        "pairs": difference.pairs,
        "before": difference.before,
        "after": difference.after,
        "change": difference.change.value,
        "interval": (difference.change.low, difference.change.high),
        "broken": [cases[index].id for index in difference.broken],
        "fixed": [cases[index].id for index in difference.fixed],
    }


def results_document(run: Run, asks: Sequence[Ask]) -> Document:
    """What `show --json` gives, with the whole cases and the scorers' versions, which tell what still compares."""
    results = [
        ask_document(ask)
        | {
            "case": CASE.dump_python(ask.case, mode="json", exclude_defaults=True),
            "system_version": ask.answer and ask.answer.system_version,
        }
        for ask in asks
    ]
    return run_document(run) | {"set_size": run.set_size, "scorer_versions": run.scorer_versions, "results": results}


class _SavedAsk(BaseModel):
    case: Case
    answer: str | None
    scores: dict[str, Share | None]
    reasons: dict[str, str]
    failed: list[str]
    error: str | None
    contexts: tuple[str, ...] | None
    retrieved_document_ids: tuple[str, ...] | None
    cut: tuple[str, ...] = ()
    latency_seconds: float | None = Field(allow_inf_nan=False)
    system_version: str | None
    titles: tuple[str, ...] | None = None
    removed: tuple[str, ...] | None = None
    finish_reason: str | None = None
    prompt_tokens: int | None = Field(default=None, ge=0)
    completion_tokens: int | None = Field(default=None, ge=0)
    cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    trace_id: str | None = None
    tool_calls: list[JsonValue] | None = None
    earlier_answers: tuple[str, ...] | None = None
    round: int = Field(ge=0, le=1000)

    def ask(self) -> Ask:
        if self.answer is None:
            return Ask(case=self.case, reply=Unanswered(self.error or ""), round=self.round)
        answer = Answer(
            text=self.answer,
            contexts=self.contexts,
            document_ids=self.retrieved_document_ids,
            latency_seconds=self.latency_seconds,
            system_version=self.system_version,
            titles=self.titles,
            removed=self.removed,
            finish_reason=self.finish_reason,
            prompt_tokens=self.prompt_tokens,
            completion_tokens=self.completion_tokens,
            cost=self.cost,
            trace_id=self.trace_id,
            tool_calls=None if self.tool_calls is None else tool_calls_in(self.tool_calls),
            earlier_answers=self.earlier_answers,
            cut=tuple(part for part, name in PART_NAMES.items() if name in self.cut),
        )
        return Ask(case=self.case, reply=answer, grades={m: self._grade(m) for m in self.scores}, round=self.round)

    def _grade(self, metric: str) -> Grade:
        value, reason = self.scores[metric], self.reasons.get(metric, "")
        if value is None:
            return Failed(reason) if metric in self.failed else Skipped(reason)
        return Score(value, reason)


class _SavedResults(BaseModel):
    id: int | None
    target: str
    status: RunStatus
    note: str | None
    started_at: AwareDatetime
    set_size: int
    scorer_versions: dict[str, str]
    results: list[_SavedAsk] = Field(min_length=1)

    def saved(self, name: str) -> SavedRun:
        asks = [result.ask() for result in self.results]
        about = self.model_dump(exclude={"results"})
        first = [ask for ask in asks if ask.round == 0]
        run = Run(trigger=Trigger.GATE, **about)
        run = summarised(run, first, list(self.scorer_versions), pass_marks={}, min_coverage=0)
        return SavedRun(name, replace(run, status=self.status, note=self.note), asks)


class _ResultsFile(BaseModel):
    format: Literal[1]
    runs: list[_SavedResults] = Field(min_length=1)


def results_file(documents: Sequence[Document]) -> str:
    return json.dumps({"format": 1, "runs": documents}, allow_nan=False) + "\n"


def read_results(path: Path, target: str | None) -> SavedRun:
    """The target's run in a file written by `gate --out`. With no target, its only run."""
    check_size(path)
    try:
        found = _ResultsFile.model_validate_json(path.read_text(encoding="utf-8-sig")).runs
    except OSError as error:
        raise InputError(
            f"{path} cannot be read: {error.strerror}. Give a run's id, or a file from `gate --out`."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, so it is not a file from `gate --out`.") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        raise InputError(f"{path} is not a file from `gate --out` ({problem}).") from None
    if len(chosen := [each for each in found if target in (None, each.target)]) != 1:
        wanted = f"has no run of {target}" if target else "has several runs; choose one with --target"
        raise InputError(f"{path} {wanted}. It holds: {', '.join(each.target for each in found)}.")
    return chosen[0].saved(str(path))
