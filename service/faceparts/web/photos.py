"""The routes that take a photo."""

from functools import partial

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from faceparts.details import Detail
from faceparts.query import BoxQuery, Query
from faceparts.replies import ComponentsReply, DetectReply, PoseReply
from faceparts.web import openapi, queries
from faceparts.web.preview import PreviewJob
from faceparts.web.service import Service

ROUTES: list[tuple[Detail, type[Query], type, str, str]] = [
    (
        "detect",
        Query,
        DetectReply,
        "Find faces",
        "A box and a score for each face, best first. No face is an empty list.",
    ),
    (
        "pose",
        BoxQuery,
        PoseReply,
        "Find faces and their head pose",
        "As `/detect`, with each head's yaw, pitch and roll, and its view.",
    ),
    (
        "components",
        BoxQuery,
        ComponentsReply,
        "Find faces, their pose and 14 components",
        "As `/pose`, with where each component is and how likely it is to be in plain view.",
    ),
]


class PlainRoute(APIRoute):
    """Documented like any route, but called without the cost of solving dependencies."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await super().handle(scope, receive, send)
        response: Response = await self.endpoint(Request(scope, receive))
        return await response(scope, receive, send)


def add_routes(app: FastAPI, service: Service) -> None:
    for detail, kind, reply, summary, description in ROUTES:
        app.router.add_api_route(
            f"/{detail}",
            partial(_answer, service, kind, detail),
            methods=["POST"],
            name=detail,
            summary=summary,
            description=description,
            response_model=reply,
            response_description="The faces.",
            openapi_extra=openapi.upload(kind, "image"),
            route_class_override=PlainRoute,
        )
    app.add_route("/preview", partial(_preview, service), ["POST"], include_in_schema=False)


async def _answer(
    service: Service, kind: type[Query], detail: Detail, request: Request
) -> Response:
    query = queries.parse(kind, request.scope["query_string"])
    prepare = partial(service.detector.prepare, query=query, detail=detail)
    reply = await service.answer(request, prepare, (query.model, query.method, detail))
    return Response(to_json(reply), media_type="application/json")


async def _preview(service: Service, request: Request) -> Response:
    """For the page, and no part of the contract."""
    jpeg = await service.answer(request, partial(PreviewJob, limits=service.settings), "preview")
    return Response(jpeg, media_type="image/jpeg", headers={"Cache-Control": "no-store"})
