"""Photos, data and a real server, for all the tests."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parent.parent
ASTRONAUT, HOPPER, COFFEE = (
    ROOT / f"tests/photos/{n}.jpg" for n in ("astronaut", "hopper", "coffee")
)
DATA = Path(os.environ.get("FACEPARTS_TEST_DATA", ROOT.parent / "shared/data"))
FACEPARTS = [sys.executable, "-m", "faceparts"]

needs_data = pytest.mark.skipif(
    not DATA.is_dir(),
    reason="needs the labelled data sets: name their folder in FACEPARTS_TEST_DATA",
)


@dataclass
class Server:
    url: str
    process: subprocess.Popen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(*flags, env=None, launcher=(), **popen):
    """`faceparts serve` with one worker, unless `flags` say otherwise."""
    port = free_port()
    command = [*FACEPARTS, "serve", "--port", str(port), "--workers", "1", *map(str, flags)]
    with subprocess.Popen(
        [*launcher, *command], env={**os.environ, **(env or {})}, **popen
    ) as process:
        try:
            server = Server(f"http://127.0.0.1:{port}", process)
            _wait_for(server)
            yield server
        finally:
            process.terminate()


def _wait_for(server):
    deadline = time.monotonic() + 90
    while server.process.poll() is None and time.monotonic() < deadline:
        try:
            httpx.get(f"{server.url}/healthz", timeout=60)
            return
        except httpx.TransportError:
            time.sleep(0.1)
    raise RuntimeError("the server did not start")


def overlap(a, b):
    """Intersection over union of two boxes, each `x, y, width, height` or a reply's."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = (
        box if isinstance(box, tuple | list) else dict(box).values() for box in (a, b)
    )
    across, down = min(ax + aw, bx + bw) - max(ax, bx), min(ay + ah, by + bh) - max(ay, by)
    shared = max(across, 0) * max(down, 0)
    return shared / (aw * ah + bw * bh - shared)
