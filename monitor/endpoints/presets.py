"""What known services expect and return, as defaults for `EndpointSettings`."""

from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from monitor.endpoints.template import CARRY_THE_HISTORY, CARRY_THE_QUESTION, placeholders_in, revealed

PresetName = Literal[
    "openai-chat",
    "openai-responses",
    "open-webui",
    "langserve",
    "hayhooks",
    "dify",
    "ragflow",
    "anythingllm",
    "flowise",
    "azure-search-demo",
    "langgraph",
    "vercel-ai",
    "bedrock-kb",
]


class Preset(NamedTuple):
    path: str
    """A regular expression for the service's usual URL path, by which `init` knows what to try first."""
    signature: str
    """JMESPath that is true of a reply or frame of this service, by which `init` recognises it."""
    blocking: dict[str, Any]
    streaming: dict[str, Any]
    """What differs from `blocking` when `stream` is set."""
    session: tuple[str, str] | None = None
    """Of a service that keeps conversations: the body's key for the id, and the id's JMESPath in a reply."""


def _when(condition: str, field: str) -> str:
    return f"([@][?{condition}].{field} | [0])"


def _first(*expressions: str) -> str:
    return f"not_null({', '.join(expressions)})"


def _usage(
    holder: str, read: str = "prompt_tokens", written: str = "completion_tokens", cost: str = ""
) -> dict[str, str]:
    paths = {"prompt_tokens": read, "completion_tokens": written, "cost": cost}
    return {name: f"{holder}.{path}" for name, path in paths.items() if path}


_CHAT = {
    "body": {"messages": "{{messages}}", "stream": False},
    "answer": "not_null(choices[0].message.content, choices[0].message.refusal)",
    "version": "model",
    "finish_reason": "choices[0].finish_reason",
    "usage": _usage("usage", cost="cost"),
}
_CHAT_STREAM = {
    "body": {"messages": "{{messages}}", "stream": True},
    "answer": _first("choices[0].delta.content", "choices[0].delta.refusal", "choices[0].message.content"),
    "end_marker": "[DONE]",
    "end_when": "choices[0].finish_reason",
}
# Azure On Your Data and RAGFlow's OpenAI-style path each add passages to the message.
_CITED = "not_null(choices[0].message, choices[0].delta) | not_null(context.citations, reference)[]"
_RESPONSES_BODY = {"input": "{{messages}}", "include": ["file_search_call.results"], "store": False}
# Commentary is what the model says on its way to the answer.
_SAID = "join('', output[?type=='message' && phase!='commentary'].content[].not_null(text, refusal) || `null`)"
_RESPONSE_ENDED = "(type=='response.completed' || type=='response.incomplete')"
# Otherwise a model's own knowledge is searched only by tools that need a browser's session.
_WEBUI_BODY = {"messages": "{{messages}}", "params": {"function_calling": "legacy"}}
_SEARCHED = "not_null(response, @).output[?type=='file_search_call'].results[]"
_CHAIN_DOCUMENTS = "not_null(context, source_documents, documents, docs)[]"
_CHAIN_ID = "not_null(metadata.id, metadata.source, id)"
_PIPELINE_DOCUMENTS = "result | not_null(documents, retriever.documents, answer_builder.answers[0].documents)[]"
_DIFY_BODY = {"query": "{{question}}", "inputs": {}, "user": "rag-monitor", "auto_generate_name": False}
_DIFY_PAUSED = "(event=='workflow_paused' && 'the workflow waits for a person')"
# With citations off it also sends an empty list, so only its count shows that nothing was found.
_RAGFLOW_CHUNKS = "(data.reference | ((chunks || total==`0`) && [chunks] || `[]`)[0])[]"
_FLOWISE_NODES = _first("agentFlowExecutedData", _when("event=='agentFlowExecutedData'", "data"))
_FLOWISE_DOCUMENTS = (
    _first(
        "sourceDocuments",
        _when("event=='sourceDocuments'", "data"),
        f"{_FLOWISE_NODES}[].data.output.sourceDocuments[] || `null`",
    )
    + "[]"
)
# An Agentflow's retriever gives its passages as one text.
_FLOWISE_RETRIEVED = f"({_FLOWISE_NODES}[?data.name=='retrieverAgentflow'].data.output.content || `null`)"
_FLOWISE_ID = "not_null((source!='blob' && source) || `null`, fileName, file_name, filename)"  # "blob" is any upload
_BEDROCK_CITED = "citations[].retrievedReferences[]"
_AZURE_POINTS = "not_null(context, choices[0].context) | not_null(data_points.text, data_points)[]"
_GRAPH_BODY = {"assistant_id": "agent", "input": {"messages": "{{messages}}"}, "on_disconnect": "cancel"}
_GRAPH_REPLY = "(messages[-1:] | [?type=='ai'] | [0])"
_SOURCE = "((type=='source-url' || type=='source-document') && [@] || `null`)"

PRESETS: dict[PresetName, Preset] = {
    "openai-chat": Preset(
        r"/chat/completions$",
        "choices[0].message || choices[0].delta",
        {
            **_CHAT,
            "contexts": f"{_CITED}.content",
            "document_ids": f"{_CITED}.not_null(document_id, filepath, url, title)",
            "titles": f"{_CITED}.not_null(document_name, title, filepath, url, document_id)",
            "error": "error || (code && code != `0` && message) || "
            + _when("contains(choices[0].message.content || choices[0].delta.content || '', '**ERROR**')", "choices[0]")
            + ".not_null(message, delta).content",
            "remove": r" ?\[(doc|ID: ?)\d+\]",
        },
        _CHAT_STREAM,
    ),
    "openai-responses": Preset(
        r"/responses$",
        "not_null(response, @).object=='response'",
        {
            "body": _RESPONSES_BODY,
            "answer": _SAID,
            "contexts": f"{_SEARCHED}.text",
            "document_ids": f"{_SEARCHED}.not_null(file_id, filename)",
            "version": "not_null(response, @).model",
            "titles": f"{_SEARCHED}.not_null(filename, file_id)",
            "finish_reason": "not_null(response, @) | incomplete_details.reason || status",
            "usage": _usage("not_null(response, @).usage", "input_tokens", "output_tokens"),
            # An answer that met its token limit is an answer, which was cut off.
            "error": "(type=='error' && @) || (not_null(response, @) | error"
            " || (incomplete_details.reason!='max_output_tokens' && incomplete_details.reason))",
        },
        {
            "body": {**_RESPONSES_BODY, "stream": True},
            # Pieces do not say whether they are commentary, so the last frame's answer replaces them.
            "answer": _when("type=='response.output_text.delta' || type=='response.refusal.delta'", "delta")
            + f" || ({_RESPONSE_ENDED} && (response | {_SAID}))",
            "replace_when": _RESPONSE_ENDED,
            "end_when": _RESPONSE_ENDED,
        },
    ),
    "open-webui": Preset(
        r"/api/chat/completions$",
        "sources[0].document && sources[0].metadata",
        {
            **_CHAT,
            "body": {**_WEBUI_BODY, "stream": False},
            # It leaves `sources` out when it found nothing.
            "contexts": "not_null(sources, `[]`)[].document[]",
            "document_ids": "not_null(sources, `[]`)[].metadata[].not_null(file_id, name, source)",
            "titles": "sources[].metadata[].not_null(name, source, file_id)",
            "remove": r"( |(?<=[.\]]))\[\d{1,2}\]",
        },
        {**_CHAT_STREAM, "body": {**_WEBUI_BODY, "stream": True}},
    ),
    "langserve": Preset(
        r"/(invoke|stream)$",
        "(output!=`null` && metadata.run_id) || (run_id && length(@)==`1`)",
        {
            "body": {"input": "{{question}}"},
            "answer": "output | not_null(answer.content, answer, result, output, content, @)",
            "contexts": f"output.{_CHAIN_DOCUMENTS}.page_content",
            "document_ids": f"output.{_CHAIN_DOCUMENTS}.{_CHAIN_ID}",
            "titles": f"not_null(output, @).{_CHAIN_DOCUMENTS}.metadata.title",
            "trace_id": "not_null(metadata.run_id, run_id)",
        },
        {
            "answer": "not_null(answer.content, answer, result, output, content, @)",
            "contexts": f"{_CHAIN_DOCUMENTS}.page_content",
            "document_ids": f"{_CHAIN_DOCUMENTS}.{_CHAIN_ID}",
            "end_marker": "end",
        },
    ),
    "hayhooks": Preset(
        r"/run$",
        "result && length(@)==`1`",
        {
            "body": {"query": "{{question}}"},
            "answer": "result | not_null(answer, answer_builder.answers[0].data, llm.replies[0], @)",
            "contexts": f"{_PIPELINE_DOCUMENTS}.content",
            "document_ids": f"{_PIPELINE_DOCUMENTS}.id",
        },
        {"answer": None, "contexts": None, "document_ids": None},
    ),
    "dify": Preset(
        r"/chat-messages$",
        "event && message_id",
        {
            "body": {**_DIFY_BODY, "response_mode": "blocking"},
            "answer": "answer",
            "contexts": "metadata.retriever_resources[].content",
            "document_ids": "metadata.retriever_resources[].not_null(document_id, document_name)",
            "titles": "metadata.retriever_resources[].document_name",
            "usage": _usage("metadata.usage", cost="total_price"),
            "error": f"error || {_DIFY_PAUSED}",
        },
        {
            "body": {**_DIFY_BODY, "response_mode": "streaming"},
            "answer": _when("event=='message' || event=='agent_message' || event=='message_replace'", "answer"),
            "replace_when": "event=='message_replace'",
            "end_when": "event=='message_end'",
            "error": f"(event=='error' && @) || {_DIFY_PAUSED} || (event=='workflow_finished'"
            " && (data.status=='failed' || data.status=='stopped') && data)",
        },
        ("conversation_id", "conversation_id"),
    ),
    "ragflow": Preset(
        r"/api/v1/(chat|chats/[^/]+)/completions$",
        "code==`0` && data.reference!=`null`",
        {
            "body": {"question": "{{question}}", "stream": False},
            "answer": "data.answer",
            "contexts": f"{_RAGFLOW_CHUNKS}.content",
            "document_ids": f"{_RAGFLOW_CHUNKS}.not_null(document_id, document_name)",
            "titles": f"{_RAGFLOW_CHUNKS}.document_name",
            "error": "(code && code != `0` && @) || (contains(data.answer || '', '**ERROR**') && data.answer)",
            "remove": r" ?\[ID: ?\d+\]",
        },
        {
            "body": {"question": "{{question}}", "stream": True},
            "answer": "(data.start_to_think && '<think>') || (data.end_to_think && '</think>') || data.answer",
            "replace_when": "data.final",  # if it has any text, it has the whole
            "end_when": "data==`true`",
        },
        ("session_id", "data.session_id"),
    ),
    "anythingllm": Preset(
        r"/workspace/[^/]+/(stream-)?chat$",
        "textResponse!=`null`",
        {
            # Without a session of its own, each question would be answered in the light of the last twenty.
            "body": {"message": "{{question}}", "mode": "query", "sessionId": "{{session_id}}"},
            "answer": "textResponse",
            "contexts": "sources[].not_null(text, chunk)",
            "document_ids": "sources[].title",
            "usage": _usage("metrics"),
            "error": "error || (type=='abort' && 'aborted')",
        },
        {
            "answer": _when("type=='textResponseChunk' || type=='textResponse'", "textResponse"),
            "end_when": "type=='finalizeResponseStream' || type=='textResponse'",
        },
    ),
    "flowise": Preset(
        r"/prediction/[^/]+$",
        "chatMessageId || data.chatMessageId",
        {
            "body": {"question": "{{question}}", "streaming": False},
            "answer": "text",
            "contexts": _first(f"{_FLOWISE_DOCUMENTS}.pageContent", _FLOWISE_RETRIEVED),
            "document_ids": f"{_FLOWISE_DOCUMENTS}.metadata.{_FLOWISE_ID}",
            "error": "error || (success==`false` && @) || (event=='error' && (data || 'error'))",
        },
        {
            "body": {"question": "{{question}}", "streaming": True},
            "answer": _first("text", _when("event=='token'", "data")),
            "end_when": "event=='end'",
        },
        ("chatId", "not_null(chatId, data.chatId)"),
    ),
    "azure-search-demo": Preset(
        r"/chat(/stream)?$",
        "not_null(context, choices[0].context).data_points!=`null`",
        {
            "body": {"messages": "{{messages}}"},
            "answer": "not_null(message.content, output_text, choices[0].message.content)",
            "contexts": _AZURE_POINTS,
            "document_ids": f"{_AZURE_POINTS}.before(@, ': ')",
            "remove": r" ?\[[^\[\]\n]{1,200}\.\w{2,5}(#page=\d+)?\](?!\()",
        },
        {"answer": _first("delta.content", _when("type=='response.output_text.delta'", "delta"))},
    ),
    "langgraph": Preset(
        r"/runs/(wait|stream)$",
        "messages[-1].type=='ai' && messages[-1].response_metadata!=`null`",
        {
            "body": _GRAPH_BODY,
            "answer": f"{_GRAPH_REPLY}.content | ([?type=='text'].text && join('', [?type=='text'].text)) || @",
            "contexts": f"{_CHAIN_DOCUMENTS}.page_content",
            "document_ids": f"{_CHAIN_DOCUMENTS}.{_CHAIN_ID}",
            "tool_calls": "messages",
            "finish_reason": f"{_GRAPH_REPLY}.response_metadata | not_null(finish_reason, stop_reason)",
            "version": f"{_GRAPH_REPLY}.response_metadata.model_name",
            "usage": _usage(f"{_GRAPH_REPLY}.usage_metadata", "input_tokens", "output_tokens"),
            "error": "__error__ || (__interrupt__ && 'the graph waits for a person')",
        },
        # Each frame is the whole state. Streamed tokens would mix in those of graders and query rewriters.
        {"body": {**_GRAPH_BODY, "stream_mode": ["values"]}, "answer_event": "values", "replace_when": True},
    ),
    "vercel-ai": Preset(
        r"/api/chat$",
        "(type=='text-delta' && id && delta) || (text!=`null` && steps)",
        {
            "body": {"id": "{{session_id}}", "messages": "{{ui_messages}}", "trigger": "submit-message"},
            "stream": "sse",
            "answer": "text",
            "contexts": None,
            "document_ids": f"not_null(sources, {_SOURCE})[].not_null(url, filename, sourceId, id)",
            "titles": f"not_null(sources, {_SOURCE})[].title",
            "tool_calls": "steps || (starts_with(type, 'tool-') && @) || `null`",
            "finish_reason": "finishReason",
            "error": "error || (type=='error' && errorText) || (type=='abort' && 'aborted')",
        },
        {
            "answer": "(type=='text-delta' && delta) || (type=='text-end' && '\n\n') || text",
            "end_when": "type=='finish'",
            "end_marker": "[DONE]",
        },
    ),
    "bedrock-kb": Preset(
        r"/retrieveAndGenerate$",
        "output.text!=`null` && sessionId",
        {
            "body": {"input": {"text": "{{question}}"}},
            "answer": "output.text",
            # A passage is sent again for each sentence that cites it.
            "contexts": f"unique({_BEDROCK_CITED}.content.text)",
            "document_ids": f"unique({_BEDROCK_CITED}.location.values(@)[].not_null(uri, url, id))",
        },
        {},
        ("sessionId", "sessionId"),
    ),
}


def with_preset(written: dict[str, Any]) -> dict[str, Any]:
    """An `endpoint` section with its preset's defaults. Its `body` adds to the preset's, where null removes a key."""
    name = written.get("preset")
    if not isinstance(name, str) or name not in PRESETS:
        return written
    preset = PRESETS[name]
    is_streamed = (preset.blocking | written).get("stream", "none") != "none"
    defaults = preset.blocking | (preset.streaming if is_streamed else {})
    if name == "langgraph" and "session_id" in placeholders_in(revealed(written.get("url"))):
        # The thread holds the earlier turns, and is opened beside /threads/ID/runs/wait.
        only_question = {"input": {"messages": [{"role": "user", "content": "{{question}}"}]}}
        opening = {"path": "../../../threads", "id": "thread_id"}
        defaults |= {"body": defaults["body"] | only_question, "open_session": opening}
    if name == "ragflow" and "/chats/" in str(revealed(written.get("url"))):
        # Up to 0.25, this path greets a question that has no session.
        defaults |= {"greeting_when": "data.reference==`{}` && !(data.id)"}
    body = written.get("body")
    if not isinstance(body, dict):
        return defaults | written
    # A body that asks the question its own way must not ask it twice.
    asked = CARRY_THE_QUESTION & placeholders_in(body)
    base = {k: v for k, v in defaults["body"].items() if not (asked and CARRY_THE_QUESTION & placeholders_in(v))}
    merged = {key: value for key, value in (base | body).items() if value is not None or key not in defaults["body"]}
    return defaults | written | {"body": merged}


def with_session(section: dict[str, Any]) -> dict[str, Any]:
    """With its preset's way of keeping a conversation, unless the section has its own."""
    name, body = section.get("preset"), section.get("body")
    if not (isinstance(name, str) and name in PRESETS and (session := PRESETS[name].session)):
        return section
    key, path = session
    if not isinstance(body, dict) or key in body or not section.get("session_id", path):
        return section
    if CARRY_THE_HISTORY & placeholders_in(body):
        return section
    return {"session_id": path} | section | {"body": body | {key: "{{session_id}}"}}


def require_retrieval(preset: PresetName | None, url: str, body: Any) -> None:
    """Raises ValueError for a request that the service would answer from its bare model, without saying so."""
    names_a_chat = isinstance(body, dict) and body.get("chat_id")
    if preset == "ragflow" and urlsplit(url).path.rstrip("/").endswith("/chat/completions") and not names_a_chat:
        raise ValueError("RAGFlow retrieves nothing unless the body has the `chat_id` of a chat assistant")
