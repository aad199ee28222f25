"""Prometheus metrics. Under `faceparts serve`, each worker reports the sum over all of them."""

import os
from functools import cache

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    generate_latest,
    multiprocess,
)

REQUESTS = Counter("faceparts_requests", "Requests answered.", ["route", "status"])
SECONDS = Histogram(
    "faceparts_request_seconds",
    "From a request's head to the end of its reply.",
    ["route"],
    buckets=(0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120),
)
QUEUED = Gauge(
    "faceparts_queued_requests", "Photos that wait.", ["lane"], multiprocess_mode="livesum"
)
STREAMS = Gauge("faceparts_streams", "Open videos and WebSockets.", multiprocess_mode="livesum")
WORKERS = Gauge("faceparts_workers", "Workers that are running.", multiprocess_mode="livesum")
RESTARTS = Counter("faceparts_worker_restarts", "Workers that died and were replaced.")


def count(route: str, status: int, seconds: float) -> None:
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(route, status), SECONDS.labels(route)


def exposition() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)


def forget_worker(pid: int) -> None:
    """Its counts stay in the sums, and its gauges leave them."""
    multiprocess.mark_process_dead(pid)  # type: ignore[no-untyped-call]
    RESTARTS.inc()
