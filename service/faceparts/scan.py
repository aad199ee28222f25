"""Stage 1: every cell of every level is scored, and the best of each cluster becomes a window."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats, Integers, Pixels
from faceparts.layout import ScanLayout
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph

BONUS_OCTAVES = 3
CROWD_FACE, CROWD_REACH = 40, 0.5  # pixels; and how far under the threshold a crowd is searched
CELLS_A_CALL = 128  # a side: a larger level goes in tiles, which bounds memory and suits the cache
TILE_MARGIN = 8  # cells, more than any cell sees to either side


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


@dataclass(frozen=True)
class Scan:
    """`score_cells` maps a level to (rows, columns, 5): the SVM's output and an encoded box."""

    layout: ScanLayout
    score_cells: Callable[[Pixels], Floats]
    suppress: Suppression

    def __call__(
        self, pyramid: Pyramid, min_face: float, threshold: float, overlap: float
    ) -> tuple[Floats, Floats]:
        """The boxes that score above `threshold`, in image pixels, and their scores: best first."""
        found, finest = [np.empty((0, 8), np.float32)], float(pyramid.scales[0])
        floor = threshold - CROWD_REACH * bool(self.layout.crowd_windows)
        for level, scale in self.levels(pyramid, min_face):
            bonus = self.layout.octave_bonus * min(math.log2(finest / scale), BONUS_OCTAVES)
            cells = self._cells(level)
            rows, columns = (cells[..., 0] > floor - bonus).nonzero()
            if len(rows):
                hits = np.empty((len(rows), 8), np.float32)
                hits[:, :5] = cells[rows, columns]
                hits[:, 5], hits[:, 6], hits[:, 7] = columns, rows, scale
                hits[:, 0] += bonus
                found.append(hits)
        hits = np.concatenate(found)
        scores, scales = hits[:, 0], hits[:, 7]
        origins = self.layout.cell_centres(hits[:, 5:7]) / scales[:, None]
        faces = boxes.decode(hits[:, 1:5], origins, self.layout.unit / scales)
        kept = self.suppress(faces, scores, overlap)
        faces, scores = faces[kept], scores[kept]
        sure_and_small = (scores > 0) & (boxes.sizes(faces) * finest < CROWD_FACE)
        count = (scores > threshold).sum() + self.layout.crowd_windows * sure_and_small.sum()
        return faces[:count], scores[:count]

    def levels(self, pyramid: Pyramid, min_face: float) -> list[tuple[Pixels, float]]:
        first = self.layout.first_level(pyramid.scales, min_face)
        levels = zip(pyramid.levels[first:], pyramid.scales[first:].tolist(), strict=True)
        return [pair for pair in levels if min(pair[0].shape[:2]) >= self.layout.smallest_side]

    def _cells(self, level: Pixels) -> Floats:
        step, margin = CELLS_A_CALL * self.layout.stride, TILE_MARGIN * self.layout.stride
        if level.shape[0] * level.shape[1] <= (step + 2 * margin) ** 2:
            return self.score_cells(level)

        def tile(y: int, x: int) -> Floats:
            top, left = max(y - margin, 0), max(x - margin, 0)
            cells = self.score_cells(level[top : y + step + margin, left : x + step + margin])
            row, column = (y - top) // self.layout.stride, (x - left) // self.layout.stride
            return cells[row : row + CELLS_A_CALL, column : column + CELLS_A_CALL]

        ys, xs = (range(0, side, step) for side in level.shape[:2])
        return np.concatenate([np.concatenate([tile(y, x) for x in xs], axis=1) for y in ys])
