"""A whole set-up on loopback: a scripted RAG endpoint, a scripted judge, a webhook recorder and their configuration."""

import json
import re
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from monitor.config.load import load_config, load_target
from monitor.domain.runs import Trigger
from monitor.run.monitor import open_monitor
from monitor.run.steps import run_target
from tests.support.command import COMMAND, rag_monitor, rag_monitor_json
from tests.support.http import Response, free_port, http_server
from tests.support.judge import judge_server
from tests.support.programs import answers, server_process

METRICS = ["correctness", "faithfulness", "recall@3"]


def case(number):
    return {
        "id": f"q{number}",
        "question": f"What is the code of locker {number}?",
        "reference_answer": f"code{number}",
        "relevant_document_ids": [f"doc{number}"],
        "query_type": ("lookup", "policy")[number % 2],
    }


def right(number):
    text = f"Locker {number} opens with code{number}."
    return {"answer": text, "sources": [{"id": f"doc{number}", "text": text}]}


def lost(number):
    """The reply once the case's document has gone from the index."""
    text = "The canteen opens at noon."
    return {"answer": text, "sources": [{"id": "canteen", "text": text}]}


class Rig:
    def __init__(self, folder, stack, database_url, cases):
        self.folder, self.config_file, self.dataset = folder, folder / "monitor.yaml", folder / "cases.jsonl"
        self.reply = right
        self.endpoint = stack.enter_context(http_server(self._answer))
        self.judge = stack.enter_context(judge_server())
        self.webhook = stack.enter_context(http_server())
        self.url = f"http://127.0.0.1:{(port := free_port())}"
        self.target = {
            "name": "support",
            "dataset": self.dataset.name,
            "metrics": METRICS,
            "endpoint": {"url": self.endpoint.url, "retries": 0},
        }
        self.config = {
            "database": database_url,
            "server": {"port": port},
            "judge": self.judge.settings(),
            "targets": [self.target],
            "alerts": {"webhook": {"url": self.webhook.url}},
        }
        self.day = datetime.now(UTC).replace(hour=6, minute=0, second=0, microsecond=0) - timedelta(days=100)
        self.write_cases(map(case, range(cases)))
        self.save()

    def _answer(self, request):
        number = re.search(rb'"question": "\D*(\d+)', request.body)
        return self.reply(int(number[1])) if number else Response("No question with a number.", 422)

    def write_cases(self, cases):
        self.dataset.write_text("".join(json.dumps(each) + "\n" for each in cases))

    def save(self):
        self.config_file.write_text(yaml.safe_dump(self.config))

    def configure(self, **target_settings):
        self.target.update(target_settings)
        self.save()

    def lose_documents(self, count):
        self.reply = lambda number: (lost if number < count else right)(number)

    def mend(self):
        self.reply = right

    @property
    def messages(self):
        """(kind, event) of each message that the webhook took."""
        return [(request.json["kind"], request.json["event"]) for request in self.webhook.requests]

    def monitor(self):
        return open_monitor(load_config(self.config_file))

    async def run(self, days=1, *, every=timedelta(days=1)):
        """Run once a day in this process, which is quicker than the command. Returns the last run."""
        async with self.monitor() as monitor:
            for _ in range(days):
                self.day += every
                target = load_target(monitor.config, monitor.config.targets[0])
                run = await run_target(monitor, target, Trigger.BACKDATED, as_of=self.day)
                await monitor.deliver_now()
        return run

    def command(self, *arguments, **options):
        return rag_monitor(*arguments, cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return rag_monitor_json(*arguments, cwd=self.folder, **options)

    def serve(self, *arguments, **options):
        ready = answers(f"{self.url}/readyz")
        return server_process([COMMAND, "serve", *arguments], ready=ready, cwd=self.folder, **options)

    def sample(self, name, **labels):
        """The value of a series at the running daemon, or None."""
        text = httpx.get(f"{self.url}/metrics", trust_env=False).raise_for_status().text
        wanted = f"rag_monitor_{name}", {"rag_target": "support", **labels}
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return next((sample.value for sample in samples if (sample.name, sample.labels) == wanted), None)


@contextmanager
def open_rig(folder, database_url="sqlite:///monitor.db", *, cases=40):
    with ExitStack() as stack:
        yield Rig(folder, stack, database_url, cases)


def alerts_of(run):
    return [(alert.kind, alert.state) for alert in run.alerts]
