"""Learns the networks in two processes side by side, in rounds of bootstrapping."""

import multiprocessing
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from random import Random

import cv2
import numpy as np
import torch

from faceparts_training.files import written_whole
from faceparts_training.phi import mining
from faceparts_training.phi.descent import Descent
from faceparts_training.phi.networks import ScanNetwork, TinyNetwork, WindowNetwork
from faceparts_training.phi.scan_lesson import ScanLesson
from faceparts_training.phi.sources import FalseWindows, Sources
from faceparts_training.phi.tiny_lesson import TinyLesson
from faceparts_training.phi.window_lesson import WindowLesson

ROUND_ENDS = 0.04, 0.2, 0.45, 0.7, 1  # the first is short, having no false windows to learn from


@dataclass(frozen=True)
class Course:
    """A run of training. All its progress is in `folder`, so that another can carry it on."""

    folder: Path
    scan_steps: int
    window_steps: int
    seed: int
    start: Path | None = None  # holds the `.pt` files of an earlier course

    def scan(self) -> Descent[ScanNetwork]:
        return Descent(ScanNetwork, self.folder / "scan.pt", self.scan_steps, self.seed, self.start)

    def window(self) -> Descent[WindowNetwork]:
        return Descent(
            WindowNetwork, self.folder / "window.pt", self.window_steps, self.seed, self.start
        )

    def tiny(self) -> Descent[TinyNetwork]:
        steps = -(-self.window_steps // 2)
        return Descent(TinyNetwork, self.folder / "tiny.pt", steps, self.seed, self.start)

    def complete(self, sources: Sources) -> None:
        # Networks this small gain little from threads, and a process that used them cannot fork.
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        for number in range(len(ROUND_ENDS)):
            lessons = self._tiny_and_scan_round, self._window_round
            _side_by_side([partial(lesson, sources, number) for lesson in lessons])

    def _tiny_and_scan_round(self, sources: Sources, number: int) -> None:
        descent, mined = self.scan(), self.folder / f"false-{number + 1}.npz"
        false, tiny = _load(self.folder / f"false-{number}.npz"), self.tiny()
        tiny.run(TinyLesson(sources, false).loss, round(ROUND_ENDS[number] * tiny.steps))
        descent.run(ScanLesson(sources, false).loss, round(ROUND_ENDS[number] * self.scan_steps))
        if descent.step < self.scan_steps and not mined.exists():
            _save(mining.false_windows(descent.network, sources, Random(self.seed + number)), mined)

    def _window_round(self, sources: Sources, number: int) -> None:
        descent, until = self.window(), round(ROUND_ENDS[number] * self.window_steps)
        mined, ranked = (self.folder / f"{name}-{number}.npz" for name in ("false", "hard"))
        if descent.step >= until:
            return
        if not ranked.exists() and (windows := _load(mined)):
            _save(mining.hardest_first(windows, descent.network, sources), ranked)
        descent.run(WindowLesson(sources, _load(ranked)).loss, until)


def _load(path: Path) -> FalseWindows | None:
    return FalseWindows(**np.load(path)) if path.exists() else None


def _save(windows: FalseWindows, path: Path) -> None:
    with written_whole(path) as partial_path:
        np.savez(partial_path, **asdict(windows))


def _side_by_side(jobs: list[Callable[[], None]]) -> None:
    """Forked, so that the decoded photos are shared and not copied."""
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=job, daemon=True) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise RuntimeError("Learning Φ failed. Run the same command to carry on.")
