"""Training windows: cut at the resolution in which a pyramid would hold them, then sampled."""

import math
from functools import cache
from random import Random

import cv2
import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts.layout import Framing
from faceparts.pyramid import window_steps
from faceparts_training.phi.augment import Source
from faceparts_training.placement import Placement, move_boxes

MINED_ERROR = 0.05  # enough to vary a box that already has the scan's own error


def misplaced(box: Floats, error: float, random: Random) -> tuple[tuple[float, float], float]:
    """The centre and the size that a scan might guess, erring by this share of the size."""
    size = float(boxes.sizes(box))
    x, y = (c + random.gauss(0, error * size) for c in boxes.centres(box).tolist())
    return (x, y), size * math.exp(random.gauss(0, 1.5 * error))


def cut(source: Source, placement: Placement, layout: Framing, border: int) -> Pixels:
    """The window's square in full, inside its rim."""
    return source.cut_at(placement, _places(layout, placement.side), border)


def sampled(crop: Pixels, layout: Framing) -> Pixels:
    return np.asarray(cv2.remap(crop, _nearest(layout, len(crop)), None, cv2.INTER_NEAREST))


def encoded(faces: list[Floats], placements: list[Placement]) -> Floats:
    """Each face's box as its window sees it."""
    matrices = np.stack([placement.matrix() / placement.side for placement in placements])
    moved = move_boxes(matrices, np.stack(faces))
    return boxes.encode(moved, np.full(2, 0.5), np.ones(len(faces))).astype("f")


@cache
def _places(layout: Framing, side: int) -> Floats:
    before = window_steps(layout.size, layout.rim)[: layout.rim] * side
    return np.concatenate([before, np.arange(side) + (1 - side) / 2, -before[::-1]], dtype="f")


@cache
def _nearest(layout: Framing, width: int) -> Floats:
    side = width - 2 * layout.rim
    rows = np.abs(
        window_steps(layout.size, layout.rim)[:, None] * side - _places(layout, side)
    ).argmin(axis=1)
    return np.stack(np.meshgrid(rows, rows), axis=2).astype("f")
