"""Evens each window's brightness and contrast, so that Φ need not learn a face in every light.

Training does it in PyTorch and serving in the graph, so the two forms stand side by side.
"""

import numpy as np
from torch import Tensor

from faceparts_training.graphs import Builder

GREY, PIXEL_STEP = 128, 1 / 64
SPREAD = 34  # levels: the mean distance from grey that a window's middle is brought to
FAINTEST = 5  # levels added to its own spread, lest a blank window's noise grow without bound


def evened(x: Tensor) -> Tensor:
    """For a batch as the networks take it."""
    middle = x[:, :, _middle(x.shape[2]), _middle(x.shape[3])].float()
    mean = middle.mean(dim=(1, 2, 3), keepdim=True)
    spread = (middle - mean).abs().mean(dim=(1, 2, 3), keepdim=True) / PIXEL_STEP
    even = (x - mean).mul_(SPREAD / (spread + FAINTEST))
    return even.clamp_(-GREY * PIXEL_STEP, (255 - GREY) * PIXEL_STEP).to(x.dtype)


def write_evened(g: Builder, pixels: str, width: int) -> str:
    """For RGBX windows. The operators for 8 bits shift, scale and clip them in two passes."""
    rows = _middle(width)
    bounds = [rows.start, rows.start, 0], [rows.stop, rows.stop, 3], [1, 2, 3]
    sampled = g.Slice(pixels, *bounds, [rows.step, rows.step, 1])
    middle = g.DequantizeLinear(g.Flatten(sampled), 1.0)
    mean = g.ReduceMean(middle, [1])
    spread = g.ReduceMean(g.Abs(g.Sub(middle, mean)), [1], keepdims=0)
    gain = g.Div(float(SPREAD), g.Add(spread, float(FAINTEST)))
    zero = g.QuantizeLinear(g.Reshape(mean, [-1]), 1.0)
    return g.QuantizeLinear(g.DequantizeLinear(pixels, gain, zero, axis=0), 1.0, np.uint8(GREY))


def _middle(width: int) -> slice:
    """A sparse sample of the rows that hold the face."""
    return slice(width // 4 + 1, width - width // 4, width // 18)
