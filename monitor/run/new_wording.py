"""When sources have changed: what each affected case would say if it followed them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from monitor.config.targets import Target
from monitor.diagnosis.rewording import RewordedPassage, reworded_by_all
from monitor.diagnosis.symptoms import key_passage, source_diff, successor_of
from monitor.domain.alerts import Incident
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.run.earlier_answers import best_before
from monitor.run.layout import ScoreLayout
from monitor.store import browsing, runs
from monitor.store.asks import case_key

MAX_CASES_READ = 500


@dataclass(frozen=True, kw_only=True)
class Proposal:
    case: Case
    changes: Mapping[str, Any]
    passage: RewordedPassage | None  # None where only a document's id changed
    is_sure: bool  # the case's own answers rested on the passage, and its reference repeats the old words


def proposals(connection: Connection, target: Target, incident: Incident) -> list[Proposal]:
    """For the cases that broke, and for those that rest on the same passages and were not asked. Sure ones first."""
    if (run := runs.get(connection, incident.run_id or 0)) is None:
        return []
    metrics = incident.finding.metrics

    def earlier(cases: Sequence[Case]) -> dict[str, Answer]:
        layout, ids = ScoreLayout(cases, metrics, run.scorer_versions), {case.id for case in cases}
        found = best_before(connection, target.settings, layout, ids, metrics, incident.since) if cases else {}
        return {case_id: each.ask.answer for case_id, each in found.items() if each.ask.answer}

    keys = [case_key(target.name, each) for each in incident.finding.cases[:MAX_CASES_READ]]
    broken = {
        each.ask.case.id: each.ask for each in browsing.asks_of_cases(connection, run.id or 0, keys) if each.has_text
    }
    before = earlier([ask.case for ask in broken.values()])
    reworded: dict[str, RewordedPassage] = {}
    renamed: dict[str, str] = {}
    for case_id, then in before.items():
        diff = source_diff(then, broken[case_id].answer or then)
        renamed |= diff.renamed_documents
        for old in diff.lost_passages:
            if old not in reworded and (new := successor_of(old, diff.gained_passages)):
                reworded[old] = RewordedPassage(old, new)

    # What was corrected since must not be reworded a second time.
    done = {edit.case.id for edit in target.edits if edit.at >= incident.since and "reference_answer" in edit.changed}
    done |= {
        case.id for case in target.cases if case.id in broken and case.references != broken[case.id].case.references
    }
    unbroken = (case for case in target.cases if case.id not in broken and case.id not in done)
    guesses = {case.id: _first_to_change(case, reworded) for case in unbroken}
    before |= earlier([case for case in target.cases if guesses.get(case.id)][:MAX_CASES_READ])

    made = []
    for case in target.cases:
        answer = before.get(case.id)
        passage = reworded.get(key_passage(case, answer)) if answer else guesses.get(case.id)
        others = [reworded[each] for each in (answer and answer.contexts) or () if each in reworded]
        changes, is_sure = (
            ({}, False) if case.id in done else _following(case, passage, others, broke=case.id in broken)
        )
        if renamed.keys() & set(case.relevant_document_ids):
            is_sure = is_sure or not changes
            ids = (renamed.get(each, each) for each in case.relevant_document_ids)
            changes["relevant_document_ids"] = tuple(dict.fromkeys(ids))
        if changes:
            passage = passage if "reference_answer" in changes else None
            made.append(
                Proposal(case=case, changes=changes, passage=passage, is_sure=is_sure and bool(answer or not passage))
            )
    return sorted(made, key=lambda each: not each.is_sure)


def _first_to_change(case: Case, reworded: Mapping[str, RewordedPassage]) -> RewordedPassage | None:
    reference = case.reference_answer or ""
    return next((each for each in reworded.values() if each.applied_to(reference, case.question) != reference), None)


def _following(
    case: Case, passage: RewordedPassage | None, others: Sequence[RewordedPassage], *, broke: bool
) -> tuple[dict[str, Any], bool]:
    """The changes, and whether they are the passage's own replacements and not just its new sentence."""
    if passage is None or not (reference := case.reference_answer):
        return {}, False
    new = reworded_by_all(reference, case.question, passage, others)
    if not (is_replaced := new != reference):
        new = passage.new_sentence(f"{case.question} {reference}") if broke else ""
    if not new:
        return {}, False
    # A variant that the new words do not reach says the old fact in other words.
    variants = ((passage.applied_to(each, case.question), each) for each in case.acceptable_answer_variants)
    quotations = (
        passage.new_sentence(each) if each in passage.old and each not in passage.new else each
        for each in case.quotations
    )
    return {
        "reference_answer": new,
        "acceptable_answer_variants": tuple(now for now, was in variants if now != was),
        "quotations": tuple(filter(None, quotations)),
    }, is_replaced
