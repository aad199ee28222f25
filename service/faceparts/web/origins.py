"""Which web pages may use the service.

CORS alone only hides replies: any page may still post a form or open a WebSocket. But browsers
name the page's origin on both, so they are refused here.
"""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from faceparts.settings import Settings
from faceparts.web.keys import is_open
from faceparts.web.problems import Refusal

# An IP address, a name without a dot, or one that is not for sale.
PRIVATE_HOST = re.compile(r"(\[.+\]|[\d.]+|[^.]+|.+\.(localhost|local|internal|home\.arpa))(:\d+)?")


class Origins:
    """Middleware that lets in programs, the service's own pages and those of allowed origins."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self._allowed, self._keyed = (
            app,
            settings.allowed_origins,
            bool(settings.api_keys),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        origin = None if is_open(scope) else dict(scope["headers"]).get(b"origin")
        if origin is not None and not self._admits(origin.decode("latin-1"), Headers(scope=scope)):
            raise Refusal(
                403,
                f"Pages from {origin.decode('latin-1')!r} may not use this service. "
                "Add that origin to FACEPARTS_ALLOWED_ORIGINS.",
            )
        await self.app(scope, receive, send)

    def _admits(self, origin: str, headers: Headers) -> bool:
        return "*" in self._allowed or origin in self._allowed or self._is_own(origin, headers)

    def _is_own(self, origin: str, headers: Headers) -> bool:
        scheme, _, host = origin.partition("://")
        if site := headers.get("sec-fetch-site"):  # the browser's word, which a proxy leaves alone
            same = site == "same-origin"
        else:
            forwarded = headers.get("x-forwarded-host", "").partition(",")[0]
            same = bool(host) and host in (headers.get("host", "").lower(), forwarded.lower())
        # A stranger can point a name of their own at this machine (DNS rebinding), which makes
        # their page look like ours. But they get neither its certificate nor a key.
        return same and (self._keyed or scheme == "https" or bool(PRIVATE_HOST.fullmatch(host)))
