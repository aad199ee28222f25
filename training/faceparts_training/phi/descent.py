"""Gradient descent that can stop anywhere and carry on: on a CPU, to the very same result."""

import copy
import logging
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random

import torch
from torch import Tensor, nn
from tqdm import tqdm

from faceparts_training.files import written_whole
from faceparts_training.phi import gpu
from faceparts_training.phi.lesson import Batch, Lesson
from faceparts_training.phi.muon import Muon
from faceparts_training.phi.networks import layers_of

log = logging.getLogger(__name__)


PEAK_RATE, WARM_UP, SAVE_EVERY = 0.004, 100, 1000
LONG_RUN = 16_000  # steps: past it the rate falls with their root, or noise would waste the gain


class Descent[Network: nn.Module]:
    def __init__(
        self,
        kind: type[Network],
        checkpoint: Path,
        steps: int,
        seed: int,
        start: Path | None = None,
        device: str = "cpu",
    ) -> None:
        torch.manual_seed(seed)
        self.network = kind().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.checkpoint, self.steps, self.seed, self.step = checkpoint, steps, seed, 0
        self._on_gpu, weights = device == "cuda", list(self.network.parameters())
        others = [w for w in weights if w.ndim < 4]
        self.optimisers = [
            Muon([w for w in weights if w.ndim == 4]),
            torch.optim.AdamW(others, betas=(0.9, 0.99), fused=True, capturable=self._on_gpu),
        ]
        if checkpoint.exists():
            saved = torch.load(checkpoint, "cpu")
            self.network.load_state_dict(saved["network"])
            for optimiser, own in zip(self.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(optimiser.state_dict() | {"state": own["state"]})
            self.step = saved["step"]
        elif start:
            self._start_from(start / checkpoint.name)
        self._rate = torch.zeros((), device=device)  # a recorded step would freeze a plain number
        for optimiser in self.optimisers:
            optimiser.param_groups[0]["lr"] = self._rate

    def learned(self) -> Network:
        """The network as it is now, ready to answer on the CPU."""
        network: Network = copy.deepcopy(self.network).cpu().eval()
        return network

    def run(self, lesson: Lesson, until: int) -> None:
        if not (steps := range(self.step, until)):
            return
        learn: Callable[[Batch], Tensor] = partial(self._learn, lesson)
        batches = (gpu.replayed if self._on_gpu else _fresh)(lesson, self.seed, steps)
        learn = gpu.Recorded(learn) if self._on_gpu else learn
        name, recent = self.checkpoint.stem, 0.0
        with tqdm(desc=name, initial=self.step, total=self.steps, mininterval=10) as progress:
            for _, batch in zip(steps, batches, strict=False):
                self._rate.fill_(self._scheduled_rate())
                if not math.isfinite(loss := learn(batch).item()):
                    raise FloatingPointError(f"The {name}'s loss is {loss} at step {self.step}.")
                self.step += 1
                recent += (loss - recent) * (0.01 if recent else 1)
                progress.set_postfix_str(f"loss {recent:.3f}", refresh=False)
                progress.update()
                if self.step % SAVE_EVERY == 0 or self.step == until:
                    self._save()

    def _learn(self, lesson: Lesson, batch: Batch) -> Tensor:
        self.network.zero_grad()
        loss = lesson.loss(self.network, batch)
        loss.backward()  # type: ignore[no-untyped-call]
        for optimiser in self.optimisers:
            optimiser.step()
        for layer in layers_of(self.network):
            layer.keep_alive()
        return loss.detach()

    def _start_from(self, path: Path) -> None:
        weights = torch.load(path, "cpu")["network"] if path.exists() else {}
        if _shapes(weights) == _shapes(self.network.state_dict()):
            self.network.load_state_dict(weights)
        else:
            log.warning("%s is missing or of another shape, so this network starts afresh.", path)

    def _scheduled_rate(self) -> float:
        """The weights shrink along with the rate, so it takes a square to calm them evenly."""
        width = gpu.WIDTH if self._on_gpu else 1  # a wider step is less noisy
        peak = PEAK_RATE * min(LONG_RUN * width / self.steps, 1) ** 0.5
        return float(peak * min((self.step + 1) / WARM_UP, (1 - self.step / self.steps) ** 2))

    def _save(self) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
        state = {"network": self.network.state_dict(), "optimisers": optimisers}
        with written_whole(self.checkpoint) as path:
            torch.save({**state, "step": self.step}, path)


def _fresh(lesson: Lesson, seed: int, steps: range) -> Iterator[Batch]:
    for step in steps:
        examples = lesson.examples(Random(f"{seed} {step}"))
        yield {name: torch.from_numpy(rows) for name, rows in examples.items()}


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: weight.shape for name, weight in weights.items()}
