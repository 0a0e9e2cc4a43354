"""OTLP over HTTP, and the addresses at which Langfuse's SDK sends the same."""

import asyncio
import logging
import re
import sys
from collections.abc import Iterable
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from pydantic import BaseModel, Field
from starlette.requests import ClientDisconnect

from monitor.domain.errors import InputError
from monitor.domain.text import Document
from monitor.store.database import StoreError
from monitor.traces import otlp
from monitor.traces.labels import feedback
from monitor.traffic.receiver import Busy
from monitor.web.otlp_replies import JSON, LANGFUSE_PREFIX, PROTOBUF, TRACES_PATH, media_type, otlp_problem, otlp_reply
from monitor.web.service import Service

log = logging.getLogger(__name__)

_READERS = {PROTOBUF: otlp.spans_in_protobuf, JSON: otlp.spans_in_json}
_COMPRESSION = 8  # about what spans shrink by
_UNSTATED_BYTES = 2**20
_UPLOAD_SECONDS = 30  # a sender that stalls must not keep its place
# 503 rather than 429, which some SDKs do not retry.
_LATER, _SOON = HTTPStatus.SERVICE_UNAVAILABLE, {"Retry-After": "1"}
_REQUEST = {"requestBody": {"required": True, "content": {kind: {"schema": {"type": "object"}} for kind in _READERS}}}
_REJECTED = {"type": "object", "properties": {"rejectedSpans": {"type": "string"}, "errorMessage": {"type": "string"}}}
_REPLY = {
    "description": "An `ExportTraceServiceResponse`, encoded like the request. It is empty if every span was taken.",
    "content": {kind: {"schema": {"type": "object", "properties": {"partialSuccess": _REJECTED}}} for kind in _READERS},
}


class LangfuseScore(BaseModel):
    trace_id: str | None = Field(default=None, alias="traceId")
    name: str = ""
    value: float | str | None = None


def otlp_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Traffic"])

    @router.post(f"{LANGFUSE_PREFIX}otel{TRACES_PATH}", max_body_size=sys.maxsize, include_in_schema=False)
    @router.post(TRACES_PATH, max_body_size=sys.maxsize, openapi_extra=_REQUEST, responses={200: _REPLY})
    async def export_traces(request: Request) -> Response:
        """Take an OTLP `ExportTraceServiceRequest`, in protobuf or JSON, of up to 64 MiB once decompressed."""
        encoding = request.headers.get("content-encoding", "").lower().replace("identity", "")
        if not (read := _READERS.get(media_type(request))) or encoding not in ("", *otlp.ENCODINGS):
            detail = f"Send {PROTOBUF} or {JSON}, plain or with gzip. gRPC needs a Collector in between."
            return otlp_problem(request, HTTPStatus.UNSUPPORTED_MEDIA_TYPE, detail)
        size = int(request.headers.get("content-length") or _UNSTATED_BYTES) * (_COMPRESSION if encoding else 1)
        try:
            with service.receiver.place_for(size):
                body = await _body(request)

                def spans() -> Iterable[otlp.Span]:
                    return read(otlp.decompressed(body, encoding) if encoding else body)

                receipt = await service.receiver.take(spans)
        except (Busy, ClientDisconnect, TimeoutError):
            return otlp_problem(request, _LATER, "Spans are coming faster than they can be taken.", _SOON)
        except StoreError as error:
            log.warning("%s", error)
            return otlp_problem(request, _LATER, "The database cannot be reached.", _SOON)
        except InputError as error:
            status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE if isinstance(error, otlp.TooLarge) else HTTPStatus.BAD_REQUEST
            return otlp_problem(request, status, f"The body cannot be read: {error}.")
        reply = ExportTraceServiceResponse()
        if receipt.rejected:
            reply.partial_success.rejected_spans = receipt.rejected
            reply.partial_success.error_message = " ".join(receipt.reasons)
        return otlp_reply(request, HTTPStatus.OK, reply)

    @router.post(f"{LANGFUSE_PREFIX}scores", max_body_size=2**20, include_in_schema=False)
    async def take_scores(given: Annotated[list[LangfuseScore] | LangfuseScore, Body()]) -> Document:
        verdicts = {
            score.trace_id: verdict
            for score in (given if isinstance(given, list) else [given])
            if score.trace_id and re.fullmatch("[0-9a-f]{32}", score.trace_id)
            if (verdict := feedback(score.name, score.value))
        }
        await service.receiver.take_feedback(verdicts)
        return {"id": ""}

    return router


async def _body(request: Request) -> bytes:
    """Limited here, as the framework's own refusal is not one that OTLP allows."""
    chunks, size = list[bytes](), 0
    async with asyncio.timeout(_UPLOAD_SECONDS):
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > otlp.MAX_REQUEST_BYTES:
                raise otlp.TooLarge(f"it is larger than {otlp.MAX_REQUEST_BYTES >> 20} MiB")
    return b"".join(chunks)
