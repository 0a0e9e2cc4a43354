import asyncio
import io
import json
import os
import re
import select
import socket
import subprocess
from contextlib import suppress

import httpx
import pytest
from rich.console import Console

from monitor.channels.wording import word
from monitor.config.load import load_config
from monitor.demo import display
from monitor.demo.corpus import HANDBOOK, read_corpus
from monitor.demo.rag import SampleRag
from monitor.demo.service import sample_service
from monitor.demo.story import DAYS, WORDINGS, play, reserve_port, write_cases, write_config
from monitor.domain.alerts import Cause
from monitor.domain.errors import MeasurementError
from monitor.grading.evaluator import no_progress
from monitor.scorers.llm.settings import JudgeSettings
from tests.support.command import COMMAND, rag_monitor
from tests.support.http import Response, free_port, http_server, wait_for
from tests.support.judge import judge_server


def test_the_demo_blames_the_lost_document_serves_its_incident_and_recovers_when_mended(tmp_path):
    command = [COMMAND, "demo", "--json", "--port", str(free_port())]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path, env=environment) as process:
        try:
            assert select.select([process.stdout], [], [], 1200)[0], "the demo printed nothing"
            document = json.loads(process.stdout.readline())
            *healthy, damaged = document["runs"]
            assert len(healthy) == DAYS
            assert not any(run["alerts"] for run in healthy)
            (alert,) = (each for each in damaged["alerts"] if each["kind"] != "review_due")
            assert (alert["kind"], alert["state"], alert["cause"]) == ("quality_drop", "opened", "retrieval")
            assert "no longer get refund-policy.md" in document["message"]["summary"]
            assert "version changed" in document["message"]["details"]

            links = {name: link.split()[-1] for name, link in document["links"].items()}
            wait_for(lambda: open_quality_alerts(links["metrics"]) == 1)
            assert "refund-policy.md" in httpx.get(links["incident"], timeout=60).text
            httpx.post(links["mend"], timeout=60).raise_for_status()
            for _ in range(3):
                run_once_more(links)
            assert open_quality_alerts(links["metrics"]) == 0
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not list(tmp_path.glob("rag-monitor*"))


def run_once_more(links):
    run = httpx.post(links["run"], timeout=60).raise_for_status().json()
    url = f"{links['overview']}/api/runs/{run['id']}"
    wait_for(lambda: httpx.get(url, timeout=60).json()["status"] == "measured", seconds=600)


def open_quality_alerts(url):
    with suppress(httpx.TransportError):
        lines = httpx.get(url, timeout=60).text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if "alert_open{" in line and "quality_drop" in line)
    return None


def without_models(folder, url, *more):
    config = load_config(write_config(folder, url=url, cases=write_cases(folder), port=free_port()))
    return config.model_copy(
        update={"targets": (config.targets[0].model_copy(update={"metrics": ("recall@3", *more)}),)}
    )


@pytest.fixture(scope="module")
def judged_by_an_llm(tmp_path_factory):
    """The story, and what the judge was asked."""

    def by_figures(call):
        figures = set(re.findall(r"\d+", " ".join(call.references)))
        return {
            "correctness": "yes" if figures <= set(re.findall(r"\d+", call.answer)) else "no",
            "faithfulness": "yes",
        }

    with sample_service(wordings=WORDINGS) as service, judge_server(by_figures) as judge:
        metrics = ("correctness", "faithfulness", "answer_relevance")
        config = without_models(tmp_path_factory.mktemp("demo"), service.url, *metrics)
        config = config.model_copy(update={"judge": JudgeSettings(**judge.settings())})
        return asyncio.run(play(config, service.rag, no_progress)), judge.calls


def test_the_terminal_shows_the_trend_and_every_line_of_the_alert_in_80_columns(judged_by_an_llm):
    story, _ = judged_by_an_llm
    notice, console = word(story.message), Console(width=80, record=True, file=io.StringIO())

    console.print(display.trends(story.runs), display.alert(notice))

    shown = " ".join(console.export_text().replace("│", " ").split())
    assert f"recall@3 {'█' * DAYS} ▁" in shown
    for text in (notice.lead, *notice.notes, *(detail.text for case in notice.cases for detail in case.details)):
        assert text in shown


def test_long_answers_tell_the_same_story_to_an_llm_judge(judged_by_an_llm):
    story, calls = judged_by_an_llm
    assert not any(run.alerts for run in story.runs[:-1])
    assert story.message.finding.cause is Cause.RETRIEVAL
    assert 1.7 < len({(call.question, call.answer) for call in calls}) / story.runs[0].set_size < 2.5


async def test_a_day_that_cannot_be_measured_stops_the_demo_instead_of_giving_a_score(tmp_path):
    dead = http_server(lambda request: Response("no", status=404))
    with dead as server, pytest.raises(MeasurementError, match="could not be measured"):
        await play(without_models(tmp_path, server.url), SampleRag(read_corpus(HANDBOOK)), no_progress)


def test_a_second_demo_finds_a_port_of_its_own():
    with reserve_port(None) as first, reserve_port(None) as second:
        assert first.getsockname() != second.getsockname()


def test_a_port_that_was_asked_for_and_is_busy_is_refused_before_any_work():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"--port {port}" in rag_monitor("demo", "--port", port, expect=2).stderr


def test_a_corpus_needs_its_own_cases():
    assert "--cases together" in rag_monitor("demo", "--corpus", HANDBOOK, expect=2).stderr
