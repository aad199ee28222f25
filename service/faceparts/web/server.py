"""The service from its start to its end."""

import gc
import ipaddress
import logging
import os
import signal
import socket
import tempfile
from functools import partial

from faceparts.errors import FacepartsError
from faceparts.settings import Settings, misspelt_variables
from faceparts.web import logs

SHARED_MEMORY = "/dev/shm"  # writable in a container even if its root is not
EXIT_SECONDS = 2  # for a worker to end, once its requests' time is up

logger = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logs.configure(settings.log_level)
    for given, meant in misspelt_variables():
        logger.warning("%s is no setting, and has no effect. Did you mean %s?", given, meant)
    parent = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="faceparts-metrics-", dir=parent) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _run(settings)


def _run(settings: Settings) -> None:
    gc.disable()  # nearly all that is loaded now stays, so collecting would only slow the start
    # Only now, since prometheus-client looks for its folder when it is imported.
    from faceparts.web.app import create_app
    from faceparts.web.supervisor import Supervisor
    from faceparts.web.worker import Worker

    worker = Worker(create_app(settings), settings)
    gc.freeze()  # or each worker's collector would touch, and so copy, every shared page
    gc.enable()
    with _listen(settings) as listener:
        supervisor = Supervisor(partial(worker.work, listener))
        supervisor.keep(settings.workers)
    # Our copy of the socket is closed by now, so it refuses connections when the workers do.
    logger.info("Stopping.")
    supervisor.stop(settings.drain_seconds + settings.shutdown_seconds + EXIT_SECONDS)


def _listen(settings: Settings) -> socket.socket:
    six = ":" in settings.host
    try:
        listener = socket.create_server(
            (settings.host, settings.port),
            family=socket.AF_INET6 if six else socket.AF_INET,
            dualstack_ipv6=six,
            backlog=2048,
        )
    except (OSError, ValueError) as error:
        raise FacepartsError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error}. "
            "Choose another --host or --port."
        ) from error
    address, port = listener.getsockname()[:2]
    url = f"http://[{address}]:{port}" if six else f"http://{address}:{port}"
    logger.info("Listening on %s. Workers: %d.", url, settings.workers)
    if not settings.api_keys and not ipaddress.ip_address(address).is_loopback:
        logger.warning("Anyone who reaches this address may use it. Set FACEPARTS_API_KEYS.")
    return listener
