"""Each peer's own environment, and running it where it cannot reach its makers."""

import os
import socket
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

HERE = Path(__file__).parent
FOLDER = Path(os.environ.get("RAG_MONITOR_TOOLS", Path.home() / ".cache/rag-monitor/tools"), "peers")
PEERS = (*sorted(path.stem for path in (HERE / "requirements").iterdir()), "promptfoo")
PROMPTFOO, NODE = "promptfoo@0.126.0", "nodejs=24"

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "true",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "RAGAS_DO_NOT_TRACK": "true",
}


def install(peer: str) -> None:
    folder = FOLDER / peer
    if peer == "promptfoo":
        conda = ["micromamba", "create", "-y", "-q", "-p", folder, "--override-channels", "-c", "conda-forge", NODE]
        subprocess.run(conda, check=True)
        npm = ["npm", "install", "--global", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run([*npm, PROMPTFOO], env=os.environ | {"PATH": _path(peer)}, check=True)
    else:
        subprocess.run([find_uv_bin(), "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        pins = HERE / "requirements" / f"{peer}.txt"
        subprocess.run([find_uv_bin(), "pip", "sync", "-q", "--python", folder, pins], check=True)


def program(peer: str, name: str = "python") -> str:
    if not (path := FOLDER / peer / "bin" / name).exists():
        sys.exit(f"{peer} is not installed: python -m benchmarks.peers install {peer}")
    return str(path)


def driver(name: str) -> str:
    return str(HERE / "drivers" / f"{name}.py")


def variables(peer: str, home: Path) -> dict[str, str]:
    """The whole environment of a peer's process, so that it sees none of your keys or settings."""
    return NO_TELEMETRY | {"PATH": _path(peer), "HOME": str(home)}


def leave_the_network() -> None:
    """Start this program again in a network namespace that has loopback alone. It needs Linux, `unshare` and `ip`.

    Some peers call home with their telemetry off, and Phoenix listens on every interface.
    """
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        inside = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, *sys.orig_argv[1:]]
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *inside])


def _path(peer: str) -> str:
    return f"{FOLDER / peer / 'bin'}{os.pathsep}{os.defpath}"
