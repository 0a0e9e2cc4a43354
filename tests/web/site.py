"""A monitor with a history: the sample service, healthy for a month and then missing part of its index."""

import asyncio
import html
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import yaml
from fastapi.testclient import TestClient

from monitor.config.load import load_config, load_target, load_watched
from monitor.demo.corpus import CASES
from monitor.domain.runs import Trigger
from monitor.grading.judges import Judges
from monitor.reports.prometheus import Exporter
from monitor.run.monitor import Monitor, open_monitor
from monitor.run.steps import run_target
from monitor.store import incidents
from monitor.web.app import create_app
from tests.support.command import COMMAND
from tests.support.http import Response, free_port, http_server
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
                await run_target(
                    monitor, load_target(config, settings), Trigger.BACKDATED, as_of=now - timedelta(days=days)
                )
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
    database_trouble: str | None = None

    def client(self, address="http://localhost:9464", **options):
        return TestClient(create_app(self), base_url=address, **options)

    def query(self, query, *arguments, **options):
        with self.monitor.database.write() as connection:
            return query(connection, *arguments, **options)

    def scrape(self, *, user_groups):
        config = self.monitor.config
        return self.query(Exporter(self.started_at).scrape, config.targets, config.alerts, user_groups=user_groups)

    def incident(self, kind="quality_drop"):
        return next(each for each in self.query(incidents.recent) if each.finding.kind == kind)


@contextmanager
def open_site(config_file):
    config = load_config(config_file)
    database = config.open_database()
    try:
        targets = {each.name: load_watched(config, each) for each in config.targets}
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


@contextmanager
def behind_proxy(config_file, prefix, *, strips, **server):
    """The real daemon, and a proxy that passes it only what is under `prefix`. Yields the proxy's address and its."""

    def forward(request):
        if not f"{request.path.partition('?')[0]}/".startswith(f"{prefix}/"):
            return Response("This belongs to another application.", 404)
        path = "/" + request.path.removeprefix(prefix).lstrip("/") if strips else request.path
        headers = {name: value for name, value in request.headers.items() if name.lower() != "host"}
        reply = transport.handle_request(
            httpx.Request(request.method, address + path, headers=headers, content=request.body)
        )
        kept = {name: value for name, value in reply.headers.items() if name != "content-length"}
        return Response(reply.read(), reply.status_code, kept)

    with (
        httpx.HTTPTransport() as transport,
        http_server(forward) as proxy,
        serving(config_file, public_url=f"{proxy.url}{prefix}/", **server) as address,
    ):
        yield proxy.url, address


def crawl(client, *starts, root=""):
    """Follow links, two of each kind. Gives each page's text."""
    waiting, kinds, pages = [f"{root}/", *starts], Counter(), {}
    while waiting:
        path = waiting.pop()
        kind = re.sub(r"[0-9a-f]{32}|\b\d+\b|(?<=slice=).*", "", path)
        if path not in pages and kinds[kind] < 2:
            kinds[kind] += 1
            reply = client.get(path, headers=HTML)
            assert reply.status_code == 200, path
            if "html" in reply.headers["content-type"]:
                pages[path] = reply.text
                waiting += map(html.unescape, re.findall(r'href="(/[^"#]*)', reply.text))
    return pages
