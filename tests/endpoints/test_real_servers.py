"""`init`, then `run` with no editing, against Hayhooks and LangServe from PyPI."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.command import rag_monitor_json
from tests.support.http import free_port
from tests.support.programs import answers, environment_with, server_process

pytestmark = pytest.mark.verify

SERVERS = Path(__file__).with_name("servers")
WEB = ["fastapi==0.170.9", "starlette==1.11.2", "pydantic==2.14.4", "uvicorn==0.58.0"]
HAYHOOKS = ["hayhooks==2.1.0", "haystack-ai==3.4.1", *WEB]
LANGSERVE = ["langserve[server]==0.3.3", "langchain-core==1.9.8", "sse-starlette==1.8.2", *WEB]
HANDBOOK = {
    "refunds.md": "Refunds are paid within 30 days.",
    "shipping.md": "Shipping is free above 50 euros.",
    "warranty.md": "The warranty lasts two years.",
}
QUESTIONS = ["When are refunds paid?", "When is shipping free?", "How long does the warranty last?"]
ENVIRONMENT = {
    "PATH": os.defpath,
    "HANDBOOK": json.dumps(HANDBOOK),
    "HAYSTACK_TELEMETRY_ENABLED": "false",
    "HAYHOOKS_STARTUP_DEPLOY_STRATEGY": "sequential",  # in parallel, it can start without one of its pipelines
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(scope="module")
def hayhooks(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("hayhooks"), free_port()
    for name in "whole", "text", "custom", "streamed":
        (home / "pipelines" / name).mkdir(parents=True)
        shutil.copy(SERVERS / "hayhooks_wrapper.py", home / "pipelines" / name / "pipeline_wrapper.py")
    command = [environment_with("hayhooks", HAYHOOKS) / "hayhooks", "run", "--host", "127.0.0.1", "--port", port]
    url = f"http://127.0.0.1:{port}"
    with server_process(
        command, ready=answers(url + "/status"), seconds=180, cwd=home, env=ENVIRONMENT | {"HOME": str(home)}
    ):
        yield url


@pytest.fixture(scope="module")
def langserve():
    port = free_port()
    command = [environment_with("langserve", LANGSERVE) / "python", SERVERS / "langserve_app.py", port]
    url = f"http://127.0.0.1:{port}"
    with server_process(command, ready=answers(url + "/text/input_schema"), seconds=180, env=ENVIRONMENT):
        yield url


def write_eval_set(folder):
    rows = [
        {"question": question, "reference_answer": text, "relevant_document_ids": [name]}
        for question, (name, text) in zip(QUESTIONS, HANDBOOK.items(), strict=True)
    ]
    (folder / "eval.json").write_text(json.dumps(rows))


@pytest.mark.parametrize(
    ("service", "path", "has_passages"),
    [
        ("hayhooks", "/whole/run", True),
        ("hayhooks", "/custom/run", True),
        ("hayhooks", "/text/run", False),
        ("hayhooks", "/streamed/run", False),
        ("langserve", "/sources/invoke", True),
        ("langserve", "/sources/stream", True),
        ("langserve", "/object/invoke", True),
        ("langserve", "/input/invoke", True),
        ("langserve", "/untyped/invoke", True),
        ("langserve", "/text/invoke", False),
        ("langserve", "/text/stream", False),
        ("langserve", "/message/invoke", False),
    ],
)
def test_init_finds_the_answer_and_passages(service, path, has_passages, request, tmp_path):
    write_eval_set(tmp_path)
    found = rag_monitor_json("init", request.getfixturevalue(service) + path, cwd=tmp_path)

    assert found["answer"] == HANDBOOK["refunds.md"]
    assert found["endpoint"].get("preset") == (None if path == "/streamed/run" else service)
    if has_passages:
        assert (found["contexts"][0], found["document_ids"][0]) == (HANDBOOK["refunds.md"], "refunds.md")
    else:
        assert (found["contexts"], found["document_ids"]) == (None, None)


@pytest.mark.parametrize(("service", "path"), [("hayhooks", "/whole/run"), ("langserve", "/object/stream")])
def test_what_init_writes_runs_with_no_editing(service, path, request, tmp_path):
    write_eval_set(tmp_path)
    rag_monitor_json("init", request.getfixturevalue(service) + path, cwd=tmp_path)
    [run] = rag_monitor_json("run", cwd=tmp_path, timeout=900)["runs"]

    assert (run["cases"], run["answered"]) == (3, 3)
    assert [run["metrics"][name]["value"] for name in ("exact_match", "recall@1")] == [1, 1]
    assert run["metrics"]["faithfulness"]["scored"] == 3


def test_a_url_is_all_that_a_first_run_needs(langserve, tmp_path):
    rag_monitor_json("init", langserve + "/sources/invoke", cwd=tmp_path)
    [run] = rag_monitor_json("run", cwd=tmp_path, timeout=900)["runs"]

    assert (run["cases"], run["answered"], run["metrics"]["faithfulness"]["scored"]) == (1, 1, 1)
