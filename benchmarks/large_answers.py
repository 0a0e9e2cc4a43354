"""Memory and disk for a run of 100 answers of 5 MB each, and for reading it back.

python -m benchmarks.large_answers [COMMAND_THAT_STORES]

Name an older `rag-monitor` to see how this one reads what that one stored.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx

from tests.support.command import COMMAND
from tests.support.rig import open_rig, right

_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_megabytes(folder: Path, *command: str) -> float:
    """Through a small process, since a child's peak is never less than its parent's size."""
    return int(subprocess.check_output([sys.executable, "-c", _MEASURING, *command], cwd=folder)) / 1000


def main(storing: str = COMMAND) -> None:
    with tempfile.TemporaryDirectory() as folder, open_rig(Path(folder), cases=100) as rig:
        rig.reply = lambda number: right(number) | {"answer": f"code{number} " + "and so on " * 500_000}
        print(f"run: {peak_megabytes(rig.folder, storing, 'run'):.0f} MB at the peak")
        print(f"database: {(rig.folder / 'monitor.db').stat().st_size / 1e6:.1f} MB")
        for arguments in ("show", "latest"), ("export",):
            print(f"{arguments[0]}: {peak_megabytes(rig.folder, COMMAND, *arguments):.0f} MB at the peak")
        with rig.serve("--no-schedule") as daemon:
            for path in "/runs/1", "/api/runs/1/cases?q=absent", "/api/runs/1/cases":
                with httpx.stream("GET", rig.url + path, timeout=120) as reply:
                    size = sum(map(len, reply.raise_for_status().iter_bytes()))
                peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.pid}/status").read_text())[0]
                print(f"{path}: {size / 1e6:.1f} MB served, the daemon's peak so far {int(peak) / 1000:.0f} MB")


if __name__ == "__main__":
    main(*sys.argv[1:])
