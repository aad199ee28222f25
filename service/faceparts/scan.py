"""Stage 1: the cells of each level are scored, and each cluster of boxes becomes a window."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from faceparts import boxes, focus
from faceparts.arrays import Floats, Pixels
from faceparts.clusters import Suppression, voted
from faceparts.layout import ScanLayout
from faceparts.pyramid import Pyramid

BONUS_OCTAVES = 3
CROWD_FACE, CROWD_REACH = 40, 0.5  # pixels; and how far under the threshold a crowd is searched
CELLS_A_CALL = 128  # a side: a larger level goes in tiles, which bounds memory and suits the cache
TILE_MARGIN = 12  # cells, more than any cell sees to either side
SCANNED_WHOLE = 128**2  # pixels: so small a level is not worth the risk of a missed cue


class Patch(NamedTuple):
    """A scanned part of a level."""

    cells: Floats
    scale: float
    top: int = 0  # the row and the column of its first cell
    left: int = 0


@dataclass(frozen=True)
class Scan:
    """`score_cells` maps pixels to (rows, columns, …): the SVM's output, a box and any cue."""

    layout: ScanLayout
    score_cells: Callable[[Pixels], Floats]
    suppress: Suppression

    def __call__(
        self, pyramid: Pyramid, min_face: float, threshold: float, overlap: float
    ) -> tuple[Floats, Floats]:
        """The boxes that score above `threshold`, in image pixels, and their scores: best first."""
        crowd_windows, finest = self.layout.crowd_windows, float(pyramid.scales[0])
        floor = threshold - CROWD_REACH * bool(crowd_windows)
        hits, outputs = self._hits(self.patches(pyramid, min_face), finest, floor)
        kept = self.suppress(hits, outputs, overlap)
        faces, scores = hits[kept], outputs[kept]
        sure_and_small = boxes.areas(faces[scores > 0]) < (CROWD_FACE / finest) ** 2
        crowd = int(np.count_nonzero(sure_and_small)) ** self.layout.crowd_power
        count = np.count_nonzero(scores > threshold) + int(crowd_windows * crowd)
        faces, scores = faces[:count], scores[:count]
        if self.layout.vote_overlap is not None:
            faces = voted(faces, hits, outputs, self.layout.vote_overlap)
        return faces, scores

    def levels(self, pyramid: Pyramid, min_face: float) -> range:
        """The numbers of the levels to scan, finest first."""
        first = self.layout.first_level(pyramid.scales, min_face)
        for last in range(first, len(pyramid.shapes)):
            if min(pyramid.shapes[last]) < self.layout.smallest_side:
                return range(first, last)
            if max(pyramid.shapes[last]) <= self.layout.top_side:
                break
        return range(first, last + 1)

    def patches(self, pyramid: Pyramid, min_face: float) -> list[Patch]:
        """From coarse to fine. The finest levels are most of the work, and seldom hold a face."""
        levels, scales = self.levels(pyramid, min_face), pyramid.scales.tolist()
        least_cues = dict(zip(levels[:-1], self.layout.least_cues, strict=False))
        patches: list[Patch] = []
        for level in reversed(levels):
            if level in least_cues and math.prod(pyramid.shapes[level]) > SCANNED_WHOLE:
                above = [patch for patch in patches if patch.scale == scales[level + 1]]
                for span in focus.regions(_cues(above, least_cues[level])):
                    patches.append(self._beneath(span, pyramid.levels[level], scales[level]))
            else:
                patches.append(Patch(self._cells(pyramid.levels[level]), scales[level]))
        return patches

    def _beneath(self, span: focus.Span, level: Pixels, scale: float) -> Patch:
        """The part of a level that lies under some cells of the level above."""
        top, left, bottom, right = (2 * self.layout.stride * edge for edge in span)
        return Patch(self._cells(level[top:bottom, left:right]), scale, 2 * span[0], 2 * span[1])

    def _hits(self, patches: list[Patch], finest: float, floor: float) -> tuple[Floats, Floats]:
        layout, found = self.layout, [np.empty((0, 8), np.float32)]
        for cells, scale, top, left in reversed(patches):
            bonus = layout.octave_bonus * min(math.log2(finest / scale), BONUS_OCTAVES)
            rows, columns = (cells[..., 0] > floor - bonus).nonzero()
            if len(rows):
                hits = np.zeros((len(rows), 8), np.float32)
                hits[:, :5], hits[:, 5], hits[:, 6] = cells[rows, columns, :5], columns, rows
                hits += np.array([bonus, 0, 0, 0, 0, left, top, scale], np.float32)
                found.append(hits)
        hits = np.concatenate(found)
        origins = layout.cell_centres(hits[:, 5:7]) / hits[:, 7:]
        return boxes.decode(hits[:, 1:5], origins, layout.unit / hits[:, 7]), hits[:, 0]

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


def _cues(patches: list[Patch], least: float) -> list[focus.Cell]:
    cues: list[focus.Cell] = []
    for cells, _, top, left in patches:
        rows, columns = (cells[..., 5] > least).nonzero()
        cues += zip((rows + top).tolist(), (columns + left).tolist(), strict=True)
    return cues
