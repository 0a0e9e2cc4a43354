"""The web application."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from monitor.store.database import StoreError
from monitor.web.probes import probes
from monitor.web.service import Service

log = logging.getLogger(__name__)


def create_app(service: Service) -> FastAPI:
    app = FastAPI(title="rag-monitor", openapi_url=None)
    app.include_router(probes(service))

    @app.exception_handler(StoreError)
    async def database_down(_request: Request, error: StoreError) -> Response:
        log.warning("%s", error)
        return PlainTextResponse("the database cannot be reached\n", HTTPStatus.SERVICE_UNAVAILABLE)

    return app
