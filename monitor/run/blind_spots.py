"""Looking into what the detector cannot see. Each suspicion is put to the judge before it becomes a finding."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.config.targets import TargetSettings
from monitor.detection import blind_spots
from monitor.detection.blind_spots import FEWEST_QUESTIONS, MANY_UNGRADED, PLAINLY_BROKEN, SOME_UNGRADED
from monitor.detection.detector import Conclusion
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import Answer
from monitor.domain.metrics import CORRECTNESS
from monitor.domain.runs import Ask, Run, RunStatus
from monitor.grading.evaluator import Evaluator
from monitor.run import history
from monitor.run.earlier_answers import best_before
from monitor.run.history import TargetState
from monitor.run.layout import ScoreLayout
from monitor.store.database import Database

_CONTROLS = 50
_LASTING = 0.8  # the share that must fail a second time


async def ungraded_findings(
    run: Run,
    first: Sequence[Ask],
    latest: Sequence[Run],
    evaluator: Evaluator,
    database: Database,
    settings: TargetSettings,
    state: TargetState,
    layout: ScoreLayout,
) -> list[Finding]:
    """Answers that used to get a grade and now do not, as when a content filter refuses them."""
    failed, measured = blind_spots.ungraded(first), run.status is RunStatus.MEASURED
    subjects = [each for each in (MANY_UNGRADED, SOME_UNGRADED) if state.open_incident(*each.subject)]
    if not failed and not subjects:
        return []
    usual = await database.fetch(history.usual_runs, run.target, state, *(*subjects, SOME_UNGRADED)[0].subject)
    if blind_spots.is_ordinary(run, latest, usual):
        graded = f"{run.graded} of {run.answered} answers were graded."
        return [replace(each, status=Status.OK, summary=graded) for each in subjects]
    if not blind_spots.is_unusual(len(failed), run, usual) or (measured and MANY_UNGRADED in subjects):
        return []
    afresh = replace(evaluator, cache=None).only({metric for ask in failed for metric in ask.failures})
    if not measured:
        accepted = state.accepted.get(MANY_UNGRADED.subject)
        if accepted and latest and accepted > latest[-1].started_at:
            return []
        # A judge that is at fault fails the earlier answers too. They are the latest, whatever grade they got.
        ids = list(dict.fromkeys(ask.case.id for ask in (*failed, *first)))[:_CONTROLS]
        before = await database.fetch(best_before, settings, layout, set(ids), (), run.started_at)
        controls = [each.ask for each in before.values()]
        if not blind_spots.is_rarer(len(await _failing(controls, afresh)), len(controls), len(failed) / run.answered):
            return []
    if len(lasting := await _failing(failed, afresh)) < _LASTING * len(failed):
        return []
    return [blind_spots.about_ungraded(SOME_UNGRADED if measured else MANY_UNGRADED, lasting, first)]


async def _failing(asks: Sequence[Ask], evaluator: Evaluator) -> list[Ask]:
    again = await evaluator.score([ask.case for ask in asks], [ask.reply for ask in asks])
    return [ask for ask in again if ask.failures]


async def plainly_broken(
    run: Run,
    first: Sequence[Ask],
    latest: Sequence[Run],
    conclusion: Conclusion,
    evaluator: Evaluator,
    state: TargetState,
) -> tuple[bool, Finding]:
    """Whether the run needs no baseline to be called broken, and the finding, which fires if nobody hears otherwise."""
    is_open = state.open_incident(*PLAINLY_BROKEN.subject) is not None
    found = blind_spots.one_reply_for_all(run, first)
    if found is None and (is_open or conclusion.paired.get(CORRECTNESS, 0) < FEWEST_QUESTIONS):
        found = blind_spots.all_wrong(run, first)
        if found and not await _passes_references(first, evaluator):
            return False, PLAINLY_BROKEN
    if found is None:
        return False, blind_spots.no_longer_broken(run, first, latest[-1] if latest else run)
    told = (
        conclusion.findings[0].status is Status.FIRING
        or state.open_incident(Kind.QUALITY_DROP)
        or (latest and latest[-1].plainly_broken)
    )
    return True, found if is_open or not told else PLAINLY_BROKEN


async def _passes_references(asks: Sequence[Ask], evaluator: Evaluator) -> bool:
    """False only if the judge fails the references themselves, which leaves its other grades worthless."""
    sample = [ask for ask in asks if ask.answer and ask.score(CORRECTNESS) is not None][:FEWEST_QUESTIONS]
    answers = [Answer(text=ask.case.references[0]) for ask in sample]
    graded = await evaluator.only([CORRECTNESS]).score([ask.case for ask in sample], answers)
    return sum(bool(ask.missed({CORRECTNESS: 0.5})) for ask in graded) <= len(graded) / 2
