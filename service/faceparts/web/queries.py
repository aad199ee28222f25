"""Query strings to queries."""

from functools import lru_cache
from typing import Any, cast
from urllib.parse import parse_qsl

from faceparts.errors import BadQuery
from faceparts.query import Query

LONGEST_REMEMBERED = 200  # bytes; longer ones are lists of boxes, which do not come again


def parse[AnyQuery: Query](kind: type[AnyQuery], query_string: bytes) -> AnyQuery:
    read = _remembered if len(query_string) <= LONGEST_REMEMBERED else _read
    return cast(AnyQuery, read(kind, query_string))


def _read(kind: type[Query], query_string: bytes) -> Query:
    options: dict[str, Any] = {}
    for name, value in parse_qsl(query_string.decode(errors="replace"), keep_blank_values=True):
        if name == "box":
            options.setdefault(name, []).append(value)
        elif name in options and name in kind.model_fields:
            raise BadQuery(f"{name} is given more than once. Give it one value.")
        else:
            options[name] = value
    return kind.parse(options)


_remembered = lru_cache(maxsize=256)(_read)
