"""Every error that the client raises on purpose, named as the in-process API names them."""

from collections.abc import Mapping
from typing import Any


class FacepartsError(Exception):
    pass


class Unreachable(FacepartsError):
    """The connection could not be made, or broke."""


class Timeout(Unreachable):
    """The service stayed silent for longer than `timeout`."""


class ServiceError(FacepartsError):
    """The service refused or failed. `detail` names the cause and the remedy.

    `problem` is the whole RFC 9457 document, and `request_id` finds the call in the service's log.
    """

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        problem: Mapping[str, Any] | None = None,
        request_id: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail, self.status, self.problem = detail, status, problem or {}
        self.request_id, self.retry_after = request_id, retry_after


class Unauthorized(ServiceError):
    """The service wants a key, or another one."""


class Busy(ServiceError):
    """The service is full or restarting, and still was after the last retry."""


class BadQuery(ServiceError, ValueError):
    """An option is unknown, or its value cannot be used."""


class UnknownModel(BadQuery):
    pass


class BadImage(ServiceError, ValueError):
    """The image is damaged, cut short or empty."""


class UnsupportedFormat(BadImage):
    pass


class BadVideo(ServiceError, ValueError):
    """The video is damaged, cut short or empty."""


class UnsupportedVideo(BadVideo):
    pass


class TooLarge(ServiceError, ValueError):
    """The input is past one of the service's limits."""
