"""All that the two clients share: what to send, how to read the answer and when to try again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx
from pydantic import BaseModel, ValidationError

from . import problems
from .errors import FacepartsError
from .options import query_string
from .uploads import Upload

DEFAULT_URL = "http://localhost:8000"
CONNECT_TIMEOUT = 10  # seconds

type Http = httpx.Client | httpx.AsyncClient


class Service:
    """Does no input or output of its own."""

    def __init__(self, url: str, api_key: str | None, timeout: float | None, retries: int) -> None:
        self._url, self._headers, self._retries = _usable(url), _authorization(api_key), retries
        connect = CONNECT_TIMEOUT if timeout is None else min(timeout, CONNECT_TIMEOUT)
        self._timeout = httpx.Timeout(timeout, connect=connect, pool=None)

    def connection[Kind: Http](self, kind: type[Kind], settings: Mapping[str, Any]) -> Kind:
        http = kind(timeout=self._timeout, **settings)
        http.headers.update(self._headers)
        return http

    def request(
        self, http: Http, route: str, options: Mapping[str, Any], upload: Upload | None
    ) -> httpx.Request:
        url = f"{self._url}/{route}?{query_string(options)}".removesuffix("?")
        if upload is None:
            return http.build_request("GET", url)
        # With the length up front, a file that is too large is refused before it is read.
        headers = {"Content-Type": "application/octet-stream", "Content-Length": str(upload.size)}
        chunks = upload.async_chunks if isinstance(http, httpx.AsyncClient) else upload.chunks
        body = chunks() if upload.whole is None else upload.whole
        return http.build_request("POST", url, headers=headers, content=body)

    def pause(self, error: FacepartsError, attempt: int) -> float:
        """Seconds until the next attempt. Raises `error` if there is to be none."""
        if attempt >= self._retries or (seconds := problems.pause(error, attempt)) is None:
            raise error
        return seconds


def checked(response: httpx.Response) -> httpx.Response:
    if not response.is_success:
        raise problems.refusal(response, response.content)
    return response


def parsed[AnyReply: BaseModel](
    kind: type[AnyReply], response: httpx.Response, document: str | bytes
) -> AnyReply:
    try:
        return kind.model_validate_json(document)
    except ValidationError:
        raise problems.refusal(response, document) from None


@contextmanager
def own_errors() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise problems.breakdown(error) from error


def _usable(url: str) -> str:
    try:
        parts = httpx.URL(url)
        if parts.scheme in ("http", "https") and parts.host and not (parts.query or parts.fragment):
            return str(parts).rstrip("/")
    except httpx.InvalidURL:
        pass
    raise ValueError(f"The service's URL cannot be used. Give one like {DEFAULT_URL}.")


def _authorization(api_key: str | None) -> dict[str, str]:
    key = (api_key or "").strip()  # one read from a file ends in a newline
    if not (key.isascii() and key.isprintable()):  # the error of httpx would show the key
        raise ValueError("The API key holds a character that no key has. Copy it again.")
    return {"Authorization": f"Bearer {key}"} if key else {}
