"""Li's three cues to where a face may be: motion, skin colour and background subtraction.

All are read from a thumbnail, whose pixels are called cells here.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faceparts import boxes
from faceparts.arrays import Flags, Floats, Pixels
from faceparts.pyramid import Pyramid

CHANGE = 10  # grey levels, above a camera's noise once it is averaged over a cell
SKIN_SLACK = 12  # by which green or blue may exceed red
BACKGROUND_RATE = 0.1  # the share of the background that each survey replaces
GAP = 3  # cells of calm that part two regions
CUT_SHARE = 0.15  # of the cells change at a cut, at the least
CUT_CORRELATION = 0.6  # a moving camera leaves the picture more alike than this
CUT_SURGE = 8  # times the usual change: a cut that keeps the room, but not who is in it
BLANK = 3  # grey levels of deviation: a flash, or a hand on the lens
STILL_SHIFT = 0.04  # of its size: a face that changes less than by such a shift is at rest
STILL_CELLS = 4  # a face fewer cells across could move unnoticed

Greys = NDArray[np.int16]


@dataclass(frozen=True)
class Snapshot:
    """The cells of a face when it was last examined."""

    cells: tuple[slice, slice]
    greys: Greys
    tolerance: float  # for the sum of their changes


class Cues:
    """For frames of one size. `see` each in turn."""

    _surveyed: Greys  # the frame in which motion was last sought
    _waiting: NDArray[np.int32]  # for how many surveys each cell has been due for a search

    def __init__(self, first: Pyramid) -> None:
        self._level = first.thumbnail_level
        self._scale = float(first.scales[self._level])
        self._read(first)
        self._picture, self._usual_change = self._greys, CUT_SHARE
        self._start_shot()

    def see(self, pyramid: Pyramid) -> bool:
        """Whether this frame comes after a cut."""
        self._read(pyramid)
        greys, before = self._greys, self._picture
        changed = np.count_nonzero(np.abs(greys - before) > CHANGE) / greys.size
        if changed > CUT_SHARE and greys.std() < BLANK:
            return False  # the next picture will tell
        cut = changed > CUT_SHARE and (
            changed > CUT_SURGE * self._usual_change
            or _correlation(before, greys) < CUT_CORRELATION
        )
        self._picture = greys
        self._usual_change += (changed - self._usual_change) / 8
        if cut:
            self._start_shot()
        return bool(cut)

    def next_region(self, followed: Floats) -> Floats | None:
        """Of the regions where a new face may have come, the one that has waited longest."""
        moved = np.abs(self._greys - self._surveyed) > CHANGE
        # What a moving thing uncovers has changed too, but only back into the background.
        unusual = self._greys - self._background
        self._waiting += (self._waiting > 0) | (
            moved & (np.abs(unusual) > CHANGE) & could_be_skin(self._colours)
        )
        self._surveyed = self._greys
        self._background += BACKGROUND_RATE * unusual
        for face in followed:
            self._waiting[self._cells(face)] = 0
        if not self._waiting.any():
            return None
        rows, columns = _longest_waiting(self._waiting)
        self._waiting[rows, columns] = 0
        region = np.array([[columns.start, rows.start, columns.stop, rows.stop]], np.float32)
        # Only part of a face may have stirred.
        extents = boxes.extents(region)
        margin = 2 * GAP + extents.min() / 2
        return np.asarray(boxes.around(boxes.centres(region), extents + margin)[0] / self._scale)

    def all_searched(self) -> None:
        self._surveyed = self._greys
        self._waiting = np.zeros(self._greys.shape, np.int32)

    def snapshot(self, face: Floats) -> Snapshot | None:
        greys = self._greys[cells := self._cells(face)]
        if min(greys.shape) <= STILL_CELLS:
            return None
        # In proportion to its contrast, so that a dim face is held as closely as a bright one.
        across, down = greys[:, 1:] - greys[:, :-1], greys[1:] - greys[:-1]
        per_cell = float(min(np.abs(across).sum(), np.abs(down).sum()))
        return Snapshot(cells, greys, per_cell * STILL_SHIFT * min(greys.shape))

    def unchanged(self, since: Snapshot | None) -> bool:
        if since is None:
            return False
        return bool(np.abs(self._greys[since.cells] - since.greys).sum() <= since.tolerance)

    def _read(self, pyramid: Pyramid) -> None:
        self._colours = pyramid.levels[self._level]
        self._greys: Greys = self._colours[..., 1].astype(np.int16)  # green is most of brightness

    def _start_shot(self) -> None:
        self._background = self._greys.astype(np.float32)
        self.all_searched()

    def _cells(self, box: Floats) -> tuple[slice, slice]:
        left, top, right, bottom = (max(edge * self._scale, 0) for edge in box.tolist())
        return np.s_[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]


def could_be_skin(colours: Pixels) -> Flags:
    """Skin of every tone is no bluer or greener than it is red, and nor is grey video."""
    red = colours[..., 0].astype(np.int16)
    return np.asarray(red + SKIN_SLACK >= np.maximum(colours[..., 1], colours[..., 2]))


def _longest_waiting(waiting: NDArray[np.int32]) -> tuple[slice, slice]:
    """The cluster around the highest cell, cut from the rest along calm columns and rows."""
    row, column = divmod(int(waiting.argmax()), waiting.shape[1])
    rows = _run(waiting[:, _run(waiting.any(axis=0), column)].any(axis=1), row)
    return rows, _run(waiting[rows].any(axis=0), column)


def _run(flags: Flags | np.bool_, through: int) -> slice:
    """The stretch of set flags that holds an index, bridging gaps shorter than `GAP`."""
    indices = np.flatnonzero(flags)
    runs = np.cumsum(np.diff(indices, prepend=0) > GAP)
    own = indices[runs == runs[indices == through]]
    return slice(int(own[0]), int(own[-1]) + 1)


def _correlation(a: Greys, b: Greys) -> float:
    x, y = ((greys - greys.mean()).ravel() for greys in (a, b))
    return float(x @ y / (math.sqrt((x @ x) * (y @ y)) + 1))
