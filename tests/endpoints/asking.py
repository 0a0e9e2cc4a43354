"""Asking a loopback server through the real client."""

import asyncio
import json

from hypothesis import strategies as st

from monitor.domain.cases import Case
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.settings import EndpointSettings
from tests.support.http import Response, http_server

CASE = Case(id="refunds", question="How long do refunds take?")
ANSWER = "Refunds take 30 days."
PASSAGES = ("Refunds are paid within 30 days.", "Shipping is free over 50 euros.")
IDS = ("refunds.md", "shipping.md")
DOCUMENTS = list(zip(IDS, PASSAGES, strict=True))
GOOD = {"answer": ANSWER, "sources": [{"id": name, "text": text} for name, text in DOCUMENTS]}


async def ask_all(url, cases, **settings):
    async with HttpEndpoint(EndpointSettings(url=url, **settings)) as endpoint:
        return await asyncio.gather(*map(endpoint.ask, cases))


async def ask(url, case=CASE, **settings):
    return (await ask_all(url, [case], **settings))[0]


async def reply_to(response, **settings):
    with http_server(lambda request: response) as server:
        return await ask(server.url, **{"retries": 0, **settings})


def numbered(count):
    return [Case(id=str(number), question=f"Question {number}?") for number in range(count)]


def in_turn(*responses):
    """Answer with each response once, and with the last from then on."""
    waiting = list(responses)
    return lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def event(frame):
    """A frame is JSON, raw data as text, or an (event name, frame) pair."""
    name, data = frame if isinstance(frame, tuple) else (None, frame)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return (f"event: {name}\n" if name else "") + f"data: {text}\n\n"


def sse(*frames, before=""):
    return Response("".join(before + event(frame) for frame in frames), headers={"Content-Type": "text/event-stream"})


def ndjson(*frames):
    lines = "".join(json.dumps(frame, ensure_ascii=False) + "\n" for frame in frames)
    return Response(lines, headers={"Content-Type": "application/json-lines"})


KEYS = "answer choices message content data output sources text event type error reference chunks context result code"
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=()), max_size=4),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)
"""Any JSON, made of the keys that mappings look for."""
