"""A Haystack pipeline for Hayhooks, in its own environment. The name of its folder chooses what it returns."""

import json
import os
import re
from collections.abc import Generator
from pathlib import Path

from hayhooks import BasePipelineWrapper, SSEStream
from haystack import Document, Pipeline, component
from haystack.components.retrievers.in_memory import InMemoryBM25Retriever
from haystack.document_stores.in_memory import InMemoryDocumentStore


@component
class Quoter:
    @component.output_types(replies=list[str])
    def run(self, documents: list[Document]):
        return {"replies": [documents[0].content]}


class PipelineWrapper(BasePipelineWrapper):
    def setup(self):
        store = InMemoryDocumentStore()
        store.write_documents([Document(id=i, content=text) for i, text in json.loads(os.environ["HANDBOOK"]).items()])
        self.pipeline = Pipeline()
        self.pipeline.add_component("retriever", InMemoryBM25Retriever(store, top_k=2))
        self.pipeline.add_component("llm", Quoter())
        self.pipeline.connect("retriever.documents", "llm.documents")

    def whole(self, query: str) -> dict:
        return self.pipeline.run({"retriever": {"query": query}}, include_outputs_from={"retriever"})

    def text(self, question: str) -> str:
        return self.whole(question)["llm"]["replies"][0]

    def custom(self, user_question: str, top_k: int) -> dict:
        found = self.whole(user_question)["retriever"]["documents"][:top_k]
        return {"reply": found[0].content, "passages": [{"source": d.id, "text": d.content} for d in found]}

    def streamed(self, query: str) -> Generator:
        return SSEStream(piece for piece in re.findall(r"\s*\S+", self.text(query)))

    run_api = locals()[Path(__file__).parent.name]
