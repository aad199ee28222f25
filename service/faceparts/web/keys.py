"""API keys."""

import hashlib
import hmac
from collections.abc import Iterable
from urllib.parse import unquote_to_bytes

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from faceparts.web.problems import Refusal

OPEN_PATHS = {"/healthz", "/readyz", "/", "/docs", "/openapi.json"}


def is_open(scope: Scope) -> bool:
    """Whether this asks for a health check or a static page, which anyone may have."""
    path = scope.get("path")
    return path is None or path in OPEN_PATHS or path.startswith("/static/")


class Keys:
    """Middleware that asks for one of `keys`, if there are any, before a body is read."""

    def __init__(self, app: ASGIApp, keys: Iterable[str]) -> None:
        self.app = app
        # Digests are all of one length, so comparing them does not give away a key's.
        self._digests = [hashlib.sha256(key.encode()).digest() for key in keys]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._digests and not is_open(scope):
            self._check(_shown(scope))
        if offered := scope.get("subprotocols"):
            send = _agreeing(send, offered[0])
        await self.app(scope, receive, send)

    def _check(self, shown: list[bytes]) -> None:
        digests = [hashlib.sha256(key).digest() for key in shown]
        if not sum(hmac.compare_digest(a, b) for a in digests for b in self._digests):
            cause = "The API key is not known." if shown else "This service needs an API key."
            raise Refusal(
                401,
                f"{cause} Send the header Authorization: Bearer KEY.",
                {"WWW-Authenticate": "Bearer"},
            )


def _shown(scope: Scope) -> list[bytes]:
    """A browser cannot set a WebSocket's headers, so there a subprotocol may be the key."""
    scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
    offered = scope.get("subprotocols", [])[:2]
    shown = [word.encode() for word in offered] + [unquote_to_bytes(word) for word in offered]
    return [*shown, key.strip()] if scheme.lower() == b"bearer" else shown


def _agreeing(send: Send, subprotocol: str) -> Send:
    """A browser hangs up unless the handshake names one of the subprotocols that it offered."""

    async def sending(message: Message) -> None:
        if message["type"] == "websocket.accept":
            message["subprotocol"] = subprotocol
        await send(message)

    return sending
