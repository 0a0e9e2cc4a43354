"""A monitor with a history: the sample service, healthy for a month and then missing part of its index."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from fastapi.testclient import TestClient

from monitor.config import load_config
from monitor.demo.corpus import CASES
from monitor.domain.runs import Trigger
from monitor.exporter import Exporter
from monitor.judges import Judges
from monitor.store import incidents
from monitor.web.app import create_app
from monitor.wiring import Monitor, load_target, open_monitor
from tests.support.command import COMMAND
from tests.support.http import free_port
from tests.support.programs import answers, server_process

HTML = {"Accept": "text/html"}
METRICS = ["correctness", "faithfulness", "recall@3", "appropriate_decline"]


def configure(folder, rag_url, judge, *, target=None, **more):
    if not (folder / "cases.jsonl").exists():
        shutil.copy(CASES, folder / "cases.jsonl")
    support = {"name": "support", "dataset": "cases.jsonl", "endpoint": {"url": rag_url}, "metrics": METRICS}
    settings = {"judge": judge.settings(), "targets": [support | {"judge_anchors": 0} | (target or {})], **more}
    (folder / "monitor.yaml").write_text(yaml.safe_dump(settings))
    return folder / "monitor.yaml"


def rehearse(config_file, days_ago):
    """A run of each target on each of these days."""

    async def runs():
        config, now = load_config(config_file), datetime.now(UTC) - timedelta(seconds=1)
        async with open_monitor(config) as monitor:
            return [
                await monitor.run(load_target(config, settings), Trigger.REHEARSAL, as_of=now - timedelta(days=days))
                for days in days_ago
                for settings in config.targets
            ]

    # Playwright keeps an event loop running in this thread.
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, runs()).result()


@dataclass
class Site:
    """The pages and the API without the scheduler. What needs that runs the real `serve`."""

    config_file: Path
    monitor: Monitor
    targets: dict
    started_at: datetime
    is_ticking: bool = True

    def client(self, address="http://localhost:9464", **options):
        return TestClient(create_app(self), base_url=address, **options)

    def query(self, query, *arguments, **options):
        with self.monitor.database.write() as connection:
            return query(connection, *arguments, **options)

    def scrape(self):
        return self.query(Exporter(self.started_at).scrape, self.monitor.config.targets, self.monitor.config.alerts)

    def incident(self, kind="quality_drop"):
        return next(each for each in self.query(incidents.recent) if each.finding.kind == kind)


@contextmanager
def open_site(config_file):
    config = load_config(config_file)
    database = config.open_database()
    try:
        targets = {each.name: load_target(config, each) for each in config.targets}
        yield Site(config_file, Monitor(config, database, Judges(database)), targets, datetime.now(UTC))
    finally:
        database.close()


@contextmanager
def serving(config_file, **server):
    """The real daemon. Yields its address."""
    settings, port = yaml.safe_load(config_file.read_text()), free_port()
    config_file.write_text(yaml.safe_dump(settings | {"server": {"port": port, **server}}))
    address = f"http://127.0.0.1:{port}"
    command = [COMMAND, "serve", "--no-schedule", "--config", config_file]
    with server_process(command, ready=answers(f"{address}/readyz")):
        yield address
