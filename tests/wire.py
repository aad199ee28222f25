"""HTTP by hand, for requests that a well-behaved client would not send."""

import io
import json
import socket
import time
from contextlib import contextmanager
from http.client import HTTPResponse

import httpx
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from support import HOPPER

PHOTO = HOPPER.read_bytes()


def problem(reply, status):
    """The `detail` of a reply that must be a problem document with this status."""
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    assert reply.json().keys() == {"type", "title", "status", "detail"}
    assert reply.json()["status"] == status
    return reply.json()["detail"]


@contextmanager
def connected(server, start=b""):
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(start)
        yield connection


def head(length, *headers, target="/detect"):
    size = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return "\r\n".join(
        [f"POST {target} HTTP/1.1", "Host: localhost", size, *headers, "\r\n"]
    ).encode()


def read_reply(connection):
    with HTTPResponse(connection) as reply:
        reply.begin()
        return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


def metric(server, name, **labels):
    families = text_string_to_metric_families(httpx.get(f"{server.url}/metrics", timeout=60).text)
    samples = [sample for family in families for sample in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def log_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.1)
    return result


def blank_png(side):
    file = io.BytesIO()
    Image.new("1", (side, side)).save(file, "PNG")
    return file.getvalue()
