"""Replies built from each service's documented shapes. None was recorded from a live service."""

from typing import Any, NamedTuple

from tests.endpoints.asking import ANSWER, DOCUMENTS, IDS, PASSAGES, ndjson, sse

FIRST, SECOND = "Refunds take", " 30 days."


class Shape(NamedTuple):
    preset: str
    path: str
    stream: str
    reply: Any
    failure: Any
    """A reply with status 200 that reports "quota spent"."""
    contexts: tuple | None = PASSAGES
    ids: tuple | None = IDS


def message(content, **more):
    return {"model": "m", "choices": [{"message": {"role": "assistant", "content": content, **more}}]}


def delta(content=None, finish=None, **more):
    return {"model": "m", "choices": [{"delta": {"content": content, **more}, "finish_reason": finish}]}


OPENAI_ERROR = {"error": {"message": "quota spent", "type": "server_error"}}
DELTAS = ({"choices": []}, delta(FIRST), delta(SECOND), delta(finish="stop"), {"choices": [], "usage": {}}, "[DONE]")
CITATIONS = {"citations": [{"filepath": name, "content": text} for name, text in DOCUMENTS]}
CHUNKS = [{"id": "chunk", "document_id": name, "document_name": "A name", "content": text} for name, text in DOCUMENTS]
WEBUI = [{"source": {"id": "kb"}, "document": list(PASSAGES), "metadata": [{"file_id": name} for name in IDS]}]
RESPONSE = {
    "object": "response",
    "status": "completed",
    "error": None,
    "incomplete_details": None,
    "output": [
        {"type": "reasoning", "summary": []},
        {"type": "file_search_call", "results": [{"file_id": name, "text": text} for name, text in DOCUMENTS]},
        {"type": "message", "content": [{"type": "output_text", "text": text} for text in (FIRST, SECOND)]},
    ],
}
CHAIN = [{"id": None, "page_content": text, "metadata": {"source": name}} for name, text in DOCUMENTS]
DIFY = {"message_id": "m", "metadata": {"retriever_resources": CHUNKS}}
LLM_SOURCES = [{"title": name, "text": text} for name, text in DOCUMENTS]
LLM_ABORT = {"type": "abort", "textResponse": None, "error": "quota spent"}
FLOWISE = [{"pageContent": text, "metadata": {"source": name}} for name, text in DOCUMENTS]
POINTS = tuple(f"{name}: {text}" for name, text in DOCUMENTS)
AZURE = {"data_points": {"text": list(POINTS)}, "thoughts": []}
ASKED = {"type": "human", "content": "How long do refunds take?"}
GRAPH_ERROR = {"error": "RateLimitError", "message": "quota spent"}
UI_SOURCES = [{"type": "source-document", "sourceId": "s", "title": "A name", "filename": name} for name in IDS]
BEDROCK = [
    {"content": {"text": PASSAGES[0]}, "location": {"type": "S3", "s3Location": {"uri": IDS[0]}}},
    {"content": {"text": PASSAGES[1]}, "location": {"type": "WEB", "webLocation": {"url": IDS[1]}}},
]


def graph_state(content):
    return {"messages": [ASKED, {"type": "ai", "content": content, "response_metadata": {}}], "documents": CHAIN}


def ragflow(**data):
    return {"code": 0, "data": {"answer": "", "reference": {}, **data}}


def dify(event, answer):
    return {"event": event, "message_id": "m", "answer": answer}


SHAPES = {
    "openai chat": Shape("openai-chat", "/v1/chat/completions", "none", message(ANSWER), OPENAI_ERROR, None, None),
    "openai chat stream": Shape(
        "openai-chat", "/v1/chat/completions", "sse", sse(*DELTAS), sse(delta(FIRST), OPENAI_ERROR), None, None
    ),
    "azure on your data": Shape(
        "openai-chat",
        "/openai/deployments/d/chat/completions",
        "none",
        message("Refunds take 30 days [doc1].", context=CITATIONS),
        OPENAI_ERROR,
    ),
    "ragflow openai style": Shape(
        "openai-chat",
        "/api/v1/openai/c/chat/completions",
        "none",
        message(ANSWER, reference=CHUNKS),
        {"code": 102, "message": "quota spent"},
    ),
    "ragflow openai style stream": Shape(
        "openai-chat",
        "/api/v1/openai/c/chat/completions",
        "sse",
        sse(delta(FIRST), delta(SECOND), delta(finish="stop", reference=CHUNKS, final_content=ANSWER), "[DONE]"),
        sse(delta("**ERROR**: quota spent"), delta(finish="stop"), "[DONE]"),
    ),
    "responses": Shape(
        "openai-responses",
        "/v1/responses",
        "none",
        RESPONSE,
        RESPONSE | {"status": "incomplete", "incomplete_details": {"reason": "quota spent"}},
    ),
    "responses stream": Shape(
        "openai-responses",
        "/v1/responses",
        "sse",
        sse(
            {"type": "response.created", "response": RESPONSE | {"output": []}},
            {"type": "response.reasoning_summary_text.delta", "delta": "Let me see."},
            *(
                ("response.output_text.delta", {"type": "response.output_text.delta", "delta": d})
                for d in (FIRST, SECOND)
            ),
            {"type": "response.completed", "response": RESPONSE},
        ),
        sse({"type": "response.failed", "response": RESPONSE | OPENAI_ERROR}),
    ),
    "open webui": Shape(
        "open-webui",
        "/api/chat/completions",
        "none",
        message("Refunds take 30 days [1].") | {"sources": WEBUI},
        OPENAI_ERROR,
    ),
    "open webui stream": Shape(
        "open-webui", "/api/chat/completions", "sse", sse({"sources": WEBUI}, *DELTAS), sse(OPENAI_ERROR)
    ),
    "langserve": Shape(
        "langserve",
        "/rag/invoke",
        "none",
        {"output": {"answer": ANSWER, "context": CHAIN}, "metadata": {"run_id": "r"}},
        OPENAI_ERROR,
    ),
    "langserve stream": Shape(
        "langserve",
        "/rag/stream",
        "sse",
        sse(
            ("metadata", {"run_id": "r"}),
            ("data", {"context": CHAIN}),
            ("data", {"answer": FIRST}),
            ("data", {"answer": SECOND}),
            ("end", ""),
        ),
        sse(("data", {"answer": FIRST}), ("error", {"status_code": 500, "message": "quota spent"})),
    ),
    "hayhooks": Shape(
        "hayhooks",
        "/rag/run",
        "none",
        {
            "result": {
                "llm": {"replies": [ANSWER]},
                "retriever": {"documents": [{"id": i, "content": t} for i, t in DOCUMENTS]},
            }
        },
        OPENAI_ERROR,
    ),
    "hayhooks stream": Shape("hayhooks", "/rag/run", "sse", sse(FIRST, SECOND), OPENAI_ERROR, None, None),
    "dify": Shape("dify", "/v1/chat-messages", "none", dify("message", ANSWER) | DIFY, OPENAI_ERROR),
    "dify stream": Shape(
        "dify",
        "/v1/chat-messages",
        "sse",
        sse(
            dify("message", "Rude words"),
            dify("message_replace", FIRST),
            dify("message", SECOND),
            {"event": "message_end"} | DIFY,
            {"event": "workflow_finished", "data": {"status": "succeeded"}},
            before="event: ping\n\n",
        ),
        sse(
            {"event": "message_end"},
            {"event": "workflow_finished", "data": {"status": "failed", "error": "quota spent"}},
        ),
    ),
    "dify agent that repeats itself": Shape(
        "dify",
        "/v1/chat-messages",
        "sse",
        sse(
            dify("agent_message", FIRST),
            dify("agent_message", SECOND),
            dify("message", ANSWER),
            {"event": "message_end"},
        ),
        sse({"event": "error", "message": "quota spent"}),
        None,
        None,
    ),
    "ragflow": Shape(
        "ragflow",
        "/api/v1/chat/completions",
        "none",
        ragflow(answer="Refunds take 30 days [ID:0].", reference={"chunks": CHUNKS}),
        {"code": 102, "message": "quota spent"},
    ),
    "ragflow stream": Shape(
        "ragflow",
        "/api/v1/chat/completions",
        "sse",
        sse(
            ragflow(start_to_think=True),
            ragflow(answer="Hmm."),
            ragflow(end_to_think=True),
            ragflow(answer=FIRST),
            ragflow(answer=SECOND),
            ragflow(final=True, reference={"chunks": CHUNKS}),
            {"code": 0, "data": True},
        ),
        sse(ragflow(answer="**ERROR**: quota spent"), {"code": 0, "data": True}),
    ),
    "anythingllm": Shape(
        "anythingllm",
        "/api/v1/workspace/w/chat",
        "none",
        {"type": "textResponse", "textResponse": ANSWER, "sources": LLM_SOURCES, "error": None},
        LLM_ABORT,
    ),
    "anythingllm stream": Shape(
        "anythingllm",
        "/api/v1/workspace/w/stream-chat",
        "sse",
        sse(
            *({"type": "textResponseChunk", "textResponse": t, "sources": [], "error": False} for t in (FIRST, SECOND)),
            {"type": "finalizeResponseStream", "sources": LLM_SOURCES},
        ),
        sse(LLM_ABORT),
    ),
    "flowise": Shape(
        "flowise",
        "/api/v1/prediction/f",
        "none",
        {"text": ANSWER, "chatMessageId": "m", "sourceDocuments": FLOWISE},
        {"success": False, "message": "quota spent"},
    ),
    "flowise stream": Shape(
        "flowise",
        "/api/v1/prediction/f",
        "sse",
        sse(
            {"event": "start", "data": FIRST},
            {"event": "token", "data": FIRST},
            {"event": "token", "data": SECOND},
            {"event": "sourceDocuments", "data": FLOWISE},
            {"event": "metadata", "data": {"chatMessageId": "m"}},
            {"event": "end", "data": "[DONE]"},
            before="message:\n",
        ),
        sse({"event": "error", "data": "quota spent"}, {"event": "end", "data": "[DONE]"}),
    ),
    "azure demo": Shape(
        "azure-search-demo",
        "/chat",
        "none",
        {"message": {"content": "Refunds take 30 days [refunds.md]."}, "context": AZURE},
        {"error": "quota spent"},
        POINTS,
    ),
    "azure demo stream": Shape(
        "azure-search-demo",
        "/chat/stream",
        "ndjson",
        ndjson(
            {"delta": {"role": "assistant"}, "context": AZURE}, *({"delta": {"content": t}} for t in (FIRST, SECOND))
        ),
        ndjson({"delta": {"content": FIRST}}, {"error": "quota spent"}),
        POINTS,
    ),
    "newer azure demo stream": Shape(
        "azure-search-demo",
        "/chat/stream",
        "ndjson",
        ndjson(
            {"type": "response.context", "context": AZURE},
            *({"type": "response.output_text.delta", "delta": t} for t in (FIRST, SECOND)),
            {"type": "response.context", "context": AZURE},
        ),
        ndjson({"error": "quota spent"}),
        POINTS,
    ),
    "langgraph": Shape(
        "langgraph",
        "/runs/wait",
        "none",
        graph_state([{"type": "thinking", "thinking": "Hm."}, *({"type": "text", "text": t} for t in (FIRST, SECOND))]),
        {"__error__": GRAPH_ERROR},
    ),
    "langgraph stream": Shape(
        "langgraph",
        "/runs/stream",
        "sse",
        sse(
            ("metadata", {"run_id": "r", "attempt": 1}),
            *(("values", state) for state in ({"messages": [ASKED]}, graph_state("Let me look."), graph_state(ANSWER))),
        ),
        sse(("values", {"messages": [ASKED]}), ("error", GRAPH_ERROR)),
    ),
    "vercel": Shape(
        "vercel-ai", "/api/chat", "none", {"text": ANSWER, "steps": [{}], "sources": UI_SOURCES}, OPENAI_ERROR, None
    ),
    "vercel stream": Shape(
        "vercel-ai",
        "/api/chat",
        "sse",
        sse(
            {"type": "start"},
            {"type": "reasoning-delta", "id": "r", "delta": "Hm."},
            *UI_SOURCES,
            *({"type": "text-delta", "id": "t", "delta": text} for text in (FIRST, SECOND)),
            {"type": "text-end", "id": "t"},
            {"type": "finish", "finishReason": "stop"},
            "[DONE]",
        ),
        sse({"type": "start"}, {"type": "error", "errorText": "quota spent"}, "[DONE]"),
        None,
    ),
    "bedrock": Shape(
        "bedrock-kb",
        "/retrieveAndGenerate",
        "none",
        {
            "output": {"text": ANSWER},
            "sessionId": "session",
            "citations": [{"retrievedReferences": cited} for cited in (BEDROCK[:1], [], BEDROCK)],
        },
        OPENAI_ERROR,
    ),
}
