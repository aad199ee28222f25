"""Learns the networks in a process each, side by side, in rounds of bootstrapping."""

import multiprocessing
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from faceparts_training.files import written_whole
from faceparts_training.phi import mining
from faceparts_training.phi.descent import Descent
from faceparts_training.phi.networks import ScanNetwork, TinyNetwork, WindowNetwork
from faceparts_training.phi.scan_lesson import ScanLesson
from faceparts_training.phi.sources import MinedWindows, Sources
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

    def scan(self, device: str = "cpu") -> Descent[ScanNetwork]:
        return self._descent(ScanNetwork, "scan", self.scan_steps, device)

    def window(self, device: str = "cpu") -> Descent[WindowNetwork]:
        return self._descent(WindowNetwork, "window", self.window_steps, device)

    def tiny(self, device: str = "cpu") -> Descent[TinyNetwork]:
        return self._descent(TinyNetwork, "tiny", self.window_steps, device)

    def complete(self, sources: Sources) -> None:
        # Networks this small gain little from threads, and a process that used them cannot fork.
        torch.set_num_threads(1)
        cv2.setNumThreads(0)
        device = "cuda" if torch.cuda.device_count() else "cpu"  # `is_available` would bar forks
        for number in range(len(ROUND_ENDS)):
            rounds = self._scan_round, self._window_round, self._tiny_round
            _side_by_side([partial(job, sources, number, device) for job in rounds])

    def _descent[Network: torch.nn.Module](
        self, kind: type[Network], name: str, steps: int, device: str
    ) -> Descent[Network]:
        return Descent(kind, self.folder / f"{name}.pt", steps, self.seed, self.start, device)

    def _scan_round(self, sources: Sources, number: int, device: str) -> None:
        descent, mined = self.scan(device), self.folder / f"false-{number + 1}.npz"
        lesson = ScanLesson(sources, _load(self.folder / f"false-{number}.npz"))
        descent.run(lesson, round(ROUND_ENDS[number] * descent.steps))
        if descent.step < descent.steps and not mined.exists():
            false, poor, usual = mining.mine(descent.learned(), sources, self.seed + number)
            _save(poor, self.folder / f"poor-{number + 1}.npz")
            _save(usual, self.folder / f"usual-{number + 1}.npz")
            _save(false, mined)

    def _window_round(self, sources: Sources, number: int, device: str) -> None:
        descent, until = self.window(device), round(ROUND_ENDS[number] * self.window_steps)
        mined, ranked = (self.folder / f"{name}-{number}.npz" for name in ("false", "hard"))
        if descent.step >= until:
            return
        if not ranked.exists() and (windows := _load(mined)):
            _save(mining.hardest_first(windows, descent.learned(), sources), ranked)
        others = (_load(self.folder / f"{name}-{number}.npz") for name in ("poor", "usual"))
        descent.run(WindowLesson(sources, _load(ranked), *others), until)

    def _tiny_round(self, sources: Sources, number: int, device: str) -> None:
        mined = (_load(self.folder / f"{name}-{number}.npz") for name in ("false", "poor"))
        lesson = TinyLesson(sources, *mined)
        self.tiny(device).run(lesson, round(ROUND_ENDS[number] * self.window_steps))


def _load(path: Path) -> MinedWindows | None:
    return MinedWindows(**np.load(path)) if path.exists() else None


def _save(windows: MinedWindows, path: Path) -> None:
    with written_whole(path) as partial_path:
        np.savez(partial_path, **asdict(windows))


def _side_by_side(jobs: list[Callable[[], None]]) -> None:
    """Forked, so that the decoded photos are shared and not copied."""
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=job) for job in jobs]  # a daemon could have no workers
    for process in processes:
        process.start()
    try:
        for process in processes:
            process.join()
    finally:
        for process in processes:
            process.terminate()
    if any(process.exitcode for process in processes):
        raise RuntimeError("Learning Φ failed. Run the same command to carry on.")
