"""Responses: a page, a download, a redirect, or a problem told in the form that the caller reads."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from http import HTTPStatus
from io import BytesIO
from math import ceil
from urllib.parse import quote, urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse
from starlette.datastructures import URL

from monitor.datasets.write import as_json_lines
from monitor.web.otlp_replies import TRACES_PATH, otlp_problem
from monitor.web.prefix import own_path, prefix
from monitor.web.rendering import render


class Refusal(StrEnum):
    """Why a form changed nothing. An address names one, and so cannot put words of its own on a page."""

    SIGNED_OUT = "signed-out"
    NO_REASON = "no-reason"
    CLOSED = "closed"
    REOPENED = "reopened"


_REFUSALS: dict[str, str] = {
    Refusal.SIGNED_OUT: "Your sign-in had expired, so what you sent was not saved. Please send it again.",
    Refusal.NO_REASON: "It was not accepted. Give a reason, for whoever looks later.",
    Refusal.CLOSED: "It had been closed before you pressed Accept, so you changed nothing.",
    Refusal.REOPENED: "Someone had undone the acceptance already, so you changed nothing.",
}


class JsonLines(Response):
    media_type = "application/x-ndjson"


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not own_path(request).startswith("/api/")


def page(request: Request, template: str, status: int = HTTPStatus.OK, /, **context: object) -> Response:
    query = dict(request.query_params)
    refusal = _REFUSALS.get(query.pop("refused", ""))
    receipt = {"edits": query.pop("edited", ""), "target": query.pop("of", "")}
    context |= {"query": query, "refusal": refusal, "signed_in": getattr(request.state, "signed_in", False)}
    context |= {"here": _address(request, query), "receipt": receipt if all(receipt.values()) else None}
    return HTMLResponse(render(template, prefix(request), **context), status)


def numbered_page(
    request: Request, template: str, /, *, number: int, size: int, total: int, **context: object
) -> Response:
    """One of several. A number beyond the last leads to the last."""
    if number > (last := ceil(total / size) or 1):
        return see_other(_address(request, {**request.query_params, "page": str(last)}))
    return page(request, template, number=number, size=size, total=total, **context)


def _address(request: Request, query: Mapping[str, str]) -> str:
    return f"{quote(own_path(request))}?{urlencode(query)}".rstrip("?")


def download(filename: str, rows: Iterable[object]) -> Response:
    """Byte for byte what the commands write."""
    body = BytesIO()
    body.writelines(map(str.encode, as_json_lines(rows)))
    return JsonLines(body.getvalue(), headers={"Content-Disposition": f'attachment; filename="{filename}"'})


def see_other(path: str, refusal: Refusal | None = None) -> Response:
    return RedirectResponse(refused(path, refusal) if refusal else path, HTTPStatus.SEE_OTHER)


def refused(path: str, refusal: Refusal) -> str:
    return str(URL(path).include_query_params(refused=refusal))


def problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if own_path(request).endswith(TRACES_PATH) and request.method == "POST":
        return otlp_problem(request, status, detail, headers)
    if not wants_page(request):
        return JSONResponse({"detail": detail}, status, headers)
    # A person has no use for "Unprocessable entity". What they typed is on the page that they came from.
    unsaved = request.method == "POST" and status < HTTPStatus.INTERNAL_SERVER_ERROR
    invalid = status == HTTPStatus.UNPROCESSABLE_ENTITY
    heading = "Nothing was saved" if unsaved else "This address has a mistake" if invalid else None
    context = {"heading": heading or HTTPStatus(status).phrase.capitalize(), "detail": detail}
    response = page(request, "problem.html", status, can_go_back=request.method == "POST", **context)
    response.headers.update(headers or {})
    return response
