"""Limits on a request's head, which uvicorn would wait for and keep without end."""

import asyncio
import re
from http import HTTPStatus

from pydantic_core import to_json
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from faceparts.web.problems import MEDIA_TYPE, Refusal, problem

HEAD_BYTES = 1 << 20
URL_BYTES = 65535  # the most that httptools parses
# Java's client offers HTTP/2 by default, and the parser drops the body of a request that does.
OFFER_OF_HTTP2 = re.compile(rb"\A(POST .*\n(?:[^\r].*\n)*?)(?i:upgrade: *h2c)\r\n")


class Connection(HttpToolsProtocol):
    _unparsed = 0  # bytes since the parser last handed anything on
    _deadline: asyncio.TimerHandle
    url = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        data = bytes(data)
        if self.cycle is None or self.cycle.response_complete:
            data = OFFER_OF_HTTP2.sub(rb"\1", data)
        self._unparsed += len(data)
        super().data_received(data)
        if self._unparsed > HEAD_BYTES:
            self._refuse(431, f"The request's head is over {HEAD_BYTES:,} bytes. Send less of it.")

    def on_headers_complete(self) -> None:
        self._deadline.cancel()
        self._unparsed = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_response_complete(self) -> None:
        if not self.pipeline and not self.transport.is_closing():
            self._await_head()
        super().on_response_complete()

    def send_400_response(self, msg: str) -> None:
        if len(self.url) > URL_BYTES:
            self._refuse(414, f"The URL is over {URL_BYTES:,} bytes. Send fewer boxes or decimals.")
        else:
            self._refuse(400, "This is no valid HTTP/1.1 request. Check the client and the scheme.")

    def _await_head(self) -> None:
        self._deadline = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _refuse(self, status: int, detail: str) -> None:
        if self.transport.is_closing():
            return
        body = to_json(problem(Refusal(status, detail)))
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {MEDIA_TYPE}\r\n"
            f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
