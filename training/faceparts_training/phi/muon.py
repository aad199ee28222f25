"""Muon (Jordan et al., 2024): momentum whose every direction moves at the same speed.

PyTorch's own takes only matrices, and works in bfloat16, which many CPUs emulate slowly.
"""

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.92, 0.04
STEP_SIZE = 0.25  # the update's root mean square, near AdamW's so that the two share a rate


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: list[Tensor]) -> None:
        super().__init__(filters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            slope = weight.grad
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            update = slope.lerp(momentum.lerp_(slope, 1 - MOMENTUM), MOMENTUM).flatten(1)
            update = _whitened(update) if len(update) <= update.shape[1] else _whitened(update.T).T
            weight.mul_(1 - group["lr"] * WEIGHT_DECAY)
            weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * STEP_SIZE)


def _whitened(wide: Tensor) -> Tensor:
    """The nearest matrix with orthogonal rows and entries of unit mean square."""
    gram = wide @ wide.T
    # Without this floor, LAPACK fails on rows that have all but vanished.
    floor = 1e-5 * gram.norm() + 1e-20
    variances, directions = torch.linalg.eigh(gram + floor * torch.eye(len(gram)))
    gains = variances.clamp(min=floor).rsqrt() * wide.shape[1] ** 0.5
    return torch.as_tensor((directions * gains) @ directions.T @ wide)
