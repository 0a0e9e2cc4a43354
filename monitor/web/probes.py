"""The endpoints for Kubernetes and Prometheus."""

from http import HTTPStatus

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from sqlalchemy import select

from monitor.web.service import Service


def probes(service: Service) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.get("/healthz")
    async def healthz() -> Response:
        """A restart mends a stuck scheduler. It does not mend an endpoint, a judge or a database."""
        if service.is_ticking:
            return PlainTextResponse("ok\n")
        return PlainTextResponse("the scheduler is stuck\n", HTTPStatus.SERVICE_UNAVAILABLE)

    @router.get("/readyz")
    def readyz() -> Response:
        with service.monitor.database.read() as connection:
            connection.execute(select(1))
        if service.database_trouble:
            return PlainTextResponse("the database cannot be written\n", HTTPStatus.SERVICE_UNAVAILABLE)
        return PlainTextResponse("ok\n")

    @router.get("/metrics")
    def metrics(request: Request) -> Response:
        return Response(service.scrape(user_groups=request.state.may_read_all), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
