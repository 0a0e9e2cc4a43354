"""The demo's story: two healthy weeks, a damaged index, and the alert. Only the dates of the runs are made up."""

import json
import socket
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from monitor.config.load import load_target
from monitor.config.settings import Config, ServerSettings
from monitor.config.targets import Target
from monitor.demo.corpus import CASES
from monitor.demo.rag import SampleRag
from monitor.domain.alert_kinds import Kind
from monitor.domain.alerts import Event, Message
from monitor.domain.cases import Case
from monitor.domain.errors import InputError, MeasurementError
from monitor.domain.runs import Run, RunStatus, Trigger
from monitor.grading.evaluator import Progress, no_progress
from monitor.run.monitor import Monitor, open_monitor
from monitor.run.steps import run_target
from monitor.store import incidents, targets

TARGET = "demo"
DAYS = 14
# The local judge reads every new answer, so more cases or more wordings of each would make the demo slow.
TOPICS = {"billing", "orders", "out-of-scope"}
WORDINGS = 2
SHARE_OF_QUESTIONS_HIT = 0.1


@dataclass(frozen=True, slots=True, kw_only=True)
class Story:
    runs: Sequence[Run]  # the last one is of the damaged service
    lost_documents: Sequence[str]
    message: Message | None  # None if the damage raised no alert


def reserve_port(port: int | None) -> socket.socket:
    """Hold the daemon's port while the history is built. With none given, the default or else any that is free."""
    server = ServerSettings()
    if port is None:
        with suppress(OSError):
            return socket.create_server((server.host, server.port))
    try:
        return socket.create_server((server.host, port or 0))
    except OSError as error:
        raise InputError(f"--port {port}: {error.strerror}") from None


def write_cases(folder: Path) -> Path:
    """The handbook's cases on `TOPICS`."""
    lines = CASES.read_text(encoding="utf-8").splitlines(keepends=True)
    file = folder / CASES.name
    file.write_text("".join(line for line in lines if TOPICS.intersection(json.loads(line)["tags"])), encoding="utf-8")
    return file


def write_config(folder: Path, *, url: str, cases: Path, port: int) -> Path:
    dataset = str(cases.absolute()).replace("${", "$${")
    target = {"name": TARGET, "dataset": dataset, "endpoint": {"url": url, "version": "version"}}
    settings = {"server": {"port": port}, "targets": [target]}
    file = folder / "monitor.yaml"
    file.write_text(yaml.safe_dump(settings, sort_keys=False), encoding="utf-8")
    return file


async def play(config: Config, rag: SampleRag, progress: Progress) -> Story:
    target, today = load_target(config, config.select_one(TARGET)), datetime.now(UTC)
    async with open_monitor(config) as monitor:
        history = await build_history(monitor, target, today, progress=progress)
        lost = _most_needed_documents(rag, target.cases)
        rag.damage("index", documents=lost)
        await monitor.database.commit(targets.add_marker, TARGET, today - timedelta(hours=1), "search index rebuilt")
        run = await backdated_run(monitor, target, today, progress)
        return Story(runs=[*history, run], lost_documents=lost, message=await _alert(monitor, run))


async def build_history(
    monitor: Monitor, target: Target, today: datetime, *, days: int = DAYS, progress: Progress = no_progress
) -> list[Run]:
    """One run for each of the days before `today`."""
    # These runs are seconds apart, so the judge has no time to drift, and watching it would triple the wait.
    unwatched = replace(target, settings=target.settings.model_copy(update={"judge_anchors": 0}))
    advance, runs = progress(f"Building {days} days of history", days), []
    for days_ago in range(days, 0, -1):
        runs.append(await backdated_run(monitor, unwatched, today - timedelta(days=days_ago), progress))
        advance(1)
    return runs


async def backdated_run(monitor: Monitor, target: Target, at: datetime, progress: Progress = no_progress) -> Run:
    run = await run_target(monitor, target, Trigger.BACKDATED, as_of=at, progress=progress)
    assert run, "a backdated run is always wanted"
    if run.status is not RunStatus.MEASURED:
        raise MeasurementError(f"The sample service could not be measured. {run.note}")
    return run


def _most_needed_documents(rag: SampleRag, cases: Sequence[Case]) -> list[str]:
    answerable = [case for case in cases if not case.should_decline]
    needs = Counter(source.id for case in answerable for source in rag.ask(case.question).sources[:1])
    documents, questions = [], 0
    for document, count in needs.most_common():
        if questions < SHARE_OF_QUESTIONS_HIT * len(answerable):
            documents.append(document)
            questions += count
    return documents


async def _alert(monitor: Monitor, run: Run) -> Message | None:
    for incident in await monitor.database.fetch(incidents.still_open, TARGET):
        if incident.finding.kind is Kind.QUALITY_DROP:
            event = Event.OPENED if incident.opened_at == run.started_at else Event.REMINDER
            return monitor.announcer.message(incident, incident.finding, event, run.started_at)
    return None
