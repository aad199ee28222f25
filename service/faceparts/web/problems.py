"""Errors as RFC 9457 problem documents."""

import asyncio
import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

from pydantic import BaseModel, Field
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceparts import errors
from faceparts.describe import Json

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], int] = {
    errors.BadQuery: 400,
    errors.UnknownModel: 404,
    errors.TooLarge: 413,
    errors.UnsupportedFormat: 415,
    errors.UnsupportedVideo: 415,
    errors.BadImage: 422,
    errors.BadVideo: 422,
}
LINGER_SECONDS, LINGER_PAUSE_SECONDS = 5, 0.5

logger = logging.getLogger(__name__)


class Problem(BaseModel):
    """What went wrong, as RFC 9457 has it."""

    type: str = Field(
        description="`urn:faceparts:problem#` and a name such as `bad-image`, "
        "or `about:blank` where the status says it all."
    )
    title: str
    status: int
    detail: str = Field(description="The cause and the remedy.")


class Refusal(errors.FacepartsError):
    """An error that only HTTP knows."""

    def __init__(self, status: int, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.headers = status, headers or {}


def problem(error: Exception) -> Json:
    """The document for `error`. One that is our own fault is logged, and not shown."""
    kind, detail = "about:blank", str(error)
    if isinstance(error, Refusal):
        status = error.status
    elif known := next((base for base in type(error).__mro__ if base in STATUSES), None):
        status = STATUSES[known]
        kind = "urn:faceparts:problem#" + re.sub(r"\B(?=[A-Z])", "-", known.__name__).lower()
    else:
        logger.error("A request failed.", exc_info=error)
        status, detail = 500, "The service failed. Look up this reply's X-Request-Id in its log."
    title = HTTPStatus(status).phrase
    return Problem(type=kind, title=title, status=status, detail=detail).model_dump()


async def refuse_unrouted(connection: HTTPConnection, error: Exception) -> Response:
    """The router's own errors, with a remedy."""
    assert isinstance(error, HTTPException)
    headers, detail = error.headers or {}, error.detail
    if error.status_code == 404:
        detail = f"There is nothing at {connection.scope['path']!r}. /docs lists the routes."
    elif allowed := headers.get("Allow"):
        detail = f"{connection.scope['method']} does not work here. Use {allowed}."
    raise Refusal(error.status_code, detail, headers)


class Problems:
    """Middleware that answers with a problem document whatever is raised before a reply starts."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = received = False

        async def receiving() -> Message:
            nonlocal received
            message = await receive()
            received = not message.get("more_body")
            return message

        async def sending(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            await self.app(scope, receiving, sending)
        except ClientDisconnect:
            pass
        except Exception as error:
            if started:
                raise
            response = _response(error)
            if scope["type"] == "http" and not received and _has_body(scope):
                await _answer_early(response, receive, send)
            else:
                await response(scope, receive, send)


def _response(error: Exception) -> Response:
    document = problem(error)
    headers = error.headers if isinstance(error, Refusal) else None
    return Response(to_json(document), document["status"], headers, MEDIA_TYPE)


def _has_body(scope: Scope) -> bool:
    headers = dict(scope["headers"])
    return b"transfer-encoding" in headers or headers.get(b"content-length", b"0") != b"0"


async def _answer_early(response: Response, receive: Receive, send: Send) -> None:
    """Send the whole reply, discard what still comes for a while, and hang up.

    Most clients read nothing until they have sent everything. Hanging up at once would show them
    a broken connection in place of the reason (RFC 9112, section 9.6).
    """
    headers = [*response.raw_headers, (b"connection", b"close")]
    await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
    await send({"type": "http.response.body", "body": response.body, "more_body": True})
    with suppress(TimeoutError):
        async with asyncio.timeout(LINGER_SECONDS):
            while (await asyncio.wait_for(receive(), LINGER_PAUSE_SECONDS)).get("more_body"):
                pass
    await send({"type": "http.response.body"})
