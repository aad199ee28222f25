"""Geometry on whole arrays of boxes. A box is `xyxy` unless its name says otherwise."""

import numpy as np

from faceparts.arrays import Floats


def from_xywh(xywh: Floats) -> Floats:
    return np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)


def to_xywh(boxes: Floats) -> Floats:
    return np.concatenate([boxes[:, :2], extents(boxes)], axis=1)


def around(centres: Floats, extents: Floats) -> Floats:
    half = extents / 2
    return np.concatenate([centres - half, centres + half], axis=-1)


def centres(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def extents(boxes: Floats) -> Floats:
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def sizes(boxes: Floats) -> Floats:
    """The square root of each box's area, which is what `min_face` measures."""
    return np.sqrt(areas(boxes))


def clip(boxes: Floats, width: float, height: float) -> Floats:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height] * 2, boxes.dtype))


def toward(boxes: Floats, others: Floats, share: float) -> Floats:
    """Each box moved this share of the way to the other in its row."""
    return boxes + share * (others - boxes)


def shared_areas(a: Floats, b: Floats) -> Floats:
    """The area that each box of `a` (rows) has in common with each of `b` (columns)."""
    # A table for each axis, since NumPy is slow over a last dimension of two.
    across = np.minimum(a[:, 2:3], b[:, 2]) - np.maximum(a[:, :1], b[:, 0])
    down = np.minimum(a[:, 3:], b[:, 3]) - np.maximum(a[:, 1:2], b[:, 1])
    return np.asarray(np.maximum(across, 0) * np.maximum(down, 0))


def overlaps(a: Floats, b: Floats) -> Floats:
    """Intersection over union of each box of `a` (rows) with each of `b` (columns)."""
    shared = shared_areas(a, b)
    return shared / np.maximum(areas(a)[:, None] + areas(b) - shared, 1e-9)


def encode(boxes: Floats, origins: Floats, units: Floats) -> Floats:
    """Boxes as a regressor gives them: the shift from `origins`, and log extents, in `units`."""
    units = units[:, None]
    return np.concatenate([(centres(boxes) - origins) / units, np.log(extents(boxes) / units)], 1)


def decode(offsets: Floats, origins: Floats, units: Floats) -> Floats:
    """The inverse of `encode`."""
    units = units[:, None]
    return around(origins + offsets[:, :2] * units, np.exp(offsets[:, 2:]) * units)


def turn_points(points: Floats, quarters: int, width: float, height: float) -> Floats:
    """Where points lie once their image, of this size, is turned clockwise."""
    for _ in range(quarters % 4):
        points = np.stack([height - points[..., 1], points[..., 0]], axis=-1)
        width, height = height, width
    return points


def turn(boxes: Floats, quarters: int, width: float, height: float) -> Floats:
    a, b = (turn_points(c, quarters, width, height) for c in (boxes[..., :2], boxes[..., 2:]))
    return np.concatenate([np.minimum(a, b), np.maximum(a, b)], axis=-1)
