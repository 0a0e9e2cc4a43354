"""Responses: a page, a download, a redirect, or a problem told in the form that the caller reads."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from io import BytesIO

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from monitor.datasets.write import as_json_lines
from monitor.web.prefix import own_path, prefix
from monitor.web.rendering import render


class JsonLines(Response):
    media_type = "application/x-ndjson"


def wants_page(request: Request) -> bool:
    return "text/html" in request.headers.get("accept", "") and not own_path(request).startswith("/api/")


def page(request: Request, template: str, status: int = HTTPStatus.OK, /, **context: object) -> Response:
    context |= {"query": dict(request.query_params), "signed_in": getattr(request.state, "signed_in", False)}
    return HTMLResponse(render(template, prefix(request), **context), status)


def download(filename: str, rows: Iterable[object]) -> Response:
    """Byte for byte what the commands write."""
    body = BytesIO()
    body.writelines(map(str.encode, as_json_lines(rows)))
    return JsonLines(body.getvalue(), headers={"Content-Disposition": f'attachment; filename="{filename}"'})


def see_other(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def problem(request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if not wants_page(request):
        return JSONResponse({"detail": detail}, status, headers)
    response = page(request, "problem.html", status, heading=HTTPStatus(status).phrase.capitalize(), detail=detail)
    response.headers.update(headers or {})
    return response
