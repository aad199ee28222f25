"""The two clients. They differ only in how they wait."""

import asyncio
import itertools
import os
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from typing import Any, Self, Unpack

import httpx
from pydantic import BaseModel

from .errors import FacepartsError
from .options import BoxOptions, Options, TrackOptions
from .replies import ComponentsReply, DetectReply, Frame, ModelsReply, PoseReply
from .service import DEFAULT_URL, Service, checked, own_errors, parsed
from .uploads import FileLike, ImageLike, Upload

AHEAD = 2  # photos taken for each one in flight, so that a slow one does not hold up the rest


@dataclass(frozen=True)
class Result[AnyReply: BaseModel]:
    """One photo of many, as it was given, with either its reply or its error."""

    image: ImageLike = field(repr=False)
    reply: AnyReply | None = None
    error: FacepartsError | OSError | None = None


class Client:
    """Calls a faceparts service. Threads may share one.

    An image is a path, bytes, a file, a Pillow image or an RGB array. The options are the HTTP
    queries, by the same names. `timeout` is the seconds of silence to bear, and `retries` the
    further attempts when the service is busy or out of reach. Any other keyword goes to httpx.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = 60,
        retries: int = 4,
        **httpx_settings: Any,
    ) -> None:
        self._service = Service(url, api_key, timeout, retries)
        self._http = self._service.connection(httpx.Client, httpx_settings)

    def detect(self, image: ImageLike, **options: Unpack[Options]) -> DetectReply:
        """A box and a score for each face."""
        return self._ask("detect", DetectReply, image, options)

    def pose(self, image: ImageLike, **options: Unpack[BoxOptions]) -> PoseReply:
        """As `detect`, with each head's pose and view."""
        return self._ask("pose", PoseReply, image, options)

    def components(self, image: ImageLike, **options: Unpack[BoxOptions]) -> ComponentsReply:
        """As `pose`, with a score and a position for each of 14 components."""
        return self._ask("components", ComponentsReply, image, options)

    def track(self, video: FileLike, **options: Unpack[TrackOptions]) -> Generator[Frame]:
        """Each frame's faces as they arrive. Closing the generator stops the service's work."""
        with closing(Upload(video)) as upload:
            response = self._send("track", options, upload, stream=True)
        with closing(response), own_errors():
            for line in response.iter_lines():
                yield parsed(Frame, response, line)

    def models(self) -> ModelsReply:
        response = self._send("models", {})
        return parsed(ModelsReply, response, response.content)

    def many[AnyReply: BaseModel](
        self,
        call: Callable[..., AnyReply],
        images: Iterable[ImageLike],
        *,
        concurrency: int = 4,
        **options: Unpack[BoxOptions],
    ) -> Generator[Result[AnyReply]]:
        """`call`, such as `client.detect`, on each image: one result each, in the order given."""

        def result(image: ImageLike) -> Result[AnyReply]:
            try:
                return Result(image, reply=call(image, **options))
            except (FacepartsError, OSError) as error:
                return Result(image, error=error)

        _check_many(images, concurrency)
        pending: deque[Future[Result[AnyReply]]] = deque()
        threads = ThreadPoolExecutor(concurrency)
        try:
            for image in images:
                pending.append(threads.submit(result, image))
                if len(pending) == AHEAD * concurrency:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask[AnyReply: BaseModel](
        self, route: str, kind: type[AnyReply], image: ImageLike, options: Mapping[str, Any]
    ) -> AnyReply:
        with closing(Upload(image)) as upload:
            response = self._send(route, options, upload)
        return parsed(kind, response, response.content)

    def _send(
        self,
        route: str,
        options: Mapping[str, Any],
        upload: Upload | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        attempts = itertools.count()
        while True:
            request = self._service.request(self._http, route, options, upload)
            try:
                with own_errors():
                    response = self._http.send(request, stream=stream)
                    if not response.is_success:
                        response.read()
                return checked(response)
            except FacepartsError as error:
                time.sleep(self._service.pause(error, next(attempts)))


class AsyncClient:
    """`Client`, for asyncio. Files are read, and images encoded, off the event loop."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = 60,
        retries: int = 4,
        **httpx_settings: Any,
    ) -> None:
        self._service = Service(url, api_key, timeout, retries)
        self._http = self._service.connection(httpx.AsyncClient, httpx_settings)

    async def detect(self, image: ImageLike, **options: Unpack[Options]) -> DetectReply:
        """A box and a score for each face."""
        return await self._ask("detect", DetectReply, image, options)

    async def pose(self, image: ImageLike, **options: Unpack[BoxOptions]) -> PoseReply:
        """As `detect`, with each head's pose and view."""
        return await self._ask("pose", PoseReply, image, options)

    async def components(self, image: ImageLike, **options: Unpack[BoxOptions]) -> ComponentsReply:
        """As `pose`, with a score and a position for each of 14 components."""
        return await self._ask("components", ComponentsReply, image, options)

    async def track(
        self, video: FileLike, **options: Unpack[TrackOptions]
    ) -> AsyncGenerator[Frame]:
        """Each frame's faces as they arrive. Closing the generator stops the service's work."""
        with closing(await Upload.off_the_loop(video)) as upload:
            response = await self._send("track", options, upload, stream=True)
        async with aclosing(response):
            with own_errors():
                async for line in response.aiter_lines():
                    yield parsed(Frame, response, line)

    async def models(self) -> ModelsReply:
        response = await self._send("models", {})
        return parsed(ModelsReply, response, response.content)

    async def many[AnyReply: BaseModel](
        self,
        call: Callable[..., Awaitable[AnyReply]],
        images: Iterable[ImageLike],
        *,
        concurrency: int = 4,
        **options: Unpack[BoxOptions],
    ) -> AsyncGenerator[Result[AnyReply]]:
        """`call`, such as `client.detect`, on each image: one result each, in the order given."""

        async def result(image: ImageLike) -> Result[AnyReply]:
            try:
                async with slots:
                    return Result(image, reply=await call(image, **options))
            except (FacepartsError, OSError) as error:
                return Result(image, error=error)

        _check_many(images, concurrency)
        pending: deque[asyncio.Task[Result[AnyReply]]] = deque()
        slots = asyncio.Semaphore(concurrency)
        try:
            for image in images:
                pending.append(asyncio.create_task(result(image)))
                if len(pending) == AHEAD * concurrency:
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _ask[AnyReply: BaseModel](
        self, route: str, kind: type[AnyReply], image: ImageLike, options: Mapping[str, Any]
    ) -> AnyReply:
        with closing(await Upload.off_the_loop(image)) as upload:
            response = await self._send(route, options, upload)
        return parsed(kind, response, response.content)

    async def _send(
        self,
        route: str,
        options: Mapping[str, Any],
        upload: Upload | None = None,
        stream: bool = False,
    ) -> httpx.Response:
        attempts = itertools.count()
        while True:
            request = self._service.request(self._http, route, options, upload)
            try:
                with own_errors():
                    response = await self._http.send(request, stream=stream)
                    if not response.is_success:
                        await response.aread()
                return checked(response)
            except FacepartsError as error:
                await asyncio.sleep(self._service.pause(error, next(attempts)))


def _check_many(images: Iterable[ImageLike], concurrency: int) -> None:
    if isinstance(images, str | bytes | os.PathLike):
        raise TypeError("`images` is one path or photo. Give several, as in a list or a glob.")
    if concurrency < 1:
        raise ValueError("`concurrency` must be at least 1.")
