"""The service as an operator sees it: its start, its throughput under load, and its memory.

Needs Linux, two cores and, for `crowd` and `cores`, wrk. Run it on a quiet machine.
"""

import argparse
import io
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from PIL import Image

PHOTOS = Path(__file__).parent.parent / "tests/photos"
CORES = sorted(os.sched_getaffinity(0))
WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open(os.getenv("PHOTO"), "rb"):read("*a")
statuses = {}
local threads = {}
function setup(thread) table.insert(threads, thread) end
function response(status) statuses[status] = (statuses[status] or 0) + 1 end
function done(summary)
  for status, count in pairs(threads[1]:get("statuses")) do print("count", status, count) end
  for _, fault in ipairs({"connect", "read", "write", "timeout"}) do
    print("count", fault, summary.errors[fault])
  end
  print("seconds", summary.duration / 1e6)
end
"""


@dataclass
class Server:
    port: int
    pid: int
    started: float

    def connect(self):
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=120))

    def workers(self):
        return Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()


@contextmanager
def serving(cores):
    """Default settings on so many cores, from the first reply to a photo."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    pinned = ["taskset", "-c", ",".join(map(str, CORES[:cores]))]
    command = [*pinned, sys.executable, "-m", "faceparts", "serve", "--port", str(port)]
    photo, start = usual_photo(), time.perf_counter()
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stderr=log) as process:
        try:
            server = Server(port, process.pid, 0)
            while not server.started:
                try:
                    with server.connect() as connection:
                        post(connection, photo)
                    server.started = time.perf_counter() - start
                except ConnectionRefusedError:
                    if process.poll() is not None:
                        sys.exit("The service did not start.")
                    time.sleep(0.01)
            yield server
        finally:
            process.terminate()


def post(connection, photo, route="/detect"):
    connection.request("POST", route, photo)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        sys.exit(f"{route} answered {reply.status}: {body!r}")


def photo_file(name, size, format="JPEG"):
    file = io.BytesIO()
    image = Image.open(PHOTOS / f"{name}.jpg").resize(size, Image.Resampling.BILINEAR)
    image.save(file, format, quality=85, compress_level=1, method=0)
    return file.getvalue()


def usual_photo():
    return photo_file("astronaut", (450, 350))


def megabytes(pid, measure="Rss"):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(rf"^{measure}:\s+(\d+)", rollup, re.MULTILINE)[1]) * 1024 / 1e6


def wrk(server, clients, seconds):
    """Answered photos a second, and the count of each status and fault."""
    with tempfile.TemporaryDirectory() as folder:
        script, photo = Path(folder, "post.lua"), Path(folder, "photo.jpg")
        script.write_text(WRK_SCRIPT)
        photo.write_bytes(usual_photo())
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}", "--timeout=30", f"-s{script}"]
        url, env = f"http://127.0.0.1:{server.port}/detect", {**os.environ, "PHOTO": str(photo)}
        report = subprocess.check_output([*command, url], env=env, text=True)
    counts = +Counter({name: int(n) for name, n in re.findall(r"count\t(\w+)\t(\d+)", report)})
    return counts["200"] / float(re.search(r"seconds\t(.+)", report)[1]), dict(counts)


def start(brief):
    """Start to first reply, and what a worker holds after a few usual photos."""
    for cores in (1, 2):
        times = []
        for _ in range(1 if brief else 3):
            with serving(cores) as server, server.connect() as connection:
                times.append(server.started)
                for _ in range(20):
                    post(connection, usual_photo(), "/components")
                worker = max(map(megabytes, server.workers()))
                whole = sum(megabytes(pid, "Pss") for pid in [server.pid, *server.workers()])
        print(
            f"{cores} worker(s): first reply after {statistics.median(times):.2f} s, "
            f"largest worker {worker:.0f} MB, all processes {whole:.0f} MB (shared pages once)"
        )


def crowd(brief):
    """64 clients against two workers, beside the best that fewer clients get."""
    with serving(2) as server, ThreadPoolExecutor() as pool:
        peak = max(wrk(server, clients, 1 if brief else 5)[0] for clients in (4, 8, 16))
        load, waits = pool.submit(wrk, server, 64, 2 if brief else 60), []
        while not load.done():
            start = time.perf_counter()
            with server.connect() as connection:  # a new one, as a probe makes
                connection.request("GET", "/healthz")
                assert connection.getresponse().status == 200
            waits.append(1000 * (time.perf_counter() - start))
            time.sleep(0.1)
        rate, counts = load.result()
    print(f"64 clients: {rate:.0f} photos/s, {rate / peak:.0%} of the peak of {peak:.0f}; {counts}")
    print(
        f"/healthz meanwhile: median {statistics.median(waits):.0f} ms, worst {max(waits):.0f} ms"
    )


def cores(brief):
    """Two cores against one. On a machine of two, wrk takes its share of them."""
    rates = []
    for count in (1, 2):
        with serving(count) as server:
            rates.append(wrk(server, 32, 1 if brief else 15)[0])
    one, two = rates
    print(f"one core {one:.0f} photos/s, two cores {two:.0f}: {two / one:.2f}×")


def memory(brief):
    """The workers' memory after 1,000 photos of mixed sizes, and after 20,000."""
    chance, photos = random.Random(0), []
    for count, least, most in [(85, 100, 700), (13, 700, 1600), (2, 3000, 4600)]:  # widths
        for _ in range(count):
            width, name = chance.randint(least, most), chance.choice(["astronaut", "hopper"])
            size = width, round(width * chance.uniform(0.6, 1.2))
            format = chance.choice(["JPEG"] * 4 + ["PNG", "WEBP"]) if width < 3000 else "JPEG"
            photos.append(photo_file(name, size, format))

    def send(requests):
        with server.connect() as connection:
            for photo, route in requests:
                post(connection, photo, route)

    sent, held = 0, []
    with serving(2) as server, ThreadPoolExecutor(8) as pool:
        for total in (200, 600) if brief else (1000, 20_000):
            routes = chance.choices(["/detect", "/pose", "/components"], k=total - sent)
            requests = [(chance.choice(photos), route) for route in routes]
            list(pool.map(send, [requests[client::8] for client in range(8)]))
            sent = total
            held.append(statistics.mean(map(megabytes, server.workers())))
            print(f"after {total:,} photos: {held[-1]:.1f} MB a worker")
    print(f"change: {held[1] / held[0] - 1:+.1%}")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (start, crowd, cores, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=measures, action="append", help="by default, all")
    parser.add_argument("--brief", action="store_true", help="only check that it runs")
    arguments = parser.parse_args()
    for name in arguments.only or measures:
        measures[name](arguments.brief)
