"""Gradient descent that can stop anywhere and carry on to the same result."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from tqdm import tqdm

from faceparts_training.files import written_whole
from faceparts_training.phi.muon import Muon

Network = TypeVar("Network", bound=nn.Module)

PEAK_RATE, WARM_UP, DECAY_SHARE, SAVE_EVERY = 0.004, 100, 0.7, 1000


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
            self.network.load_state_dict(torch.load(start / checkpoint.name)["network"])

    def run(self, loss: Callable[[Network, Random], Tensor], until: int) -> None:
        if self.step >= until:
            return
        name, recent = self.checkpoint.stem, 0.0
        with tqdm(desc=name, initial=self.step, total=self.steps, mininterval=10) as progress:
            while self.step < until:
                self.network.zero_grad()
                value = loss(self.network, Random(f"{self.seed} {self.step}"))
                value.backward()  # type: ignore[no-untyped-call]
                for optimiser in self.optimisers:
                    optimiser.param_groups[0]["lr"] = self._rate()
                    optimiser.step()
                self.step += 1
                recent += (value.item() - recent) * (0.01 if recent else 1)
                progress.set_postfix_str(f"loss {recent:.3f}", refresh=False)
                progress.update()
                if self.step % SAVE_EVERY == 0 or self.step == until:
                    self._save()

    def _rate(self) -> float:
        """Flat before it falls, so that a run can be lengthened until the fall begins."""
        left = (self.steps - self.step) / (DECAY_SHARE * self.steps)
        return PEAK_RATE * min((self.step + 1) / WARM_UP, 1, left)

    def _save(self) -> None:
        optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
        state = {"network": self.network.state_dict(), "optimisers": optimisers}
        with written_whole(self.checkpoint) as path:
            torch.save({**state, "step": self.step}, path)
