"""What Li's kernel machines see of a patch: its pixels, and the strength of its edges.

A face may be lighter or darker than its hair, or than what is behind it. The two outlines cancel in
the principal components of pixels, and add up in those of edges.
"""

import numpy as np

from faceparts.arrays import Floats
from faceparts_training.classic import grey
from faceparts_training.classic.grey import PATCH
from faceparts_training.graphs import Builder

DIRECTIONS = 4
PIXEL_WEIGHT = 0.35  # beside the edges


def with_edges(vectors: Floats) -> Floats:
    g = Builder()
    return grey.run(g.model(x=write_with_edges(g, g.input("vectors", [None, PATCH**2]))), vectors)


def write_with_edges(g: Builder, vectors: str) -> str:
    """Each patch, and then a map of half its side for each direction of edge."""
    # In place of Li's background subtraction: the farther from the middle, the less a pixel counts.
    fading = np.exp(-(np.linspace(-1, 1, PATCH) ** 2))
    x = grey.write_standardised(g, g.Mul(vectors, np.outer(fading, fading).ravel()))
    angles = np.arange(DIRECTIONS).reshape(-1, 1, 1, 1) * np.pi / DIRECTIONS
    across = np.array([[-1, 1], [-1, 1]])
    kernels = np.cos(angles) * across + np.sin(angles) * across.T
    edges = g.Abs(g.Conv(g.Reshape(x, [-1, 1, PATCH, PATCH]), kernels))
    blur = np.exp(-((np.arange(PATCH - 1) - np.arange(0, PATCH, 2)[:, None]) ** 2) / 2)
    pooled = grey.write_resampled(g, edges, blur / blur.sum(axis=1, keepdims=True))
    return g.Concat(g.Mul(x, PIXEL_WEIGHT), g.Flatten(pooled), axis=1)
