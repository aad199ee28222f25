"""One process that answers: uvicorn, as this service needs it."""

import os
import signal
import socket
import sys
from types import FrameType

import uvicorn
from fastapi import FastAPI

from faceparts.settings import Settings
from faceparts.web import heap, metrics
from faceparts.web.connection import Connection

IDLE_SECONDS = 120  # longer than proxies keep a connection, so that they are the ones to close it


class Worker(uvicorn.Server):
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        config = uvicorn.Config(
            app,
            http=Connection,
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,
            timeout_keep_alive=IDLE_SECONDS,
            limit_connection_max_age=60,  # so that busy clients spread over workers and replicas
            timeout_lame_duck=settings.drain_seconds,
            timeout_graceful_shutdown=settings.shutdown_seconds,
            ws_max_size=settings.max_bytes,
            ws_per_message_deflate=False,  # images are compressed already
        )
        config.load()
        super().__init__(config)
        self._service, self._supervisor = app.state.service, os.getpid()

    def work(self, listener: socket.socket) -> None:
        # uvicorn raises the signal again when it is done. That must end the process, even if a
        # thread is still in a job whose time is up.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.SIG_DFL)
        # A small photo lets go of the interpreter hundreds of times. Beside a thread that is busy
        # in Python, it would wait 5 ms each time to get it back.
        sys.setswitchinterval(0.0002)
        heap.tune()
        metrics.WORKERS.set(1)
        self.run([listener])

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._service.stopping = True
        if sig == signal.SIGINT:  # someone at a terminal, with no proxy to wait for
            self.config.timeout_lame_duck = 0
        super().handle_exit(sig, frame)

    async def on_tick(self, counter: int) -> bool:
        if os.getppid() != self._supervisor:  # it was killed, and nobody else will stop us
            self.handle_exit(signal.SIGINT, None)
        return await super().on_tick(counter)
