"""Conversations and tools against LangGraph's server from PyPI and the Vercel AI SDK from npm."""

import json
import shutil
import subprocess

import pytest
import yaml

from tests.endpoints.test_real_servers import ENVIRONMENT, SERVERS, environment_with
from tests.support.command import rag_monitor_json
from tests.support.http import free_port
from tests.support.programs import answers, missing, server_process

pytestmark = pytest.mark.verify

LANGGRAPH = ["langgraph-cli[inmem]==0.4.40", "langgraph-api==0.16.7", "langgraph==1.3.6", "langchain-core==1.9.8"]
VERCEL = ["ai@6.0.357", "zod@4"]
QUIET = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
TURNS = [
    {
        "question": "Where is order 7?",
        "reference_answer": "Order 7 has shipped.",
        "expected_tools": [{"name": "get_order", "arguments": {"id": 7}}],
    },
    {"question": "What did I ask about?", "reference_answer": "You asked about 7."},
]


@pytest.fixture(scope="module")
def langgraph(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("langgraph"), free_port()
    shutil.copy(SERVERS / "langgraph_app.py", home / "app.py")
    (home / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": {"agent": "./app.py:graph"}}))
    program = environment_with("langgraph", LANGGRAPH) / "langgraph"
    command = [program, "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", port]
    url, env = f"http://127.0.0.1:{port}", ENVIRONMENT | QUIET | {"HOME": str(home)}
    with server_process(command, ready=answers(url + "/ok"), seconds=240, cwd=home, env=env):
        yield url


@pytest.fixture(scope="module")
def vercel(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("vercel"), free_port()
    if not shutil.which("npm"):
        missing("Node.js is not installed")
    subprocess.run(
        ["npm", "install", "--prefix", home, "--no-audit", "--no-fund", "--ignore-scripts", *VERCEL], check=True
    )
    shutil.copy(SERVERS / "vercel_app.mjs", home)
    url = f"http://127.0.0.1:{port}"
    with server_process(["node", "vercel_app.mjs", port], ready=answers(url + "/ok"), seconds=60, cwd=home):
        yield url


@pytest.mark.parametrize(
    ("service", "path", "preset"),
    [
        ("langgraph", "/runs/wait", "langgraph"),
        ("langgraph", "/runs/stream", "langgraph"),
        ("langgraph", "/threads/{{session_id}}/runs/wait", "langgraph"),
        ("langgraph", "/threads/{{session_id}}/runs/stream", "langgraph"),
        ("vercel", "/api/chat", "vercel-ai"),
    ],
)
def test_what_init_writes_holds_a_conversation_and_reads_its_tools(service, path, preset, request, tmp_path):
    rows = [{"id": "order", "turns": TURNS}, {"id": "broken", "question": "Fail"}]
    (tmp_path / "eval.json").write_text(json.dumps(rows))
    found = rag_monitor_json("init", request.getfixturevalue(service) + path, cwd=tmp_path)
    config = yaml.safe_load((tmp_path / "monitor.yaml").read_text())
    config["targets"][0] |= {"metrics": ["exact_match", "tool_calls"], "min_coverage": 0.5}
    (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(config))
    rag_monitor_json("run", cwd=tmp_path)
    [run] = rag_monitor_json("show", "1", cwd=tmp_path)["runs"]
    results = {each["id"]: each for each in run["results"]}

    assert found["endpoint"]["preset"] == preset
    first, second = results["order-turn-1"], results["order-turn-2"]
    assert first["tool_calls"] == [{"name": "get_order", "arguments": {"id": 7}, "result": "Order 7 has shipped."}]
    assert first["scores"] == {"exact_match": 1, "tool_calls": 1}
    assert (second["scores"]["exact_match"], second["tool_calls"]) == (1, [])
    assert results["broken"]["answer"] is None
