"""Many boxes on one face, to one box."""

import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats, Integers
from faceparts.runtime import Graph

BAND = 32  # windows that are compared at once with the boxes at their height


class Suppression:
    """Greedy non-maximum suppression, by onnxruntime's operator."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __call__(self, faces: Floats, scores: Floats, overlap: float) -> Integers:
        """The rows that overlap no better one by more than `overlap`, best first."""
        if len(faces) < 2:
            return np.arange(len(faces))
        inputs = faces[None], scores[None, None], np.array([overlap])
        (kept,) = self._graph(*(array.astype(np.float32, copy=False) for array in inputs))
        return kept[:, 2]


def voted(windows: Floats, voters: Floats, outputs: Floats, overlap: float) -> Floats:
    """Each window as the mean of the `voters` that overlap it, one of which it must be.

    One cell's box is rough, but the cells around it and on other levels err in other ways. A vote
    counts by how far its SVM's output is above the margin.
    """
    weights = np.sqrt(np.maximum(outputs + 1, 1e-4))

    def mean(own: Floats, near: Integers | slice) -> Floats:
        votes = (boxes.overlaps(own, voters[near]) > overlap) * weights[near]
        return np.asarray(votes @ voters[near] / votes.sum(axis=1, keepdims=True))

    if len(windows) <= BAND:
        return mean(windows, slice(None))
    means = np.empty_like(windows)
    for rows in np.array_split(windows[:, 1].argsort(), -(-len(windows) // BAND)):
        top, bottom = windows[rows[0], 1], windows[rows, 3].max()
        near = np.flatnonzero((voters[:, 3] > top) & (voters[:, 1] < bottom))
        means[rows] = mean(windows[rows], near)
    return means
