"""Replies as OTLP wants them: in the request's own encoding, and a `google.rpc.Status` for a failure."""

from collections.abc import Mapping

from fastapi import Request, Response
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status

PROTOBUF, JSON = "application/x-protobuf", "application/json"
TRACES_PATH, LANGFUSE_PREFIX = "/v1/traces", "/api/public/"


def otlp_problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    return otlp_reply(request, status, Status(message=detail), headers)


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def otlp_reply(request: Request, status: int, message: Message, headers: Mapping[str, str] | None = None) -> Response:
    if media_type(request) == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, JSON)
