"""The package, installed outside the checkout, holds all that it needs: migrations, templates and sample data."""

import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import httpx
import pytest

from tests.support.http import wait_for
from tests.support.programs import answers, server_process

pytestmark = pytest.mark.verify

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_daemon_work_from_a_new_environment(rig, source):
    def pip(*arguments):
        subprocess.run([rig.folder / "venv/bin/pip", "--quiet", *arguments], cwd=rig.folder, check=True)

    subprocess.run([sys.executable, "-m", "venv", rig.folder / "venv"], check=True)
    if source == "wheel":
        pip("wheel", "--no-deps", ROOT)
    package = next(rig.folder.glob("*.whl"), f"git+file://{ROOT}")
    pip("install", "--no-compile", f"torch=={version('torch')}", package)  # the CPU build that we run on
    command = rig.folder / "venv/bin/rag-monitor"

    demo = json.loads(subprocess.check_output([command, "demo", "--exit", "--json"], cwd=rig.folder))
    with server_process([command, "serve"], ready=answers(f"{rig.url}/readyz"), cwd=rig.folder):
        assert wait_for(lambda: rig.sample("score", metric="correctness")) == 1
        assert "Locker 1 opens" in httpx.get(f"{rig.url}/runs/1").text
    assert demo["message"]["cause"] == "retrieval"
