"""Covers parts of a face as hands, hair, masks and sunglasses do."""

import math
from random import Random

import cv2
import numpy as np

from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats, Pixels
from faceparts_training.landmarks import CHEEKS, EYES

NOSE, BRIDGE, MOUTH = (COMPONENTS.index(name) for name in ("nose", "between_eyes", "mouth"))
PLAIN_COLOURS = [(235, 235, 235), (150, 195, 230), (25, 25, 28), (130, 200, 190), (200, 150, 125)]


def occlude(crop: Pixels, points: Floats, texture: Pixels, random: Random) -> Flags:
    """Paint over `crop`, and say which of its 14 `points` are now hidden."""
    side, kind = len(crop), random.random()
    cover = np.zeros((side, side), np.uint8)
    colour, plainness = random.choice(PLAIN_COLOURS), random.choice((0, 0, 0.8))
    if np.isnan(points).any() or kind < 0.68:
        _blob(cover, random)
    elif kind < 0.86:
        _mask(cover, points, random)
        plainness = random.uniform(0.5, 1)
    else:
        _sunglasses(cover, points, random)
        colour, plainness = (15, 12, 12), random.uniform(0.7, 1)
    paint = np.multiply(texture, 1 - plainness, dtype="f") + np.array(colour, "f") * plainness
    alpha = cv2.blur(cover, (2, 2)).astype("f") / 255
    crop[:] = cv2.blendLinear(paint.astype(np.uint8), crop, alpha, 1 - alpha)
    columns, rows = np.nan_to_num(points).astype(int).clip(0, side - 1).T
    return np.asarray((cover[rows, columns] > 0) & np.isfinite(points[:, 0]))


def _blob(cover: Pixels, random: Random) -> None:
    side = len(cover)
    centre = side * random.uniform(0.15, 0.85), side * random.uniform(0.15, 0.85)
    extent = side * random.uniform(0.1, 0.4), side * random.uniform(0.2, 0.6)
    cv2.ellipse(cover, (centre, extent, random.uniform(0, 180)), (255,), -1)


def _mask(cover: Pixels, points: Floats, random: Random) -> None:
    down = points[MOUTH] - points[BRIDGE]
    across = np.array([down[1], -down[0]]) * random.uniform(0.15, 0.35)
    top = points[BRIDGE] + (points[NOSE] - points[BRIDGE]) * random.uniform(0.25, 0.8)
    left, right = points[CHEEKS[0]] + across, points[CHEEKS[1]] - across
    chin = points[MOUTH] + down * random.uniform(0.45, 0.7)
    outline = [top, points[NOSE], left - 0.15 * down, right - 0.15 * down, chin + across]
    outline += [chin - across, left + 0.5 * down, right + 0.5 * down]
    cv2.fillConvexPoly(cover, cv2.convexHull(np.array(outline, np.int32)), (255,))


def _sunglasses(cover: Pixels, points: Floats, random: Random) -> None:
    down = points[MOUTH] - points[BRIDGE]
    length, degrees = float(np.hypot(*down)), math.degrees(math.atan2(-down[0], down[1]))
    extent = length * random.uniform(0.55, 0.75), length * random.uniform(0.35, 0.55)
    for eye in points[EYES].tolist():
        cv2.ellipse(cover, (eye, extent, degrees), (255,), -1)
    left, right = points[EYES].astype(int).tolist()
    cv2.line(cover, left, right, (255,))
