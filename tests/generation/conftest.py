import json
from datetime import date

import pytest

from monitor.domain.grades import Tally
from monitor.generation.index import PassageIndex
from monitor.generation.llm_writer import LlmWriter
from monitor.generation.steps import generate_cases
from monitor.scorers.llm.client import LlmClient
from monitor.scorers.llm.settings import JudgeSettings
from tests.support.http import http_server
from tests.support.writer import scripted_writing

THINGS = ("helmet", "saddle", "battery", "lantern", "basket", "trailer", "padlock", "mudguard", "pannier", "pedal")


class Library:
    """A folder of documents, and a scripted LLM to write their cases."""

    def __init__(self, folder):
        self.folder, self.documents, self.out = folder, folder / "docs", folder / "eval.jsonl"
        self.documents.mkdir()
        self.respond, self.requests, self.judge = scripted_writing, [], {}
        for number, thing in enumerate(THINGS):
            self.add(thing, number)

    def add(self, thing, number):
        (self.documents / f"{thing}.md").write_text(
            f"# The {thing}\n\n## Prices\n\nA new {thing} costs {number + 20} euros.\n\n"
            f"## Returns\n\nReturning the {thing} is possible for {number + 30} days.\n"
        )

    def answer(self, request):
        self.requests.append(json.loads(request.json["messages"][1]["content"]))
        return self.respond(request)

    async def generate(self, size=None, **options):
        options = {"id_format": None, "today": date(2027, 1, 4), "progress": lambda *_: lambda _: None} | options
        async with LlmClient(JudgeSettings.model_validate(self.judge)) as client:
            with PassageIndex(self.documents) as index:
                return await generate_cases(index, LlmWriter(client, index, Tally()), self.out, size=size, **options)


@pytest.fixture
def library(tmp_path):
    made = Library(tmp_path)
    with http_server(made.answer) as server:
        made.judge = {"model": "scripted", "base_url": f"{server.url}/v1", "api_key": "test-key"}
        yield made
