"""A frame's pyramid, turned or cropped. Following a face needs only one or two of its levels."""

import numpy as np

from faceparts.arrays import Floats, Pixels
from faceparts.pyramid import SMALLEST_LEVEL, LazyPyramid, Pyramid


def scales_of(longer_side: int, reduction: int, levels_per_octave: int) -> Floats:
    """The scales that a `Pyramid` of such an image has."""
    octaves = np.log2(longer_side / reduction / SMALLEST_LEVEL)
    count = max(int(octaves * levels_per_octave) + 1, levels_per_octave)
    return 2 ** (np.arange(count, dtype=np.float32) / -levels_per_octave) / reduction


def turned_back(pyramid: Pyramid, quarters: int) -> Pyramid:
    """The same image, turned counter-clockwise."""

    def level(index: int) -> Pixels:
        words = np.rot90(pyramid.levels[index].view(np.uint32), quarters)
        return np.ascontiguousarray(words).view(np.uint8)

    shapes = [shape[::-1] for shape in pyramid.shapes] if quarters % 2 else pyramid.shapes
    return LazyPyramid(pyramid.scales, shapes, level) if quarters else pyramid


def cropped(pyramid: Pyramid, region: Floats) -> Pyramid:
    """The part of the image in a box, whose top left corner becomes the origin."""
    corners = np.rint(pyramid.scales[:, None] * region).astype(int)
    extents = np.minimum(corners[:, :1:-1], pyramid.shapes) - corners[:, 1::-1]
    shapes = [(height, width) for height, width in extents.tolist()]
    count = max(sum(max(shape) >= SMALLEST_LEVEL for shape in shapes), 1)

    def level(index: int) -> Pixels:
        left, top, right, bottom = corners[index]
        return pyramid.levels[index][top:bottom, left:right]

    return LazyPyramid(pyramid.scales[:count], shapes[:count], level)
