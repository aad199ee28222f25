"""`/track`: a video file by POST, or live frames over a WebSocket."""

import asyncio
import math
import tempfile
import time
from collections.abc import AsyncIterator, Generator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import BinaryIO

from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import JSONResponse, Response
from pydantic_core import to_json
from starlette.types import Receive, Scope, Send

from faceparts import video
from faceparts.describe import Json
from faceparts.errors import BadImage, FacepartsError
from faceparts.query import TrackQuery
from faceparts.replies import Frame
from faceparts.web import openapi, queries, uploads
from faceparts.web.photos import PlainRoute
from faceparts.web.problems import Refusal, problem
from faceparts.web.service import Service

MEDIA_TYPE = "application/x-ndjson"
SLICE_SECONDS = 0.025  # of one video's work, before the next stream has its turn
POLICY_VIOLATION, TRY_AGAIN_LATER = 1008, 1013  # WebSocket close codes

DESCRIPTION = """\
Takes MP4, MOV, MKV, WebM, AVI or MPEG-TS, and streams one JSON line a frame. Each face is as
`/pose` gives it, with an `id` that holds for this request. A fault in mid-stream, such as a damaged
file, ends the stream with a problem document as its last line: only that line has a `status`.

A WebSocket at this path takes the same queries, and one image in each binary message. It answers
each with such a line as a text message, or with a problem document if the image cannot be used.
"""

Steps = Generator[Json | None]


class Lines(JSONResponse):
    """Reads the video and streams its lines. Until the first, a fault still sets the status."""

    media_type = MEDIA_TYPE

    def __init__(self, service: Service, request: Request, status_code: int = 200) -> None:
        self.status_code, self._service, self._request = status_code, service, request
        # The last keeps nginx from holding lines back.
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._started, self._stop_at = False, math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        query = queries.parse(TrackQuery, scope["query_string"])
        model = service.detector.store[query.model]
        with service.workload.stream():
            async with _spooled(service, self._request) as file:
                steps = video.steps(model, file, query, service.settings)
                try:
                    with suppress(TimeoutError):
                        await self._stream(steps, send)
                finally:
                    # On the thread that runs it, and so after a slice that is still under way.
                    await asyncio.shield(service.workload.step(steps.close))

    async def _stream(self, steps: Steps, send: Send) -> None:
        more = True
        while more and not await self._request.is_disconnected():
            lines, more, fault = await self._service.workload.step(_slice, steps)
            if more and self._must_stop():
                more, fault = False, Refusal(503, "The service is stopping. Send the video again.")
            if fault and not (lines or self._started):
                raise fault
            if fault:
                lines += to_json(problem(fault)) + b"\n"
            if lines and not self._started:
                self._started = True
                start = {"status": self.status_code, "headers": self.raw_headers}
                await send({"type": "http.response.start", **start})
            if self._started:
                # A client that stays but reads no more must not keep its place for ever.
                async with asyncio.timeout(self._service.settings.max_video_upload_seconds):
                    await send({"type": "http.response.body", "body": lines, "more_body": more})

    def _must_stop(self) -> bool:
        """Whether the service is about to hang up, so that it is time to say why."""
        if self._service.stopping:
            last_moment = time.monotonic() + self._service.settings.shutdown_seconds - 1
            self._stop_at = min(self._stop_at, last_moment)
        return time.monotonic() >= self._stop_at


def add_routes(app: FastAPI, service: Service) -> None:
    async def track(request: Request) -> Response:
        return Lines(service, request)

    app.router.add_api_route(
        "/track",
        track,
        methods=["POST"],
        summary="Follow faces through a video",
        description=DESCRIPTION,
        response_class=Lines,
        responses={200: {"model": Frame, "description": "One line like this for each frame."}},
        openapi_extra=openapi.upload(TrackQuery, "video"),
        route_class_override=PlainRoute,
    )
    app.router.add_websocket_route("/track", partial(_live, service))


@asynccontextmanager
async def _spooled(service: Service, request: Request) -> AsyncIterator[BinaryIO]:
    """The upload in a file with no name. It must be whole, since its index may come last."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile())
            async for chunk in uploads.chunks(request, service.settings, "video"):
                file.write(chunk)
            file.flush()
        except OSError as error:
            with suppress(OSError):  # closing tries to write what was refused
                stack.close()
            raise Refusal(
                503,
                f"The service cannot keep the video while it works: {error.strerror}. Send a "
                "smaller one, or give the service more room in TMPDIR.",
                {"Retry-After": "10"},
            ) from error
        yield file


def _slice(steps: Steps) -> tuple[bytes, bool, Exception | None]:
    """The lines of a moment's work, whether more will come, and the fault that ended them."""
    lines, end = b"", time.monotonic() + SLICE_SECONDS
    try:
        for line in steps:
            lines += to_json(line) + b"\n" if line else b""
            if time.monotonic() >= end:
                return lines, True, None
    except Exception as fault:
        return lines, False, fault
    return lines, False, None


async def _live(service: Service, socket: WebSocket) -> None:
    # A browser hides why a handshake was refused, so the reason goes in a message.
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            query = queries.parse(TrackQuery, socket.scope["query_string"])
            tracker = video.Tracker(service.detector.store[query.model], query, service.settings)
            with service.workload.stream():
                while True:
                    image = await _next_image(socket, service.settings.max_upload_seconds)
                    await socket.send_text(await service.workload.step(_answer, tracker, image))
        except FacepartsError as error:
            document = problem(error)
            await socket.send_text(to_json(document).decode())
            await socket.close(TRY_AGAIN_LATER if document["status"] == 503 else POLICY_VIOLATION)


async def _next_image(socket: WebSocket, seconds: float) -> bytes | None:
    """None for a text message."""
    try:
        async with asyncio.timeout(seconds):
            message = await socket.receive()
    except TimeoutError:
        raise Refusal(
            408,
            f"No image came for {seconds:g} seconds. Connect again, or raise max_upload_seconds.",
        ) from None
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("bytes")


def _answer(tracker: video.Tracker, image: bytes | None) -> str:
    try:
        if image is None:
            raise BadImage("This message is text. Send an image file as a binary message.")
        return to_json(tracker.answer(image)).decode()
    except Exception as error:
        return to_json(problem(error)).decode()
