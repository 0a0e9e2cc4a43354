"""The web application."""

import logging
from functools import partial
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from monitor.domain.errors import InputError
from monitor.store.database import StoreError
from monitor.web.access import Guard, sign_in
from monitor.web.api import api
from monitor.web.case_pages import case_pages
from monitor.web.credentials import Credentials
from monitor.web.draft_pages import draft_pages
from monitor.web.edit_api import edit_api
from monitor.web.edit_pages import edit_pages
from monitor.web.incident_pages import incident_pages
from monitor.web.openapi import openapi_document
from monitor.web.otlp import otlp_routes
from monitor.web.prefix import UnderPrefix
from monitor.web.probes import probes
from monitor.web.replies import problem
from monitor.web.review_pages import review_pages
from monitor.web.service import Service
from monitor.web.target_pages import target_pages
from monitor.web.wording_pages import wording_pages

log = logging.getLogger(__name__)

# A route that takes more says so with its own `max_body_size`.
MAX_BODY_BYTES = 256 * 1024

# Each takes the service and gives a router. The guard covers whatever is added here.
_ROUTERS = (
    probes,
    api,
    otlp_routes,
    target_pages,
    incident_pages,
    case_pages,
    edit_pages,
    edit_api,
    review_pages,
    draft_pages,
    wording_pages,
)


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="rag-monitor",
        summary="Start runs, read results, mark deployments and answer incidents.",
        openapi_url="/api/openapi.json",
        docs_url=None,  # both stock viewers load from a CDN
        redoc_url=None,
        redirect_slashes=False,
        max_body_size=MAX_BODY_BYTES,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    app.openapi = partial(openapi_document, app)  # type: ignore[method-assign]
    credentials = Credentials(service)
    app.add_middleware(Guard, service=service, credentials=credentials)
    app.add_middleware(UnderPrefix, service=service)  # the last added is the first to see a request
    app.include_router(sign_in(service, credentials))
    for router in _ROUTERS:
        app.include_router(router(service))

    @app.exception_handler(StoreError)
    async def database_down(request: Request, error: StoreError) -> Response:
        log.warning("%s", error)
        return problem(request, HTTPStatus.SERVICE_UNAVAILABLE, "The database cannot be reached.")

    @app.exception_handler(InputError)
    async def not_now(request: Request, error: InputError) -> Response:
        return problem(request, HTTPStatus.CONFLICT, str(error))

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        return problem(request, error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        """FastAPI's own reply repeats the input, which may be large or secret."""
        problems = (
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg'].removeprefix('Value error, ')}"
            for each in error.errors()[:5]
        )
        detail = "; ".join(problems)[:1000].encode(errors="replace").decode()
        return problem(request, HTTPStatus.UNPROCESSABLE_ENTITY, detail)

    return app
