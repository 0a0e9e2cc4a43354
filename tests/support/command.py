"""Running the installed command, as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("rag-monitor"))


def rag_monitor(*arguments, cwd=None, env=None, expect=0, timeout=300):
    result = subprocess.run(
        [COMMAND, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "COLUMNS": "160", **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        check=False,
    )
    assert result.returncode == expect, f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def rag_monitor_json(*arguments, **options):
    return json.loads(rag_monitor(*arguments, "--json", **options).stdout)
