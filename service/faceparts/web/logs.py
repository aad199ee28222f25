"""The log: one JSON object a line, on standard error."""

import json
import logging
import os
import sys
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def configure(level: str) -> None:
    # Libraries may only warn: uvicorn's own lines would show query strings, and so stray keys.
    least = max(logging.WARNING, logging.getLevelNamesMapping()[level.upper()])
    logging.basicConfig(handlers=[_Handler()], level=least, force=True)
    logging.getLogger("faceparts").setLevel(level.upper())
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # it quotes the body
    logging.captureWarnings(True)


def write(level: str, message: str, **fields: Any) -> None:
    """In one write, so that workers' lines do not mix, and as ASCII, so that text stays text."""
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"time": time, "level": level, "message": message, "pid": os.getpid()}
    if identifier := request_id.get():
        line["request_id"] = identifier
    with suppress(OSError):  # a full disk or a reader that left must not fail requests
        sys.stderr.write(json.dumps(line | fields) + "\n")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        fields = {"logger": record.name}
        if record.exc_info:
            fields["traceback"] = logging.Formatter().formatException(record.exc_info)
        write(record.levelname.lower(), record.getMessage(), **fields)
