"""A child process with caps on memory and time. A small PDF can unpack to gigabytes, or crash its reader."""

import pickle
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import TypeVar

from monitor.datasets.rows import Unreadable

T = TypeVar("T")

MAX_MEGABYTES, MAX_CPU_SECONDS = 2000, 120


class CappedProcess:
    """It starts when it is first needed, and again after a file has ended it."""

    def __init__(self, megabytes: int = MAX_MEGABYTES, seconds: float = MAX_CPU_SECONDS) -> None:
        self._megabytes, self._seconds = megabytes, seconds
        self._child: Popen[bytes] | None = None

    def call(self, read: Callable[[Path], T], file: Path) -> T:
        """`read` is a function of a module, and may raise Unreadable."""
        command = [sys.executable, "-P", "-m", __name__, str(self._megabytes), str(self._seconds)]
        self._child = child = self._child or Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        assert child.stdin and child.stdout
        try:
            pickle.dump((read, file.absolute()), child.stdin)
            child.stdin.flush()
            result: T | Unreadable = pickle.load(child.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.close()
            caps = f"{self._megabytes:,} MB of memory or {self._seconds:g} s"
            raise Unreadable(f"it is damaged, or takes more than {caps} to read. Save it again, in parts") from None
        if isinstance(result, Unreadable):
            raise result
        return result

    def close(self) -> None:
        if self._child:
            with suppress(BrokenPipeError), self._child as child:
                child.kill()
        self._child = None


def _serve(megabytes: int, seconds: float) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(ValueError):  # the cap is lower already, or the system has none
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 1_000_000,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while True:  # until it is killed, or its input ends with its parent
        read, file = pickle.load(sys.stdin.buffer)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process, even inside a C library
        try:
            result = read(file)
        except Unreadable as error:
            result = error
        pickle.dump(result, replies)
        replies.flush()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), float(sys.argv[2]))
