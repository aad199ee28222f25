"""What a worker takes on, and where it runs it.

Work is sorted into lanes by its expected cost. A lane does one thing at a time, in order of
arrival. So a photo only waits behind photos of like cost, and only one huge photo is decoded.
"""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any, Protocol

from starlette.requests import ClientDisconnect

from faceparts.settings import Settings
from faceparts.web import metrics
from faceparts.web.problems import Refusal

Gone = Callable[[], Awaitable[bool]]

QUICK_SECONDS, QUICK_PIXELS, QUICK_BYTES = 0.015, 2_000_000, 256 << 10
HUGE_SECONDS, HUGE_MEMORY = 0.5, 128 << 20
HUGE_SHARE = 8  # this many times fewer huge photos may wait, since each takes so long
SMALL_FILE = 1 << 20
FIRST_GUESS = 2e-8  # seconds a pixel, until a like job has been timed


class Job[T](Protocol):
    @property
    def memory(self) -> int: ...

    @property
    def pixels(self) -> int: ...

    def run(self) -> T: ...


class Lane:
    """Runs calls in turn, on a thread of its own or else on the event loop."""

    def __init__(self, name: str, places: int, threaded: bool = True) -> None:
        self._places, self._taken = places, 0
        self._turn = asyncio.Lock()
        self._thread = ThreadPoolExecutor(1, name) if threaded else None
        self._gauge = metrics.QUEUED.labels(name)

    async def run[T](self, call: Callable[[], T], gone: Gone | None = None) -> T:
        if self._taken > self._places:
            raise _busy("photos", "max_queued_requests")
        loop = asyncio.get_running_loop()
        waited = await self._wait()
        try:
            if not self._thread:
                return call()
            if waited and gone and await gone():
                raise ClientDisconnect
            return await loop.run_in_executor(self._thread, call)
        finally:
            self._taken -= 1
            # Not at once: the loop must get round to its sockets between two calls that block it.
            loop.call_soon(self._turn.release)

    async def _wait(self) -> bool:
        """Whether another call was ahead."""
        self._taken += 1
        if self._taken == 1 and not self._turn.locked():
            await self._turn.acquire()
            return False
        try:
            with self._gauge.track_inprogress():
                return await self._turn.acquire()
        except asyncio.CancelledError:
            self._taken -= 1
            raise


class Workload:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held_bytes = self._streams = 0
        self._seconds: dict[Hashable, float] = {}  # a running mean for each sort of job
        places = settings.max_queued_requests
        # Handing a small photo to a thread would add a good part of what it costs.
        self._quick = Lane("quick", places, threaded=False)
        self._usual = Lane("usual", places)
        self._huge = Lane("huge", -(-places // HUGE_SHARE))
        self._headers = Lane("headers", places)
        self._video = ThreadPoolExecutor(1, "video")

    @asynccontextmanager
    async def holding(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """A whole file. Only bytes that have arrived count, so a stalled upload holds no place."""
        file, size, limit = io.BytesIO(), 0, self._settings.max_queued_bytes
        try:
            async for chunk in chunks:
                size += len(chunk)
                self._held_bytes += len(chunk)
                # A file always fits alone, and large ones leave an eighth to small ones.
                room = limit if size <= SMALL_FILE else limit - limit // 8
                if self._held_bytes > max(room, size):
                    raise _busy("uploads", "max_queued_bytes")
                file.write(chunk)
            yield file.getvalue()  # BytesIO hands its buffer over without a copy
        finally:
            self._held_bytes -= size
            file.close()

    async def run[T](
        self, prepare: Callable[[bytes], Job[T]], file: bytes, kind: Hashable, gone: Gone
    ) -> T:
        """Jobs of one `kind`, format and size are expected to take about the same time."""
        if len(file) <= QUICK_BYTES:
            job = prepare(file)
        else:  # even the header may be long
            job = await self._headers.run(partial(prepare, file))
        sort = kind, file[:2], job.pixels.bit_length()
        return await self._lane(job, sort).run(partial(self._timed, job, sort), gone)

    @contextmanager
    def stream(self) -> Iterator[None]:
        """A place for one video or WebSocket."""
        if self._streams >= self._settings.max_streams:
            raise _busy("videos", "max_streams")
        self._streams += 1
        try:
            with metrics.STREAMS.track_inprogress():
                yield
        finally:
            self._streams -= 1

    async def step[T](self, call: Callable[..., T], *arguments: Any) -> T:
        """A slice of a stream's work. Streams take turns on a thread that photos never wait for."""
        return await asyncio.get_running_loop().run_in_executor(self._video, call, *arguments)

    def _lane(self, job: Job[Any], sort: Hashable) -> Lane:
        seconds = self._seconds.get(sort, job.pixels * FIRST_GUESS)
        if seconds > HUGE_SECONDS or job.memory > HUGE_MEMORY:
            return self._huge
        quick = sort in self._seconds and seconds <= QUICK_SECONDS and job.pixels <= QUICK_PIXELS
        return self._quick if quick else self._usual

    def _timed[T](self, job: Job[T], sort: Hashable) -> T:
        start = time.thread_time()
        result = job.run()
        seconds = time.thread_time() - start
        self._seconds[sort] = 0.8 * self._seconds.get(sort, seconds) + 0.2 * seconds
        return result


def _busy(things: str, setting: str) -> Refusal:
    detail = f"The service has all the {things} that it can hold. Try again, or raise {setting}."
    return Refusal(503, detail, {"Retry-After": "1"})
