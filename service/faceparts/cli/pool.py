"""Spreads files over processes, and gives their results back in order.

Each worker has a pipe of its own. Python's pools share one, so they can hang for good when a
worker is killed, whether by the system or because the user pressed Ctrl-C.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, cast

from faceparts.cli.inputs import Input
from faceparts.cli.task import Task
from faceparts.errors import FacepartsError

MOST_AT_ONCE = 8  # photos in one batch
AHEAD = 8  # batches a worker, which bounds the results that wait for a slow file or reader


def results(task: Task, inputs: Sequence[Input], jobs: int) -> Generator[Iterable[Any]]:
    """All that `task` yields, for each input in turn."""
    if jobs <= 1:
        yield from map(task, inputs)
        return
    videos = task.command == "track"
    size = 1 if videos else max(1, min(MOST_AT_ONCE, len(inputs) // (jobs * AHEAD)))
    batches = [inputs[at : at + size] for at in range(0, len(inputs), size)]
    with ExitStack() as stack:
        pipes = [_start(task, batches, stack) for _ in range(jobs)]
        # With its next batch at hand a worker never idles. But a video must not wait for another.
        for done in _in_order(pipes, len(batches), at_hand=1 if videos else 2):
            if isinstance(done, Exception):
                raise done
            yield from map(_from_file, done) if videos else done


def _start(task: Task, batches: Sequence[Sequence[Input]], stack: ExitStack) -> Connection:
    # A fork starts at once and shares the loaded model. It is safe only on Linux.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_work, args=(task, batches, theirs), daemon=True)
    with theirs:
        worker.start()
    stack.enter_context(ours)
    stack.callback(worker.join)
    stack.callback(worker.kill)
    return cast(Connection, ours)


def _in_order(pipes: list[Connection], count: int, at_hand: int) -> Iterator[Any]:
    """What the workers make of the batches numbered up to `count`."""
    free, unsent = deque(pipes * at_hand), 0
    done: dict[int, Any] = {}
    for turn in range(count):
        try:
            while True:
                while free and unsent < min(count, turn + len(pipes) * AHEAD):
                    free.popleft().send(unsent)
                    unsent += 1
                if turn in done:
                    break
                for pipe in cast(list[Connection], wait(pipes)):
                    number, done[number] = pipe.recv()
                    free.append(pipe)
        except EOFError, OSError:
            raise FacepartsError(
                "A worker has died, perhaps for want of memory. Try fewer --jobs."
            ) from None
        yield done.pop(turn)


def _work(task: Task, batches: Sequence[Sequence[Input]], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    with suppress(EOFError, ConnectionError):  # the parent has gone
        while True:
            number = pipe.recv()
            pipe.send((number, _done(task, batches[number])))


def _done(task: Task, batch: Sequence[Input]) -> list[Any] | Exception:
    try:
        if task.command == "track":
            return [_to_file(task(given), task.new_path()) for given in batch]
        return [list(task(given)) for given in batch]
    except (FacepartsError, OSError) as error:  # one that ends the whole run
        return error


def _leave_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _to_file(records: Iterable[Any], path: Path) -> Path:
    """A video's frames wait their turn on disk, since there may be hours of them."""
    with path.open("wb") as file:
        file.writelines(map(pickle.dumps, records))
    return path


def _from_file(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        while file.peek(1):
            yield pickle.load(file)
    path.unlink()
