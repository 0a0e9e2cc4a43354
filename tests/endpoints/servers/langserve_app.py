"""LangChain chains behind LangServe, in its own environment. Takes the port as its argument."""

import json
import os
import re
import sys

import uvicorn
from fastapi import FastAPI
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableGenerator, RunnableLambda, RunnableParallel, RunnablePassthrough
from langserve import add_routes
from pydantic import BaseModel

DOCUMENTS = [Document(text, metadata={"source": name}) for name, text in json.loads(os.environ["HANDBOOK"]).items()]


class Question(BaseModel):
    question: str


class Input(BaseModel):
    input: str


def retrieve(question: str) -> list[Document]:
    words = set(re.findall(r"\w+", question.lower()))
    return sorted(DOCUMENTS, key=lambda d: -len(words & set(re.findall(r"\w+", d.page_content.lower()))))[:2]


async def word_by_word(texts):
    async for text in texts:
        for piece in re.findall(r"\s*\S+", text):
            yield piece


quote = RunnableLambda(lambda found: found["context"][0].page_content) | RunnableGenerator(word_by_word)
with_sources = RunnableParallel(context=RunnableLambda(retrieve), question=RunnablePassthrough()).assign(answer=quote)
text = RunnableParallel(context=RunnableLambda(retrieve)) | quote

app = FastAPI()
add_routes(app, with_sources.with_types(input_type=str, output_type=dict), path="/sources")
add_routes(app, text.with_types(input_type=str), path="/text")
add_routes(
    app, (RunnableLambda(lambda x: x["question"]) | with_sources).with_types(input_type=Question), path="/object"
)
add_routes(app, (RunnableLambda(lambda x: x["input"]) | with_sources).with_types(input_type=Input), path="/input")
add_routes(app, RunnableLambda(lambda x: x["question"]) | with_sources, path="/untyped")
add_routes(app, (text | RunnableLambda(lambda x: AIMessage(x))).with_types(input_type=str), path="/message")
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]))
