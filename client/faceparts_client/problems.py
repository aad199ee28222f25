"""From what went wrong over HTTP to our own errors, and whether to try again."""

import json
import random
import re
import time
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from . import errors

BY_TYPE: dict[str, type[errors.ServiceError]] = {
    "bad-query": errors.BadQuery,
    "unknown-model": errors.UnknownModel,
    "bad-image": errors.BadImage,
    "unsupported-format": errors.UnsupportedFormat,
    "bad-video": errors.BadVideo,
    "unsupported-video": errors.UnsupportedVideo,
}
# A proxy in front of the service sends these too, without a problem document.
BY_STATUS: dict[int, type[errors.ServiceError]] = {
    401: errors.Unauthorized,
    413: errors.TooLarge,
    **dict.fromkeys((429, 502, 503, 504), errors.Busy),
}
# The service may still be at work on a call that timed out, so that one is not sent again.
PASSING = httpx.NetworkError, httpx.ConnectTimeout, httpx.RemoteProtocolError

FIRST_PAUSE, LONGEST_PAUSE, LONGEST_RETRY_AFTER = 0.25, 8, 60  # seconds


def refusal(response: httpx.Response, document: str | bytes) -> errors.ServiceError:
    """The error for a body, or a line of a stream, that is not the reply that was asked for."""
    problem = _problem(document)
    status = problem.get("status", response.status_code)
    name = re.split("[/#:]", str(problem.get("type")))[-1]
    kind = BY_TYPE.get(name) or BY_STATUS.get(status, errors.ServiceError)
    detail = problem.get("detail") or (
        f"{_origin(response.request)} answered {status} {response.reason_phrase}, but not as "
        "faceparts does. Check the URL, and any proxy in front of the service."
    )
    return kind(detail, status, problem, response.headers.get("X-Request-ID"), _wait(response))


def breakdown(error: httpx.RequestError) -> errors.Unreachable:
    origin = _origin(error.request)
    if isinstance(error, httpx.TimeoutException):
        return errors.Timeout(f"{origin} did not answer in time. Check it, or raise the timeout.")
    cause = (str(error) or type(error).__name__).rstrip(".")
    return errors.Unreachable(
        f"The connection to {origin} failed: {cause}. Check that the service runs there."
    )


def pause(error: errors.FacepartsError, attempt: int) -> float | None:
    """Seconds to wait after this attempt, counted from 0, or None if another is of no use."""
    asked = getattr(error, "retry_after", None) or 0.0
    passing = isinstance(error, errors.Busy) or isinstance(error.__cause__, PASSING)
    if not passing or asked > LONGEST_RETRY_AFTER:
        return None
    backoff: float = min(FIRST_PAUSE * 2 ** min(attempt, 16), LONGEST_PAUSE)
    # At random, so that clients turned away together do not come back together.
    return asked + backoff * _JITTER.uniform(0.5, 1)


_JITTER = random.SystemRandom()  # not the shared generator, which the caller may have seeded


def _problem(document: str | bytes) -> dict[str, Any]:
    with suppress(ValueError):
        match json.loads(document):
            case {"status": int(), "detail": str()} as problem:
                return dict(problem)
    return {}


def _wait(response: httpx.Response) -> float | None:
    """`Retry-After` is a number of seconds or a date (RFC 9110, section 10.2.3)."""
    value = response.headers.get("Retry-After", "")
    if value.isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(mktime_tz(date) - time.time(), 0) if date else None


def _origin(request: httpx.Request) -> str:
    return f"{request.url.scheme}://{request.url.netloc.decode()}"  # without any password
