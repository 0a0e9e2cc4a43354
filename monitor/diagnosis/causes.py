"""Why a drop happened: the stage that broke, in one sentence with its evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from statistics import fmean
from typing import NamedTuple

from monitor.diagnosis.follow_ups import FollowUpsFell, follow_ups_fell, follow_ups_lost_sources
from monitor.diagnosis.notes import cut_answers, deployments, unsupported, version_change
from monitor.diagnosis.symptoms import WORSE_SCORE, Change, Symptom, SymptomEvidence, declined, examine, has_sources
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Cause, Diagnosis, Drop, Example, Finding
from monitor.domain.cases import Case
from monitor.domain.grades import Score
from monitor.domain.metrics import APPROPRIATE_DECLINE, CONSISTENCY, CORRECTNESS, FAITHFULNESS
from monitor.domain.runs import Ask
from monitor.domain.text import counted, day, listed, short

MAX_EXAMPLES = 5
MAX_CONTROLS = 200  # enough to know how often healthy questions lose a source
MIN_CASES = 2  # one question is an anecdote

_CAUSES = {
    Symptom.LOST_TOOL: Cause.TOOLS,
    Symptom.OTHER_ARGUMENTS: Cause.TOOLS,
    Symptom.OTHER_RESULT: Cause.TOOLS,
    Symptom.LOST_SOURCE: Cause.RETRIEVAL,
    Symptom.DEMOTED_SOURCE: Cause.RETRIEVAL,
    Symptom.EDITED_SOURCE: Cause.SOURCES_CHANGED,
    Symptom.RENAMED_SOURCE: Cause.SOURCES_CHANGED,
    Symptom.DECLINES: Cause.REFUSALS,
    Symptom.STOPPED_DECLINING: Cause.REFUSALS,
    Symptom.WORSE_ANSWER: Cause.GENERATION,
}


class _Seen(NamedTuple):
    change: Change
    evidence: SymptomEvidence

    @property
    def cause(self) -> Cause | None:
        return _CAUSES.get(self.evidence.symptom) if self.evidence.symptom else None


def diagnose(
    finding: Finding,
    broken: Sequence[Change],
    steady: Sequence[Change],
    *,
    markers: Sequence[tuple[datetime, str]] = (),
    quality_fell: bool = True,
) -> Diagnosis:
    """Return the finding with its cause, opening sentence, examples and notes.

    `broken` are the cases in `finding.cases`, worst first; `steady` are today's other cases; `markers` are deployments.
    A floor can be crossed with no fall in quality, as when it is raised. Then there is no cause to find.
    """
    everything, listed_cases = [*broken, *steady], max(len(finding.cases), len(broken))
    if finding.kind is Kind.BELOW_FLOOR:
        # Under a floor, the cases are all that score low. Those that always have, or often, tell of no fault.
        fell = [each for each in broken if not each.wavered and _loss(each, finding.metrics[0]) > 0]
        if not quality_fell or len(fell) < MIN_CASES:
            examples = tuple(_example(change, finding) for change in broken[:MAX_EXAMPLES])
            note = "No recent fall in the scores explains it."
            return Diagnosis(replace(finding, cause=Cause.UNKNOWN, examples=examples, notes=(note, *finding.notes)))
        broken = fell
    stock, hides = _stock_refusals(everything), _refusals_hide_sources(everything)

    def seen_in(changes: Sequence[Change]) -> list[_Seen]:
        found = ((each, examine(each, stock_refusals=stock, refusals_hide_sources=hides)) for each in changes)
        return [_Seen(change, evidence) for change, evidence in found if evidence]

    seen = seen_in(broken)
    healthy = [change for change in steady if _does_well(change, finding)]
    real = _cases_behind(finding, [each.change for each in seen], everything)
    weights = _weigh(seen, seen_in(healthy[:MAX_CONTROLS]), real)
    enough = max(MIN_CASES - 0.5, real / 4)
    ranked = [cause for cause, weight in weights.most_common() if weight >= enough]
    cause = ranked[0] if ranked and weights[ranked[0]] > real / 2 else Cause.UNKNOWN
    # Beside another fault, worse answers are a lead only from questions that never had any.
    reliable = sum(each.cause is Cause.GENERATION and not each.change.wavered for each in seen)
    others = [other for other in ranked if other is not cause and (other is not Cause.GENERATION or reliable >= enough)]

    def sentence(about: Cause) -> str:
        return _sentence([each for each in seen if each.cause is about], listed_cases, everything)

    summary = f"Cause unknown: {_why_unknown(seen, listed_cases)}." if cause is Cause.UNKNOWN else sentence(cause)
    said_instead = _said_instead(broken) if CONSISTENCY in finding.metrics else ""
    if said_instead and cause in (Cause.GENERATION, Cause.UNKNOWN):
        summary, said_instead = said_instead, ""
    telling = {each.change.after.case.id for each in seen if each.cause is cause}
    follow_ups = _follow_ups(finding, broken, everything)
    if not (follow_ups and follow_ups.is_cause) and sum(map(_lost_source, seen)) > len(seen) / 2:
        follow_ups = (
            _follow_ups_lost_sources(seen_in([each for each in everything if each.after.case.turn])) or follow_ups
        )
    by_turn = follow_ups.sentence if follow_ups else ""
    if follow_ups and follow_ups.is_cause and not _is_gone_for_all(cause, seen, everything):
        # Without the earlier turns, every later stage goes wrong: what those show are symptoms.
        cause, summary, by_turn, others = Cause.CONVERSATION, by_turn, "", []
    on_others = {other: sentence(other) for other in others}
    on_cut_answers = cut_answers(broken, healthy[:MAX_CONTROLS], listed_cases)
    notes = [
        finding.summary,
        by_turn,
        said_instead,
        *on_others.values(),
        on_cut_answers,
        *_blind_spots(cause, seen),
        *version_change(everything),
        *deployments(finding.onset, markers),
        *unsupported(everything),
        *finding.notes,
    ]
    shown = sorted(broken, key=lambda change: (change.after.case.id not in telling, not _reads_worse(change)))
    diagnosed = replace(
        finding,
        cause=cause,
        lesser_causes=tuple(others),
        summary=summary,
        examples=_examples(shown, finding),
        notes=tuple(note for note in notes if note),
    )
    return Diagnosis(diagnosed, on_others.get(Cause.RETRIEVAL, ""), on_cut_answers)


def _said_instead(broken: Sequence[Change]) -> str:
    """With no reference, nobody can say that the answers are worse. The shortest reason is that of a changed figure."""
    grades = ((each.after.case.question, each.after.grades.get(CONSISTENCY)) for each in broken)
    reasons = [(question, grade.reason) for question, grade in grades if isinstance(grade, Score) and grade.reason]
    if not reasons:
        return ""
    question, reason = min(reasons, key=lambda each: len(each[1]))
    asked = f'asked "{short(question)}", {reason[0].lower()}{reason[1:]}'
    return f"Answers to {counted(len(reasons), 'question')} have changed: {asked}"


def _follow_ups(finding: Finding, broken: Sequence[Change], everything: Sequence[Change]) -> FollowUpsFell | None:
    """A drop in one slice lists only that slice's cases, so the others are looked at afresh."""
    listed_ids, fell, held = {change.after.case.id for change in broken}, list[Case](), list[Case]()
    for change in everything:
        case, scores = change.after.case, (change.before and change.before.score(name) for name in finding.metrics)
        worse = any(_loss(change, metric) >= WORSE_SCORE for metric in finding.metrics)
        if case.id in listed_ids or (worse and not change.wavered):
            fell.append(case)
        elif not worse and any(score and score >= WORSE_SCORE for score in scores):
            held.append(case)
    return follow_ups_fell(fell, held)


def _lost_source(seen: _Seen) -> bool:
    return seen.evidence.symptom is Symptom.LOST_SOURCE


def _follow_ups_lost_sources(turns: Sequence[_Seen]) -> FollowUpsFell | None:
    lost, kept = ([each.change.after.case for each in turns if _lost_source(each) is way] for way in (True, False))
    return follow_ups_lost_sources(lost, kept)


def _is_gone_for_all(cause: Cause, seen: Sequence[_Seen], everything: Sequence[Change]) -> bool:
    """An edited passage, or a tool that nothing calls any more, is the cause even if only follow-ups needed it."""
    lost = {name for each in seen if each.evidence.symptom is Symptom.LOST_TOOL for name in each.evidence.documents}
    called = {call.name for each in everything if each.after.answer for call in each.after.answer.tool_calls or ()}
    failing = any(each.evidence.symptom is Symptom.OTHER_RESULT for each in seen)
    return cause is Cause.SOURCES_CHANGED or (cause is Cause.TOOLS and (failing or bool(lost - called)))


def _stock_refusals(changes: Sequence[Change]) -> set[str]:
    """Replies that the system used to give, word for word, to several questions that it should decline."""
    earlier = (change.before for change in changes if change.before and change.before.case.should_decline)
    return {text for text, count in Counter(ask.answer.text for ask in earlier if ask.answer).items() if count > 1}


def _refusals_hide_sources(changes: Sequence[Change]) -> bool:
    """Whether this system always leaves its sources out of a refusal, though it still retrieves."""
    earlier = [change.before.answer for change in changes if change.before and declined(change.before)]
    still_retrieves = any(change.after.answer and has_sources(change.after.answer) for change in changes)
    return bool(earlier) and still_retrieves and not any(answer and has_sources(answer) for answer in earlier)


def _does_well(change: Change, finding: Finding) -> bool:
    """A case that was failing anyway, or that fell outside the slice that alerted, is no control."""
    fell = any(_loss(change, drop.metric) >= 0.5 for drop in finding.drops)
    return not fell and change.after.score(CORRECTNESS) != 0 and not declined(change.after)


def _cases_behind(finding: Finding, broken: Sequence[Change], everything: Sequence[Change]) -> float:
    """How many of the broken cases it takes to make up the drop. The others would have failed on any day."""
    needed = []
    for drop in finding.drops if finding.kind is Kind.QUALITY_DROP else ():
        losses = [loss for change in broken if (loss := _loss(change, drop.metric)) > 0]
        if losses:
            needed.append(_points_short(drop, everything) / fmean(losses))
    return min(max(needed, default=len(broken)), len(broken))


def _points_short(drop: Drop, everything: Sequence[Change]) -> float:
    """The drop, summed over its cases."""
    asks = (change.after for change in everything if not drop.slice or drop.slice in change.after.case.slices)
    return (drop.expected - drop.value) * sum(ask.score(drop.metric) is not None for ask in asks)


def _weigh(broken: Sequence[_Seen], healthy: Sequence[_Seen], real: float) -> Counter[Cause]:
    """The number of broken cases that each cause explains, beyond what an ordinary day would show."""
    weights = Counter(each.cause for each in broken if each.cause)
    # A flaky question looks just like a fault of generation: the same passages, and a worse answer.
    weights[Cause.GENERATION] -= round(len(broken) - real)
    # Where questions that still do well lose sources or tools too, losing one explains that much less.
    for cause in Cause.RETRIEVAL, Cause.TOOLS:
        churn = sum(each.cause is cause for each in healthy) / (len(healthy) + 1)
        weights[cause] -= round(churn * len(broken))
    return weights


def _sentence(seen: Sequence[_Seen], broken: int, everything: Sequence[Change]) -> str:
    symptom = Counter(each.evidence.symptom for each in seen).most_common(1)[0][0]
    seen = [each for each in seen if each.evidence.symptom is symptom]
    some = f"all {broken} broken questions" if len(seen) == broken else f"{len(seen)} of the {broken} broken questions"
    answers = [answer for each in seen if (answer := each.change.after.answer)]
    documents = [name for name, _ in Counter(name for each in seen for name in each.evidence.documents).most_common()]
    named = all(each.evidence.documents for each in seen)
    earlier = (each.change.before.answer for each in seen if each.change.before)
    title_by_id = {name: title for answer in earlier if answer for name, title in answer.title_by_id.items()}
    titles = list(dict.fromkeys(title_by_id.get(name, name) for name in documents))
    match symptom:
        case Symptom.LOST_TOOL:
            return f"Tools: {some} no longer call {listed(documents)}."
        case Symptom.OTHER_ARGUMENTS:
            return f"Tools: {some} still call {listed(documents)}, but not as their cases expect."
        case Symptom.OTHER_RESULT:
            [(result, _)] = Counter(each.evidence.edit[1] for each in seen if each.evidence.edit).most_common(1)
            return f'Tools: {some} get another result from {listed(documents)}, such as "{short(result)}".'
        case Symptom.LOST_SOURCE if not any(map(has_sources, answers)):
            return f"Retrieval: {some} now get no sources at all."
        case Symptom.LOST_SOURCE if named:
            return f"Retrieval: {some} no longer get {listed(titles)}{_last_retrieved(documents, everything)}."
        case Symptom.LOST_SOURCE:
            return f"Retrieval: {some} no longer get the passage that held their answer."
        case Symptom.DEMOTED_SOURCE:
            return f"Retrieval: {some} still get the document they need, but ranked lower."
        case Symptom.EDITED_SOURCE:
            old, new = min((each.evidence.edit for each in seen if each.evidence.edit), key=lambda edit: len(edit[0]))
            where = f" in {listed(titles)}" if named else ""
            stale = ", so their references may be stale" * any(each.change.after.case.references for each in seen)
            return (
                f"Sources changed: {some} follow an edited passage{where} "
                f'("{short(old)}" is now "{short(new)}"){stale}.'
            )
        case Symptom.RENAMED_SOURCE:
            old, new = next(each.evidence.edit for each in seen if each.evidence.edit)
            return (
                f"Sources changed: {some} get the same passage under another id "
                f"({short(old)} is now {short(new)}), so their relevant_document_ids may be stale."
            )
        case Symptom.DECLINES:
            though = ", though they still get their sources" if all(map(has_sources, answers)) else ""
            return f"Refusals: {some} are now declined{though}."
        case Symptom.STOPPED_DECLINING:
            return f"Refusals: {some} should be declined, and are now answered."
        case _:
            sources = "passages" if all(answer.contexts for answer in answers) else "documents"
            return f"Generation: {some} still get the {sources} they need, but their answers are worse."


def _why_unknown(seen: Sequence[_Seen], broken: int) -> str:
    if not broken:
        return "no question stands out from the rest"
    if len(seen) < MIN_CASES:
        return "too few of the broken questions have an earlier answer to compare with"
    if (same := sum(each.evidence.symptom is Symptom.SAME_ANSWER for each in seen)) > len(seen) / 2:
        return f"{same} of the {broken} broken questions got the same answer as before, and a lower grade"
    if not any(each.change.after.answer and has_sources(each.change.after.answer) for each in seen):
        return f"{broken} questions broke, and the endpoint shows no sources to tell retrieval from generation"
    return f"no one cause explains most of the {broken} broken questions"


def _blind_spots(cause: Cause, seen: Sequence[_Seen]) -> Iterator[str]:
    answers = [answer for each in seen if each.cause is cause and (answer := each.change.after.answer)]
    if cause is Cause.REFUSALS and not any(map(has_sources, answers)):
        yield "These replies came without sources, so a fault in retrieval may be behind them."
    if cause is Cause.GENERATION:
        if not any(answer.contexts for answer in answers):
            yield "The endpoint shows no passages, so a change inside those documents cannot be ruled out."
        text, count = Counter(answer.text.strip() for answer in answers).most_common(1)[0]
        if count > max(MIN_CASES, len(answers) / 2):
            yield f'{count} of them got the same reply: "{short(text)}"' if text else f"{count} answers are empty."


def _examples(ranked: Sequence[Change], finding: Finding) -> tuple[Example, ...]:
    """In their order, except that a metric whose fall the first does not show gets the second place."""
    examples = [_example(change, finding) for change in ranked[:MAX_EXAMPLES]]
    unshown = (metric for metric in finding.metrics if ranked and _loss(ranked[0], metric) <= 0)
    for metric, change in ((metric, each) for metric in unshown for each in ranked):
        if _loss(change, metric) >= WORSE_SCORE:
            second = _example(change, finding, metric)
            first, *others = (each for each in examples if each.case_id != second.case_id)
            return (first, second, *others)[:MAX_EXAMPLES]
    return tuple(examples)


def _example(change: Change, finding: Finding, *to_show: str) -> Example:
    after, before = change.after, change.before.answer if change.before else None
    # A judge's reason says more than that of a count, so the judged metrics come first.
    metrics = [*to_show, CORRECTNESS, APPROPRIATE_DECLINE, CONSISTENCY, FAITHFULNESS, *finding.metrics]
    grades = [after.grades.get(metric) for metric in sorted(metrics, key=lambda metric: _loss(change, metric) <= 0)]
    return Example(
        case_id=after.case.id,
        question=after.case.question,
        reference=after.case.reference_answer,
        before=before.text if before else None,
        after=after.answer.text if after.answer else "",
        trace_id=after.answer.trace_id if after.answer else None,
        reason=next((each.reason for each in grades if isinstance(each, Score) and each.value < 1 and each.reason), ""),
    )


def _reads_worse(change: Change) -> bool:
    return any(_loss(change, metric) > 0 for metric in (CORRECTNESS, APPROPRIATE_DECLINE))


def _loss(change: Change, metric: str) -> float:
    then, now = change.before.score(metric) if change.before else None, change.after.score(metric)
    return 0.0 if then is None or now is None else then - now


def _last_retrieved(documents: Sequence[str], changes: Sequence[Change]) -> str:
    """Empty if any of them is still retrieved for another question."""
    wanted = set(documents)

    def cites(ask: Ask | None) -> bool:
        return bool(ask and ask.answer and wanted.intersection(ask.answer.document_ids or ()))

    days = [change.before_at for change in changes if change.before_at and cites(change.before)]
    return f", last retrieved on {day(max(days))}" if days and not any(cites(each.after) for each in changes) else ""
