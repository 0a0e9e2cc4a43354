"""Drawing answers for people, telling the team, and putting their labels to use."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated, NotRequired
from urllib.parse import quote

from sqlalchemy import Connection

from monitor.datasets.write import case_document
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Finding, Status
from monitor.domain.answers import Item
from monitor.domain.conversations import in_context
from monitor.domain.errors import InputError
from monitor.domain.review import Label, Pool, ReviewItem
from monitor.domain.runs import Run
from monitor.domain.schemas import Shape, about
from monitor.domain.text import Document
from monitor.domain.traffic import RECENT_DAYS, Drawn
from monitor.incidents.announce import Announcer
from monitor.review import labels
from monitor.review.labels import Agreement
from monitor.store import asks, browsing, reviews, targets, traffic, traffic_copies
from monitor.store.asks import StoredAsk

MONTH = timedelta(days=30)
RANDOM_SIZE, SUSPICIOUS_SIZE, MAX_SIZE = 30, 10, 500
AGREEMENT_LABELS = 200  # the newest, so that the figure follows the judge as it is now
SAMPLE_TOPIC = "sample"

# Runs start a few seconds apart from day to day, which must not put a draw off by a whole run.
_SLACK = timedelta(minutes=10)
_REAL_CANDIDATES = 2000


def draw(
    connection: Connection,
    target: str,
    now: datetime,
    *,
    size: int = RANDOM_SIZE,
    suspicious: int = SUSPICIOUS_SIZE,
    monthly: bool = False,
) -> list[ReviewItem]:
    """Set aside answers from the last month, and a third of `size` more from real traffic."""
    targets.hold(connection, target)
    reviews.release_discarded(connection, target)
    candidates = reviews.candidates(connection, target, now - MONTH)
    chosen = labels.choose(candidates, size=size, suspicious=suspicious, chance=random.Random())
    places = {reviews.ask_place(origin): pool for origin, pool in chosen}
    stored = {(each.run_id, each.position): each for each in asks.at_places(connection, places)}
    runs = browsing.runs_by_id(connection, {run_id for run_id, _ in places})
    copies = [_copy(runs[place[0]], stored[place], pool, now) for place, pool in places.items()]
    drawn = [replace(each, monthly=monthly) for each in copies + _real_answers(connection, target, now, size // 3)]
    if not drawn and not monthly:
        raise InputError(f"{target} has no answers from the last {MONTH.days} days that are not in review already.")
    reviews.add(connection, drawn)
    return drawn


class DrawDocument(Shape):
    """How many answers were set aside for people to label."""

    target: str
    random: int
    suspicious: Annotated[int, about("Those whose grades look doubtful.")]
    traffic: NotRequired[Annotated[int, about("Answers to real users.")]]
    url: Annotated[str, about("The page on which to label them.")]


def draw_document(target: str, drawn: Sequence[ReviewItem], link_root: str) -> DrawDocument:
    sizes = Counter(each.pool for each in drawn)
    document: DrawDocument = {
        "target": target,
        "random": sizes[Pool.RANDOM],
        "suspicious": sizes[Pool.SUSPICIOUS],
        "url": f"{link_root}/targets/{quote(target)}/review",
    }
    if sizes[Pool.TRAFFIC]:
        document["traffic"] = sizes[Pool.TRAFFIC]
    return document


def draw_if_due(connection: Connection, run: Run, announcer: Announcer, size: int) -> Run:
    """Call after a measured run. Gives the run with the notice among its alerts, if one was opened."""
    target, now = run.target, run.started_at
    targets.hold(connection, target)
    last = reviews.last_monthly_draw(connection, target) or reviews.first_measured_at(connection, target)
    if last is None or now - last < MONTH - _SLACK:
        return run
    if not (drawn := draw(connection, target, now, size=size, suspicious=size // 3, monthly=True)):
        return run
    # What nobody labelled in a month makes way, so that neither the queue nor the copied text piles up.
    reviews.drop_unlabelled(connection, target, now - MONTH + _SLACK)
    finding = Finding(
        kind=Kind.REVIEW_DUE,
        topic=SAMPLE_TOPIC,
        status=Status.FIRING,
        summary=f"This month's sample of {len(drawn)} answers is ready for review.",
        notes=("Your labels show whether the judge can be trusted, and keep the references up to date.",),
    )
    (step,) = announcer.report(connection, target, [finding], now=now, run_id=run.id)
    return replace(run, alerts=(*run.alerts, step.as_alert(now))) if step.incident.opened_at == now else run


def pick(connection: Connection, run: Run, stored: StoredAsk, now: datetime) -> int | None:
    """Set aside one answer that someone is looking at, and give its id."""
    item = _copy(run, stored, Pool.PICKED, now)
    reviews.add(connection, [item])
    return reviews.id_of(connection, item.target, item.origin)


def give_label(connection: Connection, item: ReviewItem, label: Label, announcer: Announcer, now: datetime) -> None:
    targets.hold(connection, item.target)
    reviews.set_label(connection, item.id or 0, label, now)
    if item.monthly:
        close_if_done(connection, item.target, announcer, now, "The sample is labelled.")


def discard(connection: Connection, target: str, announcer: Announcer, now: datetime) -> None:
    """Take the answers that wait for a label out of the queue. Labels stay."""
    targets.hold(connection, target)
    reviews.discard_waiting(connection, target, now)
    close_if_done(connection, target, announcer, now, "The rest of the sample was discarded.")


def close_if_done(connection: Connection, target: str, announcer: Announcer, now: datetime, summary: str) -> None:
    """Resolve the monthly sample's notice if nothing in it waits for a label."""
    if not reviews.waiting(connection, target, only_monthly=True):
        done = Finding(kind=Kind.REVIEW_DUE, topic=SAMPLE_TOPIC, status=Status.OK, summary=summary)
        announcer.report(connection, target, [done], now=now)


def judge_agreement(connection: Connection, last_measured: Run, pool: Pool = Pool.RANDOM) -> dict[str, Agreement]:
    """For the judge that graded this run."""
    markings = reviews.markings(connection, last_measured.target, pool, limit=AGREEMENT_LABELS)
    return labels.agreement(markings, last_measured.scorer_versions)


def label_documents(connection: Connection, target: str, *, every_pool: bool) -> list[Document]:
    """Rows for `calibrate`, oldest first."""
    rows = []
    for each in reviews.labelled(connection, target):
        if each.label is None or not (every_pool or each.pool is Pool.RANDOM):
            continue
        label, answer = each.label, each.item.answer
        case, verdicts = labels.as_exported(each.item.case, label)
        rows.append(
            case_document(in_context(case, answer.earlier_answers))
            | {
                "generated_answer": answer.text,
                "contexts": answer.grounds,
                "retrieved_document_ids": answer.document_ids,
                "labels": verdicts,
                "review": {"pool": each.pool, "useful": label.useful, "reference": label.reference, "note": label.note},
            }
        )
    return rows


def _real_answers(connection: Connection, target: str, now: datetime, size: int) -> list[ReviewItem]:
    """Recent ones, which retention leaves longest. Those already scored go first, as they also test the judge."""
    since = now - timedelta(days=RECENT_DAYS)
    graded = traffic.graded(connection, target, now, None, limit=_REAL_CANDIDATES)
    scored = [each.record.id for each in graded if each.drawn is Drawn.RANDOM and each.record.at >= since]
    random.shuffle(scored)
    others = traffic.ungraded(connection, target, since, now, offered=None, limit=_REAL_CANDIDATES)
    taken = traffic_copies.records_in_review(connection, target)
    chosen = [each for each in (*scored, *(row.id for row in others)) if each not in taken][:size]
    rulings = traffic.rulings(connection, chosen)
    return [
        ReviewItem(
            target=target,
            origin=traffic_copies.review_origin(record_id),
            pool=Pool.TRAFFIC,
            drawn_at=now,
            item=Item(query.case, query.answer),
            rulings=rulings.get(record_id, {}),
        )
        for record_id, query in traffic.load(connection, chosen).items()
        if query.answer
    ]


def _copy(run: Run, stored: StoredAsk, pool: Pool, now: datetime) -> ReviewItem:
    ask, overall = stored.ask, run.overall
    if ask.answer is None or not stored.has_text:
        raise InputError("There is no answer to label: none came, or its text is past its retention.")
    marks = {metric: overall[metric].pass_mark for metric in run.distinct_metrics}
    rulings = labels.rulings_of(ask, marks, run.scorer_versions)
    origin = reviews.ask_origin(stored.run_id, stored.position)
    return ReviewItem(
        target=run.target, origin=origin, pool=pool, drawn_at=now, item=Item(ask.case, ask.answer), rulings=rulings
    )
