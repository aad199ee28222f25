"""Whatever a caller has, as a body that can be sent more than once."""

import asyncio
import io
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, BinaryIO, Protocol, Self, cast

from .errors import BadImage

CHUNK = 1 << 20
HELD = 16 << 20  # bytes: a larger file is streamed
SPOOLED = 128 << 20  # bytes: a longer pipe is kept in an unnamed temporary file


class Pixels(Protocol):
    """A Pillow image or an RGB array."""

    @property
    def __array_interface__(self) -> Any: ...


FileLike = bytes | bytearray | memoryview | str | os.PathLike[str] | BinaryIO
ImageLike = FileLike | Pixels


class Upload:
    """`whole` is the body if it is in memory. If not, each pass over `chunks` reads it anew."""

    whole: bytes | None = None

    def __init__(self, source: ImageLike) -> None:
        with ExitStack() as opened:
            if isinstance(source, str | os.PathLike):
                source = opened.enter_context(Path(source).open("rb"))
            if isinstance(source, bytes | bytearray | memoryview):
                self.whole = bytes(source)
            elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
                self._take(cast(BinaryIO, source), opened)
            elif "__array_interface__" in dir(source):  # `hasattr` would copy an image's pixels
                from .pixels import encoded

                self.whole = encoded(source)
            else:
                raise BadImage(
                    f"A {type(source).__name__} cannot be sent. "
                    "Give a path, bytes, a file opened with 'rb', a Pillow image or an array."
                )
            if self.whole is None:
                self._opened = opened.pop_all()
            else:
                self.size = len(self.whole)

    @classmethod
    async def off_the_loop(cls, source: ImageLike) -> Self:
        return cls(source) if isinstance(source, bytes) else await asyncio.to_thread(cls, source)

    def close(self) -> None:
        """Closes only what was opened here, and never the caller's file."""
        if self.whole is None:
            self._opened.close()

    def chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        left = self.size  # even if the file grows meanwhile
        while left:
            if not (chunk := self._file.read(min(left, CHUNK))):
                raise OSError("The file shrank while it was being sent. Send it once it is whole.")
            left -= len(chunk)
            yield chunk

    async def async_chunks(self) -> AsyncIterator[bytes]:
        chunks = self.chunks()
        while chunk := await asyncio.to_thread(next, chunks, b""):
            yield chunk

    def _take(self, file: IO[bytes], opened: ExitStack) -> None:
        if not (hasattr(file, "seekable") and file.seekable()):
            spool = opened.enter_context(tempfile.SpooledTemporaryFile(SPOOLED))  # noqa: SIM115
            shutil.copyfileobj(file, spool)
            file = spool
        file.seek(0, os.SEEK_END)
        self._file, self.size = file, file.tell()
        if self.size <= HELD:
            file.seek(0)  # a file that was just written stands at its end
            self.whole = file.read()
