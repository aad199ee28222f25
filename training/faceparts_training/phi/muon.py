"""Muon (Jordan et al., 2024): momentum whose every direction moves at the same speed.

PyTorch's own takes only matrices, and works in bfloat16, which many CPUs emulate slowly.
"""

import torch
from torch import Tensor

from faceparts_training.phi.networks import fast_arithmetic

MOMENTUM, WEIGHT_DECAY = 0.92, 0.04
STEP_SIZE = 0.25  # the update's root mean square, near AdamW's so that the two share a rate
QUINTIC = 3.4445, -4.775, 2.0315  # five rounds of it take any singular value close to one


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: list[Tensor]) -> None:
        super().__init__(filters, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        kept, stride = 1 - group["lr"] * WEIGHT_DECAY, group["lr"] * STEP_SIZE
        for weight in group["params"]:
            if not (state := self.state[weight]):
                state["momentum"] = torch.zeros_like(weight)
            momentum = state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            update = weight.grad.lerp(momentum, MOMENTUM).flatten(1)
            update = _whitened(update) if len(update) <= update.shape[1] else _whitened(update.T).T
            weight.mul_(kept).sub_(update.reshape(weight.shape) * stride)


def _whitened(wide: Tensor) -> Tensor:
    """Near the nearest matrix with orthogonal rows and entries of unit mean square."""
    a, b, c = QUINTIC
    x = wide / (wide.norm() + 1e-20)
    with fast_arithmetic(x):
        for _ in range(5):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return torch.as_tensor(x.float() * wide.shape[1] ** 0.5)
