"""Moves pixels and their labels together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats, Pixels


@dataclass(frozen=True)
class Placement:
    """Puts the point `centre` of a photo in the middle of a square crop."""

    centre: tuple[float, float]
    scale: float
    side: int
    degrees: float = 0  # clockwise, after any mirroring
    mirrored: bool = False

    def matrix(self) -> Floats:
        radians, flip = math.radians(self.degrees), -1 if self.mirrored else 1
        cos, sin = self.scale * math.cos(radians), self.scale * math.sin(radians)
        (x, y), middle = self.centre, self.side / 2
        return np.array(
            [
                [flip * cos, -sin, middle - flip * cos * x + sin * y],
                [flip * sin, cos, middle - flip * sin * x - cos * y],
            ]
        )


def move_points(matrices: Floats, points: Floats) -> Floats:
    """Apply (n, 2, 3) matrices to (n, k, 2) points."""
    return np.asarray(points @ matrices[:, :, :2].swapaxes(1, 2) + matrices[:, None, :, 2])


def move_boxes(matrices: Floats, faces: Floats) -> Floats:
    """A face is an ellipse: enclosing the turned corners of its box would overstate it."""
    extents = np.linalg.norm(matrices[:, :, :2] * boxes.extents(faces)[:, None], axis=2)
    return boxes.around(move_points(matrices, boxes.centres(faces)[:, None])[:, 0], extents)


def move_pixels(
    matrix: Floats, pixels: Pixels, size: Sequence[int], border: int, fill: int = 0
) -> Pixels:
    (a, b, x), (c, d, y) = matrix.tolist()
    # OpenCV counts from the centre of the first pixel, and we count from its corner.
    shifted = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
    return np.asarray(
        cv2.warpAffine(pixels, shifted, size, borderMode=border, borderValue=(fill,) * 3)
    )
