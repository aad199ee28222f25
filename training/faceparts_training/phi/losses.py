"""The measures of error that the lessons share."""

import torch
from torch import Tensor
from torch.nn import functional


def entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")


def mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def overlap_of(guesses: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU of encoded boxes, and a distance that still has a slope when they do not touch."""
    (a, a_half), (b, b_half) = (
        (t[:, :2], t[:, 2:].clamp(max=4).exp() / 2) for t in (guesses, truths)
    )
    shared = (torch.minimum(a + a_half, b + b_half) - torch.maximum(a - a_half, b - b_half)).relu()
    overlap = _area(shared) / (4 * _area(a_half) + 4 * _area(b_half) - _area(shared))
    distance = ((a - b) / b_half).abs().mean(1) + (guesses - truths)[:, 2:].abs().mean(1)
    return overlap, 0.1 * distance


def _area(extents: Tensor) -> Tensor:
    return extents[:, 0] * extents[:, 1]  # the gradient of `prod` makes the host wait for a GPU
