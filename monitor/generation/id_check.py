"""Asking an endpoint about a few documents, to learn what it calls them."""

import asyncio
from collections.abc import Mapping
from itertools import islice

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.settings import EndpointSettings
from monitor.generation.index import PassageIndex
from monitor.scorers.local.child.text import sentences

_DOCUMENTS_ASKED_ABOUT, _PASSAGES_LOOKED_AT, _QUESTION_CHARACTERS = 5, 50, 200


def trial_questions(index: PassageIndex) -> dict[str, str]:
    """By document. They need no model, so a fault of the endpoint shows before minutes are spent on writing."""
    questions: dict[str, str] = {}
    for passage in islice(index.in_turn(), _PASSAGES_LOOKED_AT):
        if len(questions) < _DOCUMENTS_ASKED_ABOUT and (found := sentences(passage.text)):
            questions.setdefault(passage.document, f"Is this true? {max(found, key=len)[:_QUESTION_CHARACTERS]}")
    return questions


async def returned_ids(settings: EndpointSettings, questions: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """Without the questions that brought none."""
    async with HttpEndpoint(settings) as endpoint:
        replies = await asyncio.gather(*(endpoint.ask(Case(id="init", question=each)) for each in questions.values()))
    return {
        document: reply.document_ids
        for document, reply in zip(questions, replies, strict=True)
        if isinstance(reply, Answer) and reply.document_ids
    }
