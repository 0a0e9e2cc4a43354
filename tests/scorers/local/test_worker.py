import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from monitor.domain.grades import Failed, Score
from monitor.scorers.local.download import download_models
from monitor.scorers.local.sas import SasScorer
from monitor.scorers.local.settings import SasSettings
from monitor.scorers.local.worker import ModelWorker
from tests.scorers.local.scoring import SMALL_CROSS_ENCODER, grades, item
from tests.support.http import Response, http_server, wait_for

SETTINGS = SasSettings(model=SMALL_CROSS_ENCODER)


def scoring(worker, settings=SETTINGS):
    return asyncio.create_task(grades(SasScorer(settings, worker), item("In a month.", "In 30 days.")))


async def child_of(worker, other_than=None):
    return await asyncio.to_thread(wait_for, lambda: worker.pid != other_than and worker.pid)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_killed_child_is_replaced_the_work_is_done_and_the_idle_child_exits():
    async with ModelWorker(idle_seconds=0) as worker:
        work = scoring(worker)
        first = await child_of(worker)
        os.kill(first, signal.SIGKILL)
        second = await child_of(worker, other_than=first)
        assert isinstance((await work)[0], Score)
        assert await asyncio.to_thread(wait_for, lambda: has_ended(second))


async def test_work_that_kills_two_children_is_failed():
    async with ModelWorker() as worker:
        work, pid = scoring(worker), None
        for _ in range(2):
            pid = await child_of(worker, other_than=pid)
            os.kill(pid, signal.SIGKILL)
        [grade] = await work
    assert isinstance(grade, Failed) and "memory" in grade.reason


async def test_cancelling_ends_the_child_without_waiting_for_its_work():
    async with ModelWorker() as worker:
        work = scoring(worker)
        pid = await child_of(worker)
        os.kill(pid, signal.SIGSTOP)  # it would never finish
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await work
        assert has_ended(pid)


async def test_closing_with_work_in_hand_fails_it_and_starts_no_other_child():
    async with ModelWorker() as worker:
        work = scoring(worker)
        pid = await child_of(worker)
    assert isinstance((await work)[0], Failed)
    assert has_ended(pid) and worker.pid is None


def test_the_child_dies_with_a_killed_parent_that_never_imported_torch():
    script = """
import asyncio, sys
from monitor.scorers.local import download, judge, sas, worker

async def main():
    models = worker.ModelWorker()
    work = asyncio.create_task(models.embed(["text"] * 10**6))
    while not models.pid:
        await asyncio.sleep(0)
    print(models.pid, "torch" in sys.modules, flush=True)
    await work

asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as parent:
        pid, imported_torch = parent.stdout.readline().split()
        parent.kill()
    assert imported_torch == "False"
    assert wait_for(lambda: has_ended(int(pid)))


async def test_a_downloaded_model_needs_no_hub_and_an_absent_one_fails_without_showing_the_token(monkeypatch, capfd):
    assert await asyncio.to_thread(download_models, SETTINGS, None) == [SMALL_CROSS_ENCODER]
    with http_server(lambda request: Response("no", status=404)) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        async with ModelWorker() as worker:
            assert isinstance((await scoring(worker))[0], Score)
            assert hub.requests == []
            [grade] = await scoring(worker, SasSettings(model="team/private", token="hf_secret"))
    assert hub.requests[0].headers["Authorization"] == "Bearer hf_secret"
    assert isinstance(grade, Failed) and "team/private" in grade.reason
    printed = capfd.readouterr()
    assert printed.out == ""
    assert "hf_secret" not in printed.err + grade.reason
