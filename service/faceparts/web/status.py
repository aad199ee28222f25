"""The routes that tell about the service itself."""

from typing import Literal

from fastapi import FastAPI, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from faceparts.replies import ModelsReply
from faceparts.web import openapi
from faceparts.web.metrics import exposition
from faceparts.web.problems import Refusal
from faceparts.web.service import Service


class Health(BaseModel):
    status: Literal["ok"]


def add_routes(app: FastAPI, service: Service) -> None:
    @app.get("/models", summary="List the models", response_description="The models.")
    async def models() -> ModelsReply:
        """The names that `model` may take."""
        return service.models

    @app.get("/healthz", summary="Check that it runs", response_description="It runs.")
    async def healthz() -> Health:
        """For a liveness probe. It needs no key."""
        return Health(status="ok")

    @app.get(
        "/readyz",
        summary="Check that it takes requests",
        response_description="It takes requests.",
        openapi_extra=openapi.failures(503),
    )
    async def readyz() -> Health:
        """For a readiness probe: it fails once the service is stopping. It needs no key."""
        if service.stopping:
            detail = "The service is stopping. Use another replica, or try again."
            raise Refusal(503, detail, {"Retry-After": "1"})
        return Health(status="ok")

    @app.get(
        "/metrics",
        summary="Read the metrics",
        response_class=PlainTextResponse,
        response_description="Prometheus's text format.",
    )
    async def metrics() -> Response:
        """Requests, their durations and the queues, summed over all workers."""
        return Response(exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
