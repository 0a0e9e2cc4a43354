"""The whole job, live: the daemon on its own schedule with the default models, watched by real servers.

python -m benchmarks.live CORPUS CASES
It runs each minute, loses part of the index, mends it, and prints what Prometheus, Mailpit and Slack saw.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import psutil

from monitor.demo.service import sample_service
from tests.support.command import COMMAND
from tests.support.http import free_port, http_server, wait_for
from tests.support.programs import answers, server_process
from tests.support.services import mailpit_server, prometheus_server

HEALTHY_RUNS = 4
PATIENCE_SECONDS = 1800


def main(corpus: Path, cases: Path) -> None:
    address, started = f"127.0.0.1:{free_port()}", time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        sample_service(corpus) as service,
        mailpit_server() as mailpit,
        http_server() as slack,
        prometheus_server(scrape=[address]) as prometheus,
    ):
        target = {"name": "live", "dataset": str(cases), "schedule": "* * * * *", "endpoint": {"url": service.url}}
        alerts = {"slack": {"webhook_url": slack.url}, "email": mailpit.settings}
        config = {"server": {"port": int(address.partition(":")[2])}, "targets": [target], "alerts": alerts}
        Path(folder, "monitor.yaml").write_text(json.dumps(config))

        def value(query: str) -> float:
            return next((float(each["value"][1]) for each in prometheus.query(query)), 0)

        def runs() -> float:
            return value('rag_monitor_runs_total{status="measured"}')

        def after(stage: str, done: object) -> None:
            wait_for(done, seconds=PATIENCE_SECONDS)
            time.sleep(5)  # for the next scrape, and any second message
            score, baseline = (value(f'rag_monitor_{name}{{metric="correctness"}}') for name in ("score", "baseline"))
            print(
                f"{time.monotonic() - started:4.0f} s, {stage}: {runs():.0f} runs, correctness {score:.2f} against "
                f"{baseline:.2f}, {value('sum(rag_monitor_alert_open)'):.0f} open, "
                f"{len(slack.requests)} in Slack, {len(mailpit.messages())} mailed",
                flush=True,
            )

        with server_process([COMMAND, "serve"], ready=answers(f"http://{address}/readyz"), cwd=folder) as daemon:
            after("healthy", lambda: runs() >= HEALTHY_RUNS)
            service.rag.damage("index", share=0.2)
            after("damaged", lambda: slack.requests)
            opened_in = runs()
            after("still damaged", lambda: runs() > opened_in)
            service.rag.mend()
            after("mended", lambda: len(slack.requests) > 1)
            process = psutil.Process(daemon.pid)
            torch = any("torch" in each.path for each in process.memory_maps())
            print(f"daemon: {process.memory_info().rss / 1e6:.0f} MB, torch {'loaded' if torch else 'not loaded'}")
        for mail in mailpit.messages():
            print("\n".join(mail["Text"].splitlines()[:30]), end="\n\n")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
