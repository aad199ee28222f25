"""Keeps a GPU busy. It would otherwise wait on the cores that cut its crops, and on Python."""

from collections.abc import Callable, Iterator
from random import Random

import numpy as np
import torch
from torch import Tensor

from faceparts.cores import usable_cores
from faceparts_training.phi.lesson import Batch, Lesson
from faceparts_training.phi.workers import in_parallel

WIDTH = 24  # a step takes this many of a lesson's mixes, where a CPU takes one
SHOWINGS = 12  # of each mix, on average: networks so small do not learn it by heart
PACKET, PACKETS = 16, 128  # the mixes that arrive together, and the packets kept
WARM_UP = 3  # steps in which cuDNN picks its kernels and the optimisers make their state


def replayed(lesson: Lesson, seed: int, steps: range) -> Iterator[Batch]:
    """A batch for each step, drawn from the latest mixes."""

    def packet(step: int) -> Batch:
        random = Random(f"{seed} {step}")
        mixes = [lesson.examples(random) for _ in range(PACKET)]
        return {name: torch.from_numpy(np.stack([m[name] for m in mixes])) for name in mixes[0]}

    # The first few arrive at once, or the very first would be shown many times in a row.
    pace, head_start = PACKET * SHOWINGS // WIDTH, PACKETS // 8
    firsts = range(steps.start - head_start * pace, steps.stop, pace)
    packets = in_parallel(packet, firsts, usable_cores() // 3)  # three networks learn at once
    kept: Batch = {}
    for number, arrived in enumerate(packets):
        for name, rows in arrived.items():
            if name not in kept:
                kept[name] = rows.new_empty((PACKETS, *rows.shape), device="cuda")
            kept[name][number % PACKETS] = rows
        for _ in range(pace if number >= head_start else 0):
            drawn = torch.randint(min(number + 1, PACKETS) * PACKET, (WIDTH,), device="cuda")
            yield {name: rows.flatten(0, 1)[drawn].flatten(0, 1) for name, rows in kept.items()}


class Recorded:
    """Runs a step's thousand small kernels as one CUDA graph."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        torch.backends.cudnn.benchmark = True
        self._step, self._calls = step, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, batch: Batch) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP:
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):
                loss = self._step(batch)
            torch.cuda.synchronize()
            return loss
        if self._calls == WARM_UP + 1:
            self._batch = {name: rows.clone() for name, rows in batch.items()}
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._loss = self._step(self._batch)
        for name, rows in batch.items():
            self._batch[name].copy_(rows)
        self._graph.replay()
        return self._loss
