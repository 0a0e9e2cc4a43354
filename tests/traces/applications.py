"""Running real applications with real tracing SDKs, against a scripted model."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.http import Response

HANDBOOK = {
    "refunds.md": "Refunds are paid within 14 days.",
    "shipping.md": "Shipping is free above 50 euros.",
    "warranty.md": "The warranty lasts two years.",
}
ASKED = {
    "plain": "When are refunds paid? I am bob@example.com",
    "streamed": "When is shipping free?",
    "chat": "And how long is the warranty?",
    "history": [["user", "Do you sell kettles?"], ["assistant", "Yes, we do."]],
    "agent": "Where is order 7?",
}
ANSWERS = {
    "plain": "Within 14 days.",
    "streamed": "Above 50 euros.",
    "chat": "Two years.",
    "agent": "It has shipped.",
}
USAGE = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
TOKEN = "a-token-for-traces-0123456789"
_QUIET = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "TRACELOOP_TELEMETRY": "false",
    "TRACELOOP_METRICS_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
}


def run_application(python, framework, sdk, monitor_url, model_url, home):
    given = {"HANDBOOK": json.dumps(HANDBOOK), "ASKED": json.dumps(ASKED), "TOKEN": TOKEN}
    command = [python, Path(__file__).parent / "apps/application.py", framework, sdk, monitor_url, model_url]
    environment = {"PATH": os.defpath, "HOME": str(home), **_QUIET, **given}
    done = subprocess.run(command, env=environment, cwd=home, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def scripted_model(request):
    """OpenAI's embeddings and chat completions."""
    if request.path.endswith("/embeddings"):
        texts = request.json["input"]
        vectors = [_embedding(text) for text in ([texts] if isinstance(texts, str) else texts)]
        data = [{"object": "embedding", "index": n, "embedding": each} for n, each in enumerate(vectors)]
        return {"data": data, "model": "text-embedding-ada-002", "usage": {"prompt_tokens": 9, "total_tokens": 9}}
    if not request.path.endswith("/chat/completions"):
        return Response("Not here.", 404)
    messages = request.json["messages"]
    kind = next(kind for kind in ANSWERS if ASKED[kind] in json.dumps(messages))
    message, reason = {"role": "assistant", "content": ANSWERS[kind]}, "stop"
    if kind == "agent" and messages[-1]["role"] != "tool":
        function = {"name": "order_status", "arguments": '{"number": 7}'}
        call = {"index": 0, "id": "call_1", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    reply = {"id": f"reply-{kind}-{len(messages)}", "created": 1, "model": "gpt-4o-mini"}
    if not request.json.get("stream"):
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {**reply, "object": "chat.completion", "choices": choices, "usage": USAGE}
    chunks = [
        {"choices": [{"index": 0, "delta": message}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": USAGE},
    ]
    frames = (json.dumps({**reply, "object": "chat.completion.chunk", **each}) for each in chunks)
    body = "".join(f"data: {frame}\n\n" for frame in (*frames, "[DONE]"))
    return Response(body, headers={"Content-Type": "text/event-stream"})


def _embedding(text):
    """The subject's own passage is nearest, and the next one in the handbook second."""
    own = next((n for n, word in enumerate(("refund", "shipping", "warranty")) if word in text.lower()), 0)
    is_question = "?" in text
    return [1.0 if n == own else 0.5 * (is_question and n == (own + 1) % 3) for n in range(3)]
