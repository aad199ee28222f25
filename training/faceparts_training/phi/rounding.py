"""Rounds a layer's weights so that its outputs change least (as GPTQ does: Frantar et al., 2022).

Neighbouring pixels are much alike, so weights that are each rounded to the nearest add up their
errors, and an edge filter comes to answer to plain brightness.
"""

import numpy as np
import torch
from torch import Tensor, nn

from faceparts.arrays import Floats

DAMPING = 1e-4  # of the inputs' mean power: the samples may never have woken some of them
CHUNK = 64  # images unfolded at once


def input_moments(conv: nn.Conv2d, x: Tensor) -> Floats:
    """The sum of products of each pair of inputs that a filter sees together."""
    assert not isinstance(conv.padding, str)
    unfold = nn.Unfold(conv.kernel_size, padding=conv.padding, stride=conv.stride)
    # Autocast leaves doubles alone. In bfloat16 the sums would be too rough to invert.
    chunks = (chunk.double() for chunk in torch.split(x, CHUNK))
    patches = (unfold(chunk).transpose(0, 1).flatten(1) for chunk in chunks)
    return np.asarray(sum((rows @ rows.T).numpy() for rows in patches))


def rounded(filters: Floats, moments: Floats, largest: int) -> Floats:
    """Whole numbers up to `largest`. Those still to be rounded make up for each one's error."""
    damped = moments + np.eye(len(moments)) * (DAMPING * moments.diagonal().mean() + 1e-9)
    amends = np.linalg.cholesky(np.linalg.inv(damped)).T
    weights = filters.reshape(len(filters), -1).T.astype(float)
    for row, shares in enumerate(amends):
        error = weights[row] - np.rint(weights[row]).clip(-largest, largest)
        weights[row:] -= np.outer(shares[row:] / shares[row], error)
    return np.asarray(np.rint(weights.T).reshape(filters.shape))
