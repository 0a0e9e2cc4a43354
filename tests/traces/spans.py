"""Spans written by the tests, and a monitor that takes them without a server, at times that the test chooses."""

import json
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from monitor.config.targets import TargetSettings
from monitor.domain.digest import digest
from monitor.store import traces, traffic
from monitor.traces.otlp import spans_in_json
from monitor.traffic.finished_traces import finish_due
from monitor.traffic.records import record_document
from monitor.traffic.waiting_spans import receive

QUESTION, ANSWER, PASSAGES = "When are refunds paid?", "Within 14 days.", ["Refunds take 14 days.", "Shipping is free."]
START = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
_IDS = ("traceId", "spanId", "parentSpanId")


def trace_id(number):
    return number if isinstance(number, str) else digest(number)


def span(number, attributes, *, parent=1, trace=0, at=START, **more):
    """Span 1 is the root and lasts two seconds. The others follow each other inside it."""
    start = int(at.timestamp()) * 10**9 + (number - 1) * 10**7
    return {
        "traceId": trace_id(trace),
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == parent else f"{parent:016x}",
        "name": "step",
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + (2 * 10**9 if number == 1 else 10**6)),
        "attributes": pairs(attributes),
        **more,
    }


def pairs(attributes):
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value):
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value}
        case list():
            return {"arrayValue": {"values": list(map(_any_value, value))}}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value}


def kind(name, given=None, gave=None, **more):
    """OpenInference's attributes."""
    values = {"openinference.span.kind": name, "input.value": given, "output.value": gave}
    return {key: value for key, value in values.items() if value is not None} | more


def documents(passages, prefix="retrieval.documents"):
    fields = ((n, field) for n, text in enumerate(passages) for field in (("id", f"doc{n}"), ("content", text)))
    return {f"{prefix}.{n}.document.{name}": value for n, (name, value) in fields}


def model_call(prompt, answer):
    model = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": prompt,
        "llm.output_messages.0.message.content": answer,
        "llm.model_name": "small",
        "llm.token_count.prompt": 30,
        "llm.token_count.completion": 5,
    }
    return kind("LLM", **model)


def rag_trace(trace=0, question=QUESTION, answer=ANSWER, passages=PASSAGES, at=START, **on_root):
    """In the order in which an SDK sends them: retriever, model, root."""
    return [
        span(2, kind("RETRIEVER", question, **documents(passages)), trace=trace, at=at),
        span(3, model_call(" ".join([*passages, question]), answer), trace=trace, at=at),
        span(1, kind("CHAIN", question, answer, **on_root), trace=trace, at=at),
    ]


def request(spans, service="support", **resource):
    resource = {"attributes": pairs({"service.name": service, **resource})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def as_json(spans, service="support", **resource):
    return json.dumps(request(spans, service, **resource)).encode()


def as_protobuf(spans, service="support", **resource):
    spans = [each | {name: b64encode(bytes.fromhex(each[name])).decode() for name in _IDS} for each in spans]
    return ParseDict(request(spans, service, **resource), ExportTraceServiceRequest()).SerializeToString()


class Desk:
    def __init__(self, database, **settings):
        self.database, self.now, self.loaded = database, START + timedelta(minutes=1), {}
        self.target = TargetSettings(
            name="support", dataset="x", endpoint={"url": "http://127.0.0.1:1"}, traffic=settings
        )

    def send(self, spans, service="support", **resource):
        return receive(self.database, [self.target], spans_in_json(as_json(spans, service, **resource)), self.now)

    def wait(self, seconds=60):
        self.now += timedelta(seconds=seconds)
        finish_due(self.database, [self.target], self.loaded, self.now)
        return self.records

    def query(self, query, *arguments, **options):
        with self.database.read() as connection:
            return query(connection, *arguments, **options)

    @property
    def records(self):
        return self.query(lambda c: [*map(record_document, traffic.newest(c, "support", offset=0, limit=10_000))])

    @property
    def outcomes(self):
        return self.query(traces.outcomes, "support", START.date() - timedelta(days=9))
