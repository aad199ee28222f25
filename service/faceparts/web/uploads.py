"""The file in a request: a multipart form's only file, or else the body itself."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Literal

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect, Request

from faceparts.errors import TooLarge
from faceparts.query import BoxQuery, TrackQuery
from faceparts.settings import Settings
from faceparts.web.problems import Refusal

Kind = Literal["image", "video"]

FORM_BYTES = 64 << 10  # what a form may hold besides its file
OPTIONS = {*BoxQuery.model_fields, *TrackQuery.model_fields}


async def chunks(request: Request, settings: Settings, kind: Kind) -> AsyncIterator[bytes]:
    """The file's bytes as they arrive, within the limits on its size and on the time it takes."""
    size_limit = "max_bytes" if kind == "image" else "max_video_bytes"
    room = limit = getattr(settings, size_limit)
    headers = dict(request.scope["headers"])
    content_type = headers.get(b"content-type", b"")
    multipart = content_type.lower().startswith(b"multipart/")
    boundary = multipart and parse_options_header(content_type)[1].get(b"boundary")
    form = Form(boundary, kind) if boundary else None

    def too_large() -> TooLarge:
        return TooLarge(
            f"The {kind} is larger than the limit of {limit:,} bytes. "
            f"Send a smaller file, or raise {size_limit}."
        )

    if int(headers.get(b"content-length", 0)) > room + (FORM_BYTES if form else 0):
        raise too_large()
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise Refusal(415, f"The body has a Content-Encoding. Send the {kind} file as it is.")
    if b"upgrade" in headers.get(b"connection", b"").lower() and b"upgrade" in headers:
        # The server's parser has dropped the body.
        raise Refusal(400, "This request asks for an upgrade. Set the client to use HTTP/1.1.")
    async for chunk in _in_time(request, settings, kind):
        if multipart and not form and room == limit and chunk.startswith(b"--"):
            raise Refusal(400, "The form's Content-Type has no boundary. Let the client set it.")
        piece = form.feed(chunk) if form else chunk
        if (room := room - len(piece)) < 0:
            raise too_large()
        yield piece
    if form:
        form.finish()


async def _in_time(request: Request, settings: Settings, kind: Kind) -> AsyncIterator[bytes]:
    """Only time spent waiting for the client counts."""
    time_limit = "max_upload_seconds" if kind == "image" else "max_video_upload_seconds"
    left, more = getattr(settings, time_limit), True
    while more:
        start = time.monotonic()
        try:
            async with asyncio.timeout(min(left, settings.max_upload_seconds)):
                message = await request.receive()
        except TimeoutError:
            passed = time_limit if left <= settings.max_upload_seconds else "max_upload_seconds"
            raise Refusal(
                408,
                f"The {kind} did not arrive within the limit of {getattr(settings, passed):g} "
                f"seconds. Send it faster, or raise {passed}.",
            ) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        left, more = left - (time.monotonic() - start), message.get("more_body", False)
        yield message.get("body", b"")


class Form:
    """Picks the file out of a form as it streams by. Starlette's forms would put it on disk."""

    def __init__(self, boundary: bytes, kind: Kind) -> None:
        self._kind, self._advice = kind, f"Send one file, as curl -F {kind}=@FILE does."
        self._pieces: list[bytes] = []
        self._headers = bytearray()  # of the present part
        self._has_file = self._in_file = self._ended = False
        self._room = FORM_BYTES
        try:
            self._parser = MultipartParser(
                boundary,
                {
                    "on_part_begin": self._headers.clear,
                    "on_header_field": lambda data, a, b: self._headers.extend(data[a:b].lower()),
                    "on_header_value": lambda data, a, b: self._headers.extend(data[a:b]),
                    "on_header_end": lambda: self._headers.extend(b"\n"),
                    "on_headers_finished": self._begin_part,
                    "on_part_data": self._take,
                    "on_end": self._end,
                },
            )
        except FormParserError as error:
            raise self._malformed() from error

    def feed(self, chunk: bytes) -> bytes:
        """The bytes of the file in `chunk`."""
        try:
            self._parser.write(chunk)
        except FormParserError as error:
            raise self._malformed() from error
        piece, self._pieces = b"".join(self._pieces), []
        self._room -= len(chunk) - len(piece)
        if self._room < 0:
            raise TooLarge(
                f"The form holds over {FORM_BYTES:,} bytes that are no file. {self._advice}"
            )
        return piece

    def finish(self) -> None:
        if not self._ended:
            raise self._malformed()
        if not self._has_file:
            raise Refusal(400, f"The form holds no file. {self._advice}")

    def _begin_part(self) -> None:
        disposition = bytes(self._headers).partition(b"content-disposition")[2].partition(b"\n")[0]
        options = parse_options_header(disposition)[1]
        name = options.get(b"name", b"").decode(errors="replace")
        # Some clients give a file no filename, and so does a browser an input that was left empty.
        self._in_file = bool(options.get(b"filename")) or name == self._kind
        if self._in_file and self._has_file:
            raise Refusal(400, f"The form holds more than one file. {self._advice}")
        if name in OPTIONS and not self._in_file:
            raise Refusal(400, f"{name} has no effect in a form. Put it in the URL: ?{name}=VALUE.")
        self._has_file |= self._in_file

    def _take(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._pieces.append(data[start:end])

    def _end(self) -> None:
        self._ended = True

    def _malformed(self) -> Refusal:
        return Refusal(400, f"The multipart form is malformed or cut short. {self._advice}")
