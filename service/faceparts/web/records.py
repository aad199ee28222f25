"""An id, a count and a log line for each request."""

import asyncio
import logging
import random
import re
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceparts.web import logs, metrics

PLAIN_ID = re.compile(rb"[\w.:=/+-]{1,128}")
REPLY_STARTS = {"http.response.start", "websocket.accept", "websocket.http.response.start"}
ROUTINE = {"/healthz", "/readyz", "/metrics"}
CLIENT_LEFT = 499  # nginx's name for it

logger = logging.getLogger(__name__)


class Records:
    """Middleware. `routes` are counted by name and all else as one, so strangers add no series."""

    def __init__(self, app: ASGIApp, routes: set[str]) -> None:
        self.app, self.routes = app, routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        start, status = time.perf_counter(), CLIENT_LEFT
        identifier = dict(scope["headers"]).get(b"x-request-id")
        if not identifier or not PLAIN_ID.fullmatch(identifier):
            identifier = b"%016x" % random.getrandbits(64)
        logs.request_id.set(identifier.decode())

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] in REPLY_STARTS:
                status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identifier)]
            elif message["type"] == "websocket.close" and status == CLIENT_LEFT:
                status = 403  # what the server makes of a close in place of a handshake
            await send(message)

        try:
            return await self.app(scope, receive, sending)
        finally:
            # Later, when the loop has put the reply on the wire.
            seconds = time.perf_counter() - start
            asyncio.get_running_loop().call_soon(self._record, scope, status, seconds)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        path = scope["path"]
        metrics.count(path if path in self.routes else "other", status, seconds)
        level = logging.DEBUG if path in ROUTINE and status == 200 else logging.INFO
        if logger.isEnabledFor(level):
            # Past the logging module, whose records would triple the cost of a line.
            logs.write(
                logging.getLevelName(level).lower(),
                "request",
                method=scope.get("method", "WEBSOCKET"),
                path=path[:200],
                status=status,
                ms=round(seconds * 1000, 1),
                client=(scope.get("client") or [None])[0],
            )
