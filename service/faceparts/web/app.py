"""The routes."""

import os

from fastapi import FastAPI, Request, Response
from pydantic_core import to_json

from faceparts.describe import Detail
from faceparts.detector import Detector
from faceparts.errors import FacepartsError
from faceparts.query import BoxQuery, Query
from faceparts.replies import ComponentsReply, DetectReply, ModelsReply, PoseReply


def create_app() -> FastAPI:
    app, detector = FastAPI(title="faceparts"), Detector(os.environ.get("FACEPARTS_MODEL_STORE"))

    def add_route(detail: Detail, kind: type[Query], reply: type) -> None:
        @app.post(f"/{detail}", response_model=reply)
        async def route(request: Request) -> Response:
            given = request.query_params
            query = kind.parse({k: given.getlist(k) if k == "box" else given[k] for k in given})
            answer = detector.answer(await request.body(), query, detail)
            return Response(to_json(answer), media_type="application/json")

    add_route("detect", Query, DetectReply)
    add_route("pose", BoxQuery, PoseReply)
    add_route("components", BoxQuery, ComponentsReply)

    @app.get("/models")
    def models() -> ModelsReply:
        return detector.models()

    @app.exception_handler(FacepartsError)
    def problem(_: Request, error: FacepartsError) -> Response:
        body = to_json({"status": 400, "title": "Bad Request", "detail": str(error)})
        return Response(body, 400, media_type="application/problem+json")

    return app
