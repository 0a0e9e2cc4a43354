"""Finding the outside programs that tests use, and running one as a server."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from filelock import FileLock

from tests.support.http import wait_for

TOOLS = Path(os.environ.get("RAG_MONITOR_TOOLS") or "~/.cache/rag-monitor/tools").expanduser()


def missing(reason):
    """Skip the test; in CI, where everything was installed, fail it, so that a gap cannot pass for success."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(*names, also_in=()):
    """The path of a program, under any of its names, on PATH, in `TOOLS/*/bin` or in the folders `also_in`."""
    folders = [*os.get_exec_path(), *sorted(TOOLS.glob("*/bin")), *also_in]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
            return found
    return missing(f"{names[0]} is not installed: it is neither on PATH nor in {TOOLS}/*/bin")


def environment_with(name, pins):
    """The `bin` folder of a virtual environment of its own, built once for these pins."""
    # One level down, or `program` would find this Python among the tools.
    folder = TOOLS / "python" / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    stamp, wanted = folder / "pins", "\n".join(pins)
    with FileLock(folder.with_suffix(".lock")):
        if not (stamp.exists() and stamp.read_text() == wanted):
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            pip = subprocess.run([folder / "bin/pip", "install", "--no-compile", *pins], capture_output=True, text=True)
            if pip.returncode:
                missing(f"{name} could not be installed: {pip.stderr[-2000:]}")
            stamp.write_text(wanted)
    return folder / "bin"


def answers(url, **options):
    """A readiness check for `server_process`: whether a GET of the URL succeeds."""

    def check():
        try:
            return httpx.get(url, trust_env=False, **options).is_success
        except httpx.TransportError:
            return False

    return check


@contextmanager
def server_process(command, *, ready, seconds=60, stop_signal=signal.SIGTERM, **popen_options):
    """Start a server, wait until `ready()` is true, and stop it on the way out.

    Yields the `Popen`, whose added `output()` gives all that the server has printed so far.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        with log.open("wb") as sink:
            process = subprocess.Popen(
                [*map(str, command)], stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, **popen_options
            )
        process.output = lambda: log.read_text(errors="replace")
        try:
            try:
                wait_for(lambda: process.poll() is not None or ready(), seconds=seconds)
                assert process.returncode is None, f"exited with status {process.returncode}"
            except AssertionError as problem:
                raise AssertionError(f"{command[0]} did not start: {problem}\n{process.output()[-4000:]}") from None
            yield process
        finally:
            process.send_signal(stop_signal)
            try:
                process.wait(timeout=30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
