"""Many boxes on one face, to one box."""

from collections.abc import Iterable, Iterator

import numpy as np

from faceparts import boxes
from faceparts.arrays import Flags, Floats, Integers
from faceparts.runtime import Graph

NESTED = 0.6  # the share of a box that lies in another, and so holds its centre
# A crowd goes in blocks of so many boxes, or its time would grow with the square of its size.
COMPARED_BLOCK, SUPPRESSED_BLOCK = 64, 800
FEW_PAIRS = 30_000  # quicker to compare than to sort into blocks
CHAIN = 2.5  # a box is spared if another removes its rival, so a block looks this much farther

type Rows = Integers | slice


class Suppression:
    """Greedy non-maximum suppression, by onnxruntime's operator."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __call__(self, faces: Floats, scores: Floats, overlap: float) -> Integers:
        """The rows that overlap no better one by more than `overlap`, best first."""
        if len(faces) < 2:
            return np.arange(len(faces))
        if len(faces) <= 2 * SUPPRESSED_BLOCK:
            return self._at_once(faces, scores, overlap)
        survives = np.zeros(len(faces), bool)
        for rows, near in _blocks(faces, faces, SUPPRESSED_BLOCK, CHAIN * _reach(overlap)):
            kept = near[self._at_once(faces[near], scores[near], overlap)]
            survives[rows] = np.isin(rows, kept, kind="table")
        kept = np.flatnonzero(survives)
        return kept[np.argsort(-scores[kept], kind="stable")]

    def _at_once(self, faces: Floats, scores: Floats, overlap: float) -> Integers:
        inputs = faces[None], scores[None, None], np.array([overlap])
        (kept,) = self._graph(*(array.astype(np.float32, copy=False) for array in inputs))
        return kept[:, 2]


def voted(windows: Floats, voters: Floats, outputs: Floats, overlap: float) -> Floats:
    """Each window as the mean of the `voters` that overlap it, one of which it must be.

    One cell's box is rough, but the cells around it and on other levels err in other ways. A vote
    counts by how far its SVM's output is above the margin.
    """
    weights, means = np.sqrt(np.maximum(outputs + 1, 1e-4)), np.empty_like(windows)
    for rows, near in _pairs(windows, voters, _reach(overlap)):
        votes = (boxes.overlaps(windows[rows], voters[near]) > overlap) * weights[near]
        means[rows] = votes @ voters[near] / votes.sum(axis=1, keepdims=True)
    return means


def apart(windows: Floats, faces: Floats, overlap: float) -> Flags:
    """Which windows overlap no face by more than `overlap`."""
    clear = np.empty(len(windows), bool)
    for rows, near in _pairs(windows, faces, _reach(overlap)):
        clear[rows] = (boxes.overlaps(windows[rows], faces[near]) <= overlap).all(axis=1)
    return clear


def nested(faces: Floats, outer: Integers) -> Flags:
    """Which faces lie mostly within one of the `outer` rows that comes before their own."""
    inside, numbers = np.empty(len(faces), bool), np.arange(len(faces))
    for rows, near in _pairs(faces, faces[outer], 0.5):
        shared = boxes.shared_areas(faces[outer[near]], faces[rows])
        within = shared > NESTED * boxes.areas(faces[rows])
        inside[rows] = (within & (outer[near, None] < numbers[rows])).any(axis=0)
    return inside


def _pairs(own: Floats, others: Floats, reach: float) -> Iterable[tuple[Rows, Rows]]:
    """The rows and columns of the blocks that are worth filling in a table of all pairs."""
    if len(own) * len(others) <= FEW_PAIRS:
        return [(slice(None), slice(None))]
    return _blocks(own, others, COMPARED_BLOCK, reach)


def _blocks(
    own: Floats, others: Floats, size: int, reach: float
) -> Iterator[tuple[Integers, Integers]]:
    """Halves `own` down to `size` rows. Each part comes with the `others` that `reach` it."""
    centres = boxes.centres(own).T
    zones = boxes.around(boxes.centres(others), 2 * reach * boxes.extents(others)).T
    parts = [(np.arange(len(own)), np.arange(len(others)))]
    while parts:
        rows, near = parts.pop()
        if len(rows) <= size:
            yield rows, near
            continue
        axis, half = np.ptp(centres[:, rows], axis=1).argmax(), len(rows) // 2
        rows = rows[centres[axis, rows].argpartition(half)]
        cut = centres[axis, rows[half]]
        parts.append((rows[:half], near[zones[axis, near] <= cut]))
        parts.append((rows[half:], near[zones[axis + 2, near] >= cut]))


def _reach(overlap: float) -> float:
    """How far from a box's centre, in its extents, is that of any which overlaps it so much."""
    return (1 - overlap) / min(max(2 * overlap, 1e-6), 1)
