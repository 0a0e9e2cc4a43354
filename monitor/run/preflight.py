"""Trying each part of a set-up, and saying what to fix."""

import json
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from sqlalchemy import Connection

from monitor.channels.opening import make_test_alert, open_channels
from monitor.config.load import load_target, load_watched
from monitor.config.settings import Config
from monitor.config.targets import Target, TargetSettings
from monitor.datasets.load import load_eval_set
from monitor.datasets.suggestions import as_setting, suggestion_note
from monitor.domain.alerts import DeliveryError
from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.edits import EditState
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.metrics import (
    metric_named,
)
from monitor.domain.runs import Ask
from monitor.domain.summaries import why_unanswered, why_ungraded
from monitor.domain.text import counted, listed, short
from monitor.domain.tool_metrics import TOOL_CALLS
from monitor.domain.traffic import RECENT_DAYS
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.paths import differ_by_parts, without_parts
from monitor.grading.evaluator import Evaluator
from monitor.grading.judges import Judges
from monitor.review.editing import conflict_notices, with_edits
from monitor.run.behaviour_check import without_better_standard
from monitor.run.claiming import Claimant
from monitor.scorers.llm.models import shutdown_notice
from monitor.scorers.llm.settings import OPENAI_URL
from monitor.store import traffic
from monitor.store.database import Database
from monitor.traffic.trace_summary import trace_summary

_QUESTIONS_ASKED = 8
_ANSWERS_GRADED = 2
_FEWEST_ALIKE = 3
_MADE_UP = Ask(
    case=Case(id="check", question="When does the shop open?"),
    reply=Answer(text="It opens at nine.", contexts=("The shop opens at nine.",)),
)


@dataclass(frozen=True, slots=True)
class PartReport:
    """`invalid` is mended in a file; `failed` is a service that did not work."""

    part: str
    status: Literal["ok", "warning", "invalid", "failed"]
    detail: str
    target: str | None = None


async def preflight(
    config: Config, chosen: Sequence[TargetSettings], *, send_test_alert: bool
) -> AsyncIterator[PartReport]:
    """Stores no run and raises no incident."""
    yield PartReport("configuration", "ok", f"{counted(len(config.targets), 'target')}.")
    with ExitStack() as opened:
        database: Database | None = None
        try:
            database = opened.enter_context(closing(config.open_database()))
            if unwritable := database.write_error():
                raise unwritable
            yield PartReport("database", "ok", f"{database.name} can be read and written.")
        except (InputError, MeasurementError) as error:
            database = None
            yield PartReport("database", "invalid" if isinstance(error, InputError) else "failed", str(error))
        if database and (refusal := await database.commit(Claimant.of(config, config.database_file).why_refused)):
            yield PartReport("database", "warning", f"`run` and `serve` would refuse to start. {refusal}")
        async with Judges(database) as judges:
            for settings in chosen:
                async for result in _target(config, settings, judges, database):
                    yield result
    if config.judge and config.judge.base_url == OPENAI_URL and (notice := shutdown_notice(config.judge.model)):
        yield PartReport("judge", "warning", notice)
    if notice := config.server.dead_links_notice:
        yield PartReport("server", "warning", notice)
    async for result in _channels(config, chosen[0].name, send_test_alert):
        yield result
    yield _heartbeat(config)


async def _target(
    config: Config, settings: TargetSettings, judges: Judges, database: Database | None
) -> AsyncIterator[PartReport]:
    name = settings.name
    if settings.is_traffic_only:
        yield PartReport("eval set", "ok", "It has none and no endpoint, so only its traffic is watched.", name)
        if database:
            yield await database.fetch(_traffic, settings, config.server.link_root)
        metrics = [each for each in load_watched(config, settings).metrics if metric_named(each).applies_to_traffic]
        if settings.traffic.sample_size and (evaluator := await judges.evaluator(config, name, metrics)).uses_models:
            yield await _judge(config, evaluator, [_MADE_UP], name)
        return
    try:
        target = load_target(config, settings)
    except InputError as error:
        yield PartReport("eval set", "invalid", str(error), name)
        return
    detail = f"{len(target.cases):,} cases in {settings.dataset}."
    target = await database.fetch(with_edits, target) if database else target
    if applied := sum(edit.state is EditState.APPLIED for edit in target.edits):
        detail += f" With {counted(applied, 'edit')} that the file lacks, there are {len(target.cases):,}."
    yield PartReport("eval set", "ok", detail, name)
    if suggested := load_eval_set(settings.require_dataset(), settings.columns).suggested:
        yield PartReport("eval set", "warning", suggestion_note(as_setting(suggested)), name)
    for notice in conflict_notices(target):
        yield PartReport("eval set", "warning", notice, name)

    telling = [case for case in target.cases if case.relevant_document_ids and not case.should_decline] or target.cases
    cases = telling[:: max(len(telling) // _QUESTIONS_ASKED, 1)][:_QUESTIONS_ASKED]
    evaluator = await judges.evaluator(config, name, target.metrics)
    async with HttpEndpoint(address := settings.require_endpoint()) as endpoint:
        asks = [
            Ask(case=case, reply=reply) for case, reply in zip(cases, await evaluator.ask(cases, endpoint), strict=True)
        ]
    answered = [ask for ask in asks if ask.answer]
    answers = [ask.answer for ask in asks if ask.answer]
    if problem := why_unanswered(asks) or _why_all_alike(answered):
        yield PartReport("endpoint", "failed", problem, name)
    else:
        seconds = max(answer.latency_seconds or 0 for answer in answers)
        detail = f"{address.safe_url} answered {len(asks)} questions, the slowest in {seconds:.2f} s."
        yield PartReport("endpoint", "ok", detail, name)
    if answers:
        for result in (*_document_ids(target, answers), *_metrics(target, answers)):
            yield result

    for metric, check in evaluator.checks.items():
        tried = await evaluator.only([metric]).score(cases, [ask.reply for ask in asks])
        if problem := check.why_unusable() or why_ungraded(tried):
            yield PartReport("checks", "invalid", problem, name)

    if evaluator.uses_models:
        # With the endpoint down, the judge is still tried, on a reference in place of an answer.
        stand_in = Ask(case=cases[0], reply=Answer(text=cases[0].reference_answer or "Yes."))
        yield await _judge(config, evaluator, answered[:_ANSWERS_GRADED] or [stand_in], name)


async def _judge(config: Config, evaluator: Evaluator, sample: Sequence[Ask], name: str) -> PartReport:
    # A stored verdict would pass for a judge that works.
    evaluator = replace(evaluator.only(set(evaluator.metrics).difference(evaluator.checks)), cache=None)
    graded = await evaluator.score([ask.case for ask in sample], [ask.reply for ask in sample])
    if problem := why_ungraded(graded):
        return PartReport("judge", "failed", problem, name)
    who = config.judge.model if config.judge and evaluator.judged else "The local models"
    return PartReport("judge", "ok", f"{who} graded {counted(len(graded), 'answer')}.", name)


def _traffic(connection: Connection, settings: TargetSettings, link_root: str) -> PartReport:
    now = datetime.now(UTC)
    if records := traffic.count_recent(connection, settings.name, now):
        return PartReport("traffic", "ok", f"{counted(records, 'record')} in {RECENT_DAYS} days.", settings.name)
    advice = trace_summary(connection, settings, now).notes or [
        f"With `rag-monitor serve` running, send traces whose service.name is "
        f"{listed([*settings.service_names] or [settings.name])} to {link_root}/v1/traces, "
        "or use `rag-monitor traffic import`."
    ]
    return PartReport("traffic", "warning", " ".join([f"None in {RECENT_DAYS} days.", *advice]), settings.name)


def _why_all_alike(answered: Sequence[Ask]) -> str | None:
    """An error that the service words as an answer. Questions that may rightly share an answer count as one."""
    texts = {ask.answer.text for ask in answered if ask.answer}
    expected = {ask.case.reference_answer or ask.case.question for ask in answered if not ask.case.should_decline}
    if len(texts) > 1 or len(expected) < _FEWEST_ALIKE:
        return None
    return (
        f"{len(answered)} different questions all got the same answer: {short(texts.pop(), 200)!r}. See the service's "
        "logs, and check that endpoint.body sends the question and that endpoint.answer points at the answer."
    )


def _heartbeat(config: Config) -> PartReport:
    if config.alerts.heartbeat_url:
        return PartReport("heartbeat", "ok", "alerts.heartbeat_url is fetched after each good run or check of traffic.")
    detail = (
        "If the monitor stops, nothing will tell you, unless Prometheus has its alerting rules or something runs "
        "`rag-monitor status --check`. Set alerts.heartbeat_url to a dead man's switch."
    )
    return PartReport("heartbeat", "warning", detail)


def _document_ids(target: Target, answers: Sequence[Answer]) -> Iterator[PartReport]:
    expected = {document: None for case in target.cases for document in case.relevant_document_ids}
    returned = {document: None for answer in answers for document in answer.document_ids or ()}
    if not (expected and returned):
        return
    if matching := expected.keys() & returned.keys():
        yield PartReport("document ids", "ok", f"{len(matching)} of those returned are in the eval set.", target.name)
        return
    advice = "Point endpoint.document_ids at the field that the eval set uses, or correct its relevant_document_ids."
    if differ_by_parts(returned, expected):
        mapping = without_parts(target.settings.require_endpoint().document_ids)
        advice = f"To cut off the page or chunk, set endpoint.document_ids to {json.dumps(mapping)}."
    detail = (
        f"None of the ids that the endpoint returned (such as {next(iter(returned))!r}) is in the eval set (such as "
        f"{next(iter(expected))!r}), so every retrieval metric would be 0. {advice}"
    )
    yield PartReport("document ids", "invalid", detail, target.name)


def _metrics(target: Target, answers: Sequence[Answer]) -> Iterator[PartReport]:
    fullest = max(answers, key=lambda answer: (answer.grounds is not None) + (answer.document_ids is not None))
    shows_tools = any(answer.tool_calls is not None for answer in answers)
    fullest = replace(fullest, contexts=fullest.grounds, tool_calls=() if shows_tools else None)
    expects_tools = [TOOL_CALLS] * any(case.expected_tools for case in target.cases)
    applying: defaultdict[int, list[str]] = defaultdict(list)
    unused: defaultdict[str, list[str]] = defaultdict(list)
    for metric in target.metrics:
        cases: Sequence[Case] = target.cases
        if metric_named(metric).needs_history:
            cases = without_better_standard(cases, target.metrics)
        if not (reasons := Counter(metric_named(metric).why_skipped(case, fullest) for case in cases)):
            continue
        if reasons[None]:
            applying[reasons[None]].append(metric)
        elif not metric_named(metric).seldom_applies or metric in (
            *(target.settings.metrics or ()),
            *target.settings.floors,
            *expects_tools,
        ):
            unused[str(reasons.most_common(1)[0][0])].append(metric)
    for count, metrics in applying.items():
        yield PartReport("metrics", "ok", f"Will apply to {count:,} cases: {', '.join(metrics)}.", target.name)
    for reason, metrics in unused.items():
        mappings = "endpoint.tool_calls" if metrics == [TOOL_CALLS] else "endpoint.contexts and endpoint.document_ids"
        advice = f" If the reply has them, set {mappings}." * ("came without" in reason)
        needed = not applying or not target.settings.floors.keys().isdisjoint(metrics)
        detail = f"Will not apply: {', '.join(metrics)}, because {reason}.{advice}"
        yield PartReport("metrics", "invalid" if needed else "warning", detail, target.name)


async def _channels(config: Config, target: str, send_test_alert: bool) -> AsyncIterator[PartReport]:
    opened = open_channels(config.alerts)
    if not opened.channels:
        detail = "No channel is set under `alerts`, so alerts show only in `status`, the pages and Prometheus."
        yield PartReport("alerts", "invalid" if send_test_alert else "warning", detail)
    for name, channel in opened.channels.items():
        try:
            if send_test_alert:
                await channel.send(make_test_alert(target, datetime.now(UTC)))
                doubt = " Teams says so even if its flow then fails, so see that it arrived." * name.startswith("teams")
                yield PartReport(name, "ok", f"It accepted a test alert.{doubt}")
            elif await opened.probe(name):
                yield PartReport(name, "ok", "It can be reached. --send-test-alert tries a whole message.")
            else:
                yield PartReport(name, "warning", "Not tried: only a message can test it. Add --send-test-alert.")
        except DeliveryError as error:
            yield PartReport(name, "failed", str(error))
