"""Keeps a number of forked workers running."""

import logging
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterable
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from faceparts.web import metrics

RESTART_PAUSE = 0.2  # seconds, so that workers that die at once do not take a whole core

logger = logging.getLogger(__name__)


class Supervisor:
    """Unlike uvicorn's own, it forks: workers start at once and share the loaded models."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work = work
        self._workers: dict[int, BaseProcess] = {}

    def keep(self, count: int) -> None:
        """Until interrupted."""
        try:
            while True:
                while len(self._workers) < count:
                    self._start()
                self._bury(wait(list(self._workers)))
                time.sleep(RESTART_PAUSE)
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def stop(self, seconds: float) -> None:
        """Workers that are still there after `seconds`, or at a second Ctrl-C, are killed."""
        deadline = time.monotonic() + seconds
        try:
            for worker in self._workers.values():
                worker.terminate()
            for worker in self._workers.values():
                worker.join(max(deadline - time.monotonic(), 0))
        finally:
            for worker in self._workers.values():
                worker.kill()
                worker.join()

    def _start(self) -> None:
        worker = multiprocessing.get_context("fork").Process(target=self._work, daemon=True)
        worker.start()
        self._workers[worker.sentinel] = worker

    def _bury(self, ended: Iterable[object]) -> None:
        for sentinel in self._workers.keys() & ended:
            worker = self._workers.pop(sentinel)
            worker.join()
            logger.error("Worker %s ended with code %s. Replacing it.", worker.pid, worker.exitcode)
            metrics.forget_worker(worker.pid or 0)
            worker.close()
