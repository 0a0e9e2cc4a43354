"""Trying request shapes on an endpoint until one is answered, and reading the mapping from that reply."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import httpx
from pydantic import SecretStr

from monitor.domain.answers import Answer
from monitor.domain.cases import Case
from monitor.domain.errors import InputError, MeasurementError
from monitor.endpoints import replies
from monitor.endpoints.client import HttpEndpoint
from monitor.endpoints.discovery import bodies
from monitor.endpoints.discovery.fields import SampleReply
from monitor.endpoints.errors import EndpointError
from monitor.endpoints.mapping import read_answer
from monitor.endpoints.paths import is_true, search
from monitor.endpoints.presets import PRESETS, PresetName, require_retrieval, with_preset
from monitor.endpoints.redaction import Redactor
from monitor.endpoints.settings import EndpointSettings

MAX_ATTEMPTS = 20
_SURE = 2
_CHAIN_INPUTS = ("question", "input", "query")
_WRONG_SHAPE = (400, 405, 415, 422, 500)
_MODEL = re.compile(r"model_?(name|id)?$", re.IGNORECASE)
_VERSION_HEADER = re.compile(r"x-(app|rag|index|service|system|model)-version|x-version")

Keys = dict[str, Any]
"""Part of an `endpoint` section. While guessing, `query` holds parameters that are not yet in the URL or body."""


@dataclass(frozen=True, kw_only=True)
class Discovery:
    keys: Keys
    """What to add to the given settings. `query`, if there, is to be appended to the URL."""
    settings: EndpointSettings
    answer: Answer
    notes: list[str] = field(default_factory=list)


async def discover(given: Keys, question: str, *, expected_ids: Collection[str] = ()) -> Discovery:
    """`given` holds `url` and perhaps `headers`, `preset`, `ca_file` and a `body`, whole or to be added to ours."""
    discovery = await _Probe(given, question, expected_ids).run()
    try:
        require_retrieval(discovery.keys.get("preset"), given["url"], discovery.keys.get("body"))
    except ValueError as error:
        raise InputError(f"{error}. Give it with --body.") from None
    return discovery


class _Probe:
    def __init__(self, given: Keys, question: str, expected_ids: Collection[str]) -> None:
        self._given = {key: value for key, value in given.items() if key not in ("body", "preset")}
        self._preset: PresetName | None = given.get("preset")
        self._extra: Keys = given.get("body") or {}
        self._case, self._expected_ids = Case(id="init", question=question), set(expected_ids)
        self._path = urlsplit(given["url"]).path
        self._unasked: httpx.Response | None = None

    async def run(self) -> Discovery:
        told = bodies.asks([self._given["url"], self._extra])
        queue = await self._first_guesses(told)
        tried: list[Keys] = []
        faults: list[EndpointError] = []
        doubtful: list[tuple[int, Discovery]] = []
        while queue and len(tried) < MAX_ATTEMPTS:
            if (guess := queue.pop(0)) in tried:
                continue
            tried.append(guess)
            try:
                discovery = await self._try(guess)
            except EndpointError as fault:
                faults.append(fault)
                if fault.status not in _WRONG_SHAPE and (fault.status or fault.no_reply or fault.said is None):
                    faults = [fault]
                    break
                queue[:0] = await self._next_guesses(guess, fault, queue, told)
                continue
            trusted = told or ("preset" in guess and "preset" in discovery.keys) or guess.get("documented")
            if trusted or (evidence := await self._evidence(guess, discovery)) == _SURE:
                return discovery
            doubtful.append((evidence, discovery))
        if doubtful:
            _, discovery = max(doubtful, key=lambda pair: pair[0])
            discovery.notes.append("It replied much the same without the question. Check the field's name in `body`.")
            return discovery
        telling = next((fault for fault in faults if fault.status != 405), faults[0])
        reason = Redactor(self._settings(tried[0])).reason(telling, self._case.question)
        more = f" ({len(tried)} requests were tried; give fields that it needs with --body)" if len(faults) > 1 else ""
        raise MeasurementError(f"{reason}{more}")

    async def _first_guesses(self, told: bool) -> list[Keys]:
        if bodies.asks(self._given["url"]):
            return [{"method": "GET"}, {"method": "POST"}]
        if told:
            return [{"preset": self._preset} if self._preset else {}]
        by_path = [name for name, preset in PRESETS.items() if re.search(preset.path, self._path.rstrip("/"))]
        # The longest pattern is the most particular.
        names = [self._preset] if self._preset else sorted(by_path, key=lambda name: -len(PRESETS[name].path))
        presets: list[Keys] = [{"preset": name} for name in names]
        if "langserve" in names:  # A chain without types takes anything, and crashes on what it did not expect.
            presets += [{"preset": "langserve", "body": {"input": bodies.asking_in(name)}} for name in _CHAIN_INPUTS]
        documented = await self._documented()
        if documented and self._preset:
            documented |= presets[0]
        usual = [] if self._preset else [{"body": bodies.asking_in(name)} for name in bodies.USUAL_FIELDS]
        if not documented:
            return [*presets, *usual]
        # Pipelines and chains name their own arguments; for other services the preset knows more than the schema.
        fixed = [guess for guess in presets if guess["preset"] not in ("hayhooks", "langserve", "azure-search-demo")]
        return [*fixed, documented | {"documented": True}, *presets, *usual]

    async def _documented(self) -> Keys | None:
        folders = self._path.split("/")[:-1] or [""]
        for depth in range(1, min(len(folders), 3) + 1):
            document = await self._get("/".join([*folders[:depth], "openapi.json"]))
            if guess := bodies.from_openapi(document, self._path):
                return guess
        return None

    async def _next_guesses(self, guess: Keys, fault: EndpointError, queue: list[Keys], told: bool) -> list[Keys]:
        if fault.status == 405:
            queue[:] = [{"method": "GET", "query": other["body"]} for other in queue if "body" in other]
            return [guess | {"method": "GET"}] if told else []
        preset = {"preset": guess["preset"]} if "preset" in guess else {}
        if preset and re.search("stream|blocking", str(fault.said), re.IGNORECASE):  # Dify's agents only stream.
            return [guess | {"stream": "sse"}]
        if preset and self._path.endswith("/chat/completions") and "model" not in self._extra | guess.get("body", {}):
            models = search("data[].id", await self._get(self._path.replace("/chat/completions", "/models")))
            if models and len(models) > 1:
                names = Redactor(self._settings(guess)).mask(", ".join(map(str, models[:10])))
                raise MeasurementError(f"""Name a model with --body '{{"model": "NAME"}}'. It offers {names}""")
            if models:
                return [guess | {"body": {"model": models[0]}}]
        if told:
            return []
        kept = {key: guess[key] for key in ("method",) if key in guess} | (preset if self._preset else {})
        better = list(bodies.from_complaint(fault.said, self._settings(guess).body))
        if guess.get("method") == "GET":
            better = [{"query": other.get("query") or other["body"]} for other in better]
        return [kept | other for other in better]

    async def _try(self, guess: Keys) -> Discovery:
        reply = await self._send(self._settings(guess))
        sample, stream = await self._sample(reply)
        keys = self._keys(guess)
        if name := self._recognise(guess, sample):
            with suppress(EndpointError):
                return await self._with_preset(name, guess, reply, sample, stream)
        # A preset that only lent its body is not named.
        keys = {key: value for key, value in with_preset(keys).items() if key in ("method", "query", "body")}
        keys |= {"stream": stream} if stream != "none" else {}
        if not (answer := sample.answer()):
            said = sample.documents[0] if sample.documents else ""
            shape = f" (it has {', '.join(map(str, list(said)[:12]))})" if isinstance(said, dict) and said else ""
            happened = Redactor(self._settings(guess)).mask(f"Nothing in the reply looks like an answer{shape}")
            raise EndpointError(happened, "write endpoint.answer by hand", said=said or "")
        return await self._complete(keys | answer | sample.ending(), reply, sample)

    def _recognise(self, guess: Keys, sample: SampleReply) -> PresetName | None:
        if self._preset:
            return self._preset
        fitting = [
            name
            for name, preset in reversed(PRESETS.items())
            if any(is_true(search(preset.signature, document)) for document in sample.documents)
            and (name != "hayhooks" or re.search(preset.path, self._path))
        ]
        return "open-webui" if guess.get("preset") == "open-webui" and fitting else next(iter(fitting), None)

    async def _with_preset(
        self, name: PresetName, guess: Keys, reply: httpx.Response, sample: SampleReply, stream: str
    ) -> Discovery:
        keys = (
            {"preset": name} | self._keys(guess) | {"preset": name} | ({"stream": stream} if stream != "none" else {})
        )
        if keys.get("body") == PRESETS[name].blocking["body"]:
            del keys["body"]
        if self._settings(keys).body != self._settings(guess).body:
            reply = await self._send(self._settings(keys))
            sample, _ = await self._sample(reply)
        try:
            await self._read(keys, reply)
        except EndpointError as fault:
            if fault.said is not None or not (answer := sample.answer()):
                raise
            keys |= answer
        return await self._complete(keys, reply, sample)

    async def _complete(self, keys: Keys, reply: httpx.Response, sample: SampleReply) -> Discovery:
        """Add what a preset's or the default mappings do not find."""
        keys = keys | ({"replace_when": True} if sample.is_cumulative() else {})
        answer, is_preset, notes = await self._read(keys, reply), "preset" in keys, []
        if not (is_preset and answer.contexts) and (contexts := sample.contexts()):
            keys["contexts"] = contexts
        if ids := sample.document_ids(self._expected_ids):
            found = (await self._read(keys | {"document_ids": ids}, reply)).document_ids or ()
            known = answer.document_ids if is_preset else None
            if not known or (self._expected_ids.isdisjoint(known) and self._expected_ids.intersection(found)):
                keys["document_ids"] = ids
        if not is_preset and not keys.keys() & {"contexts", "document_ids"}:
            keys |= sample.for_empty_list()
        preset = with_preset(keys)
        keys |= {key: each for key, each in sample.details(keys.get("document_ids")).items() if key not in preset}
        version, header = sample.version(), next(filter(_VERSION_HEADER.fullmatch, reply.headers), None)
        # A model's name says less than a version does, and a preset has read it already.
        names_a_model = bool(version and _MODEL.search(version))
        if version and not (names_a_model and (header or answer.system_version)):
            keys["version"] = version
        elif header:
            keys["version_header"] = header
        answer, settings = await self._read(keys, reply), self._settings(keys)
        if any(is_true(search(settings.greeting_when, document)) for document in sample.documents):
            answer = await self._asked_past_greeting(settings)
        if answer.contexts == ():
            notes.append(
                "Nothing was retrieved, so the passages' mapping is untried. Try a --question that it can answer."
            )
        elif answer.contexts is None:
            notes.append("The reply shows no passages, so faithfulness and context relevance cannot be scored.")
        return Discovery(keys=keys, settings=settings, answer=answer, notes=notes)

    async def _asked_past_greeting(self, settings: EndpointSettings) -> Answer:
        async with HttpEndpoint(settings) as endpoint:
            if isinstance(reply := await endpoint.ask(self._case), Answer):
                return reply
        raise MeasurementError(reply.reason)

    async def _evidence(self, guess: Keys, discovery: Discovery) -> int:
        """How surely the question was read. A lax server that looks in another field replies as to no question."""
        answer = discovery.answer
        if self._case.question in answer.text:
            return _SURE
        bare = self._settings(guess).model_copy(update={"url": SecretStr(self._given["url"]), "body": self._extra})
        try:
            self._unasked = self._unasked or await self._send(bare)
            control = await self._read(discovery.keys, self._unasked)
        except EndpointError:
            return _SURE
        if control.contexts != answer.contexts or (control.text != answer.text and not answer.contexts):
            return _SURE
        return int(control.text != answer.text)  # The same passages: a model may just have reworded itself.

    def _keys(self, guess: Keys) -> Keys:
        keys = {
            key: value for key, value in guess.items() if key != "documented" and (key, value) != ("method", "POST")
        }
        if keys.get("method") == "GET" and "query" in keys:
            keys["body"] = keys.pop("query")
        if self._extra:
            own = keys.get("body")
            keys["body"] = own | self._extra if isinstance(own, dict) else self._extra
        return keys

    def _settings(self, guess: Keys) -> EndpointSettings:
        keys = self._keys(guess)
        url = with_query(self._given["url"], keys.pop("query", {}))
        return EndpointSettings.model_validate(
            self._given | keys | {"url": url, "retries": 0}, context={"guessing": True}
        )

    async def _send(self, settings: EndpointSettings) -> httpx.Response:
        async def keep(response: httpx.Response, started: float) -> httpx.Response:
            text = await replies.text_of(response, settings.max_reply_megabytes)
            replies.refuse_web_page(text)
            headers = [item for item in response.headers.items() if not item[0].startswith("content-")]
            headers.append(("content-type", replies.media_type(response)))
            copy = httpx.Response(200, headers=httpx.Headers(headers, encoding="utf-8"), content=text.encode())
            copy.elapsed = timedelta(seconds=time.monotonic() - started)
            return copy

        async with HttpEndpoint(settings) as endpoint:
            return await endpoint.call(self._case, keep)

    async def _get(self, path: str) -> Any:
        """A JSON document from the same server, if it has one there."""
        url = SecretStr(urlunsplit(urlsplit(self._given["url"])._replace(path=path)))
        update = {"url": url, "method": "GET", "body": None, "timeout_seconds": 10}
        try:
            reply = await self._send(self._settings({"body": bodies.asking_in("question")}).model_copy(update=update))
            return replies.json_or_text(reply.text)
        except EndpointError:
            return None

    async def _sample(self, reply: httpx.Response) -> tuple[SampleReply, str]:
        text, kind = reply.text, replies.media_type(reply)
        stream = "sse" if kind == "text/event-stream" else replies.stream_in(text)
        if stream == "none":
            frames = [replies.ReplyFrame(text)]
        else:
            split = replies.sse_frames if stream == "sse" else replies.ndjson_frames
            frames = [frame async for frame in split(reply.aiter_bytes())]
        return SampleReply(frames, streamed=stream != "none", question=self._case.question), stream

    async def _read(self, keys: Keys, reply: httpx.Response) -> Answer:
        """Read the reply again just as a run would."""
        settings = self._settings(keys)
        started = time.monotonic() - reply.elapsed.total_seconds()
        return await read_answer(settings, Redactor(settings).mask, reply, started)


def with_query(url: str, query: Keys) -> str:
    pairs = "&".join(f"{name}={value}" for name, value in query.items())
    return f"{url}{'&' if '?' in url else '?'}{pairs}" if pairs else url
