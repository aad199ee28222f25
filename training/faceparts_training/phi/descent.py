"""Gradient descent that can stop anywhere and carry on to the same result."""

import logging
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from faceparts_training.files import written_whole
from faceparts_training.phi.muon import Muon
from faceparts_training.phi.networks import layers_of

log = logging.getLogger(__name__)

Network = TypeVar("Network", bound=nn.Module)

PEAK_RATE, WARM_UP, SAVE_EVERY = 0.004, 100, 1000
LONG_RUN = 16_000  # steps: past it the rate falls with their root, or noise would waste the gain


class Descent(Generic[Network]):
    def __init__(
        self,
        kind: type[Network],
        checkpoint: Path,
        steps: int,
        seed: int,
        start: Path | None = None,
    ) -> None:
        torch.manual_seed(seed)
        self.network = kind().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.checkpoint, self.steps, self.seed, self.step = checkpoint, steps, seed, 0
        weights = list(self.network.parameters())
        self.optimisers = [
            Muon([w for w in weights if w.ndim == 4]),
            torch.optim.AdamW([w for w in weights if w.ndim < 4], betas=(0.9, 0.99), fused=True),
        ]
        if checkpoint.exists():
            saved = torch.load(checkpoint)
            self.network.load_state_dict(saved["network"])
            for optimiser, state in zip(self.optimisers, saved["optimisers"], strict=True):
                optimiser.load_state_dict(state)
            self.step = saved["step"]
        elif start:
            self._start_from(start / checkpoint.name)

    def run(self, loss: Callable[[Network, Random], Tensor], until: int) -> None:
        if self.step >= until:
            return
        name, recent = self.checkpoint.stem, 0.0
        layers = layers_of(self.network)
        with tqdm(desc=name, initial=self.step, total=self.steps, mininterval=10) as progress:
            while self.step < until:
                self.network.zero_grad()
                value = loss(self.network, Random(f"{self.seed} {self.step}"))
                if not value.isfinite():
                    raise FloatingPointError(f"The {name}'s loss is {value} at step {self.step}.")
                value.backward()  # type: ignore[no-untyped-call]
                for optimiser in self.optimisers:
                    optimiser.param_groups[0]["lr"] = self._rate()
                    optimiser.step()
                for layer in layers:
                    layer.keep_alive()
                self.step += 1
                recent += (value.item() - recent) * (0.01 if recent else 1)
                progress.set_postfix_str(f"loss {recent:.3f}", refresh=False)
                progress.update()
                if self.step % SAVE_EVERY == 0 or self.step == until:
                    self._save()

    def _start_from(self, path: Path) -> None:
        weights = torch.load(path)["network"] if path.exists() else {}
        if weights.keys() == self.network.state_dict().keys():
            self.network.load_state_dict(weights)
        else:
            log.warning("%s is missing or of another shape, so this network starts afresh.", path)

    def _rate(self) -> float:
        """The weights shrink along with the rate, so it takes a square to calm them evenly."""
        peak = PEAK_RATE * min(LONG_RUN / self.steps, 1) ** 0.5
        return float(peak * min((self.step + 1) / WARM_UP, (1 - self.step / self.steps) ** 2))

    def _save(self) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
        state = {"network": self.network.state_dict(), "optimisers": optimisers}
        with written_whole(self.checkpoint) as path:
            torch.save({**state, "step": self.step}, path)
