"""A RAG application with a vendor's tracing: `python application.py FRAMEWORK SDK MONITOR_URL MODEL_URL`.

It runs in an environment of its own. Each SDK is set up as docs/traces.md says.
"""

import asyncio
import json
import os
import sys
from contextlib import nullcontext

framework, sdk, monitor, model = sys.argv[1:]
HANDBOOK, TOKEN = json.loads(os.environ["HANDBOOK"]), os.environ["TOKEN"]
ASKED = json.loads(os.environ["ASKED"])
SESSION = "session-7"
os.environ |= {"OTEL_SERVICE_NAME": "support", "OPENAI_API_KEY": "none"}


def openinference():
    from openinference.instrumentation import using_session
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    exporter = OTLPSpanExporter(f"{monitor}/v1/traces", headers={"Authorization": f"Bearer {TOKEN}"})
    provider.add_span_processor(BatchSpanProcessor(exporter, max_export_batch_size=3))  # a trace in several requests
    trace.set_tracer_provider(provider)
    if framework == "langchain":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from openinference.instrumentation.llama_index import LlamaIndexInstrumentor as Instrumentor
    Instrumentor().instrument()
    return using_session(SESSION), []


def openllmetry():
    from traceloop.sdk import Traceloop

    Traceloop.init(app_name="support", api_endpoint=monitor, api_key=TOKEN, telemetry_enabled=False)
    Traceloop.set_association_properties({"session_id": SESSION})
    return nullcontext(), []


def langfuse():
    from langfuse import Langfuse, propagate_attributes

    Langfuse(base_url=monitor, public_key="any", secret_key=TOKEN)
    if framework == "langchain":
        from langfuse.langchain import CallbackHandler

        return propagate_attributes(session_id=SESSION), [CallbackHandler()]
    from openinference.instrumentation.llama_index import LlamaIndexInstrumentor

    LlamaIndexInstrumentor().instrument()
    return propagate_attributes(session_id=SESSION), []


def mlflow():
    os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{monitor}/v1/traces"
    os.environ["OTEL_EXPORTER_OTLP_TRACES_HEADERS"] = f"Authorization=Bearer%20{TOKEN}"
    import mlflow

    mlflow.set_tracking_uri(model)  # or it would keep a store of its own
    (mlflow.langchain if framework == "langchain" else mlflow.llama_index).autolog()
    return nullcontext(), []


def order_status(number: int) -> str:
    """Look up an order."""
    return f"Order {number} has shipped."


def langchain(callbacks):
    from langchain.agents import create_agent
    from langchain_core.documents import Document
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
    from langchain_core.runnables import RunnablePassthrough
    from langchain_core.vectorstores import InMemoryVectorStore
    from langchain_openai import ChatOpenAI, OpenAIEmbeddings

    config = {"callbacks": callbacks}
    llm = ChatOpenAI(model="gpt-4o-mini", base_url=model, stream_usage=True)
    documents = [Document(text, id=name, metadata={"source": name}) for name, text in HANDBOOK.items()]
    embeddings = OpenAIEmbeddings(base_url=model, check_embedding_ctx_length=False)
    retriever = InMemoryVectorStore.from_documents(documents, embeddings).as_retriever(search_kwargs={"k": 2})
    passages = retriever | (lambda found: "\n".join(each.page_content for each in found))

    prompt = ChatPromptTemplate.from_template("Answer from these passages.\n{context}\nQuestion: {question}")
    chain = {"context": passages, "question": RunnablePassthrough()} | prompt | llm | StrOutputParser()
    chain.invoke(ASKED["plain"], config)
    list(chain.stream(ASKED["streamed"], config))

    turns = [("system", "Answer from these passages.\n{context}"), MessagesPlaceholder("history"), ("user", "{input}")]
    chat = RunnablePassthrough.assign(context=(lambda given: given["input"]) | passages)
    chat |= RunnablePassthrough.assign(answer=ChatPromptTemplate.from_messages(turns) | llm | StrOutputParser())
    chat.invoke({"input": ASKED["chat"], "history": [tuple(turn) for turn in ASKED["history"]]}, config)

    create_agent(llm, [order_status]).invoke({"messages": [{"role": "user", "content": ASKED["agent"]}]}, config)


def llama_index(_callbacks):
    from llama_index.core import Settings, VectorStoreIndex
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.llms import ChatMessage
    from llama_index.core.schema import TextNode
    from llama_index.embeddings.openai import OpenAIEmbedding
    from llama_index.llms.openai import OpenAI

    Settings.llm = OpenAI(model="gpt-4o-mini", api_base=model)
    Settings.embed_model = OpenAIEmbedding(api_base=model)
    index = VectorStoreIndex([TextNode(text=text, id_=name) for name, text in HANDBOOK.items()])
    index.as_query_engine().query(ASKED["plain"])

    history = [ChatMessage(role=role, content=content) for role, content in ASKED["history"]]
    index.as_chat_engine(chat_mode="context").chat(ASKED["chat"], history)

    async def ask_the_agent():
        await FunctionAgent(tools=[order_status], llm=Settings.llm).run(ASKED["agent"])

    asyncio.run(ask_the_agent())
    # Last, as OpenLLMetry never ends this trace's root, and would put whatever follows under it.
    list(index.as_query_engine(streaming=True).query(ASKED["streamed"]).response_gen)


session, callbacks = globals()[sdk]()
with session:
    globals()[framework](callbacks)
if callbacks:
    from langfuse import get_client

    get_client().create_score(name="user-feedback", value=0, trace_id=callbacks[0].last_trace_id)
