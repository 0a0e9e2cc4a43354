"""LangChain and LlamaIndex applications, with each vendor's own SDK, sending to a running daemon."""

import httpx
import pytest

from tests.support.http import http_server, wait_for
from tests.support.programs import environment_with
from tests.traces.applications import ANSWERS, ASKED, HANDBOOK, TOKEN, run_application, scripted_model

pytestmark = pytest.mark.verify

PINS = [
    "langchain==1.7.1",
    "langchain-core==1.9.8",
    "langchain-openai==1.8.11",
    "langfuse==5.4.0",
    "langgraph==1.3.6",
    "llama-index==0.14.26",
    "llama-index-core==0.14.26",
    "llama-index-embeddings-openai==0.8.0",
    "llama-index-llms-openai==0.9.1",
    "mlflow-tracing==3.19.0",
    "openai==3.77.0",
    "openinference-instrumentation-langchain==0.1.90",
    "openinference-instrumentation-llama-index==4.6.1",
    "opentelemetry-exporter-otlp-proto-http==1.45.2",
    "opentelemetry-instrumentation-langchain==0.62.4",
    "opentelemetry-instrumentation-llamaindex==0.62.4",
    "opentelemetry-sdk==1.45.2",
    "traceloop-sdk==0.62.4",
]
RETRIEVED = {
    "plain": ["refunds.md", "shipping.md"],
    "streamed": ["shipping.md", "warranty.md"],
    "chat": ["warranty.md", "refunds.md"],
}


def expected(kind, framework, sdk):
    calls = 2 if kind == "agent" else 1
    if (framework, sdk, kind) == ("llama_index", "mlflow", "agent"):
        calls = None  # its spans of a model that streams have no usage
    return {
        "question": ASKED[kind].replace("bob@example.com", "[email]"),
        "history": [{"role": role, "content": text} for role, text in ASKED["history"] if kind == "chat"],
        "answer": ANSWERS[kind],
        "contexts": [HANDBOOK[name] for name in RETRIEVED[kind]] if kind in RETRIEVED else None,
        "retrieved_document_ids": RETRIEVED.get(kind),
        "tool_calls": [{"name": "order_status", "arguments": {"number": 7}, "result": "Order 7 has shipped."}]
        * (kind == "agent"),
        "model": "gpt-4o-mini",
        "prompt_tokens": calls and 30 * calls,
        "completion_tokens": calls and 5 * calls,
        "session": None if sdk == "mlflow" else "session-7",
        "feedback": "down" if (framework, sdk, kind) == ("langchain", "langfuse", "agent") else None,
    }


@pytest.mark.parametrize("sdk", ["openinference", "openllmetry", "langfuse", "mlflow"])
@pytest.mark.parametrize("framework", ["langchain", "llama_index"])
def test_an_application_gives_correct_records(rig, framework, sdk):
    python = environment_with("tracing-sdks", PINS) / "python"
    rig.config["targets"] = [{"name": "support", "traffic": {"watch_coverage": False}}]
    rig.config["server"]["token"] = TOKEN
    rig.save()

    def records():
        url, headers = f"{rig.url}/api/targets/support/traffic/records", {"Authorization": f"Bearer {TOKEN}"}
        found = httpx.get(url, headers=headers, trust_env=False, timeout=60).json()["records"]
        return len(found) >= len(ANSWERS) and sorted(found, key=lambda each: each["answer"])

    with rig.serve("--no-schedule"), http_server(scripted_model) as model:
        assert "API error" not in run_application(python, framework, sdk, rig.url, model.url, rig.folder).stderr
        found = wait_for(records, seconds=90)

    wanted = [expected(kind, framework, sdk) for kind in sorted(ANSWERS, key=ANSWERS.get)]
    assert [{name: record[name] for name in wanted[0]} for record in found] == wanted
    assert all(0 < record["latency_seconds"] < 300 and len(record["trace_id"]) == 32 for record in found)
