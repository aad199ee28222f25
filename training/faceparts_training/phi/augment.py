"""Cuts training crops from photos, and spoils them as cameras and scanners do."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any

import cv2
import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts_training.photos import Photo

LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
GAMMAS = [(255 * (np.arange(256) / 255) ** g).astype(np.uint8) for g in np.geomspace(0.6, 2, 16)]
NOISE = np.random.default_rng(0).normal(128, 32, (512, 512, 3)).clip(0, 255).astype(np.uint8)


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
    return points @ matrices[:, :, :2].swapaxes(1, 2) + matrices[:, None, :, 2]


def move_boxes(matrices: Floats, faces: Floats) -> Floats:
    """A face is an ellipse: enclosing the turned corners of its box would overstate it."""
    extents = np.linalg.norm(matrices[:, :, :2] * boxes.extents(faces)[:, None], axis=2)
    return boxes.around(move_points(matrices, boxes.centres(faces)[:, None])[:, 0], extents)


class Source:
    """A photo decoded once, with halved copies so that shrinking it does not alias."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        image = photo.open()
        self.width, self.height = image.size
        self.octaves = [np.asarray(image.reduce(2**octave)) for octave in range(4)]

    def cut(self, placement: Placement, border: int = cv2.BORDER_REPLICATE) -> Pixels:
        octave = min(max(int(0.4 - math.log2(placement.scale)), 0), len(self.octaves) - 1)
        (a, b, x), (c, d, y) = placement.matrix().tolist()
        a, b, c, d = (value * 2**octave for value in (a, b, c, d))
        # OpenCV counts from the centre of the first pixel, and we count from its corner.
        matrix = np.array([[a, b, x + (a + b - 1) / 2], [c, d, y + (c + d - 1) / 2]])
        size = placement.side, placement.side
        return np.asarray(cv2.warpAffine(self.octaves[octave], matrix, size, borderMode=border))

    def anywhere(self, random: Random) -> tuple[float, float]:
        return random.uniform(0, self.width), random.uniform(0, self.height)


def log_uniform(random: Random, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def tilt(random: Random, share: float) -> float:
    """Degrees to turn a crop by: far for this `share` of them, and hardly for the rest."""
    return random.uniform(-55, 55) if random.random() < share else random.gauss(0, 4)


def spoil(crop: Any, random: Random, harshness: float = 1) -> Pixels:
    """Vary colour and light, and now and then blur, add noise or compress."""
    saturation = 0 if random.random() < 0.12 else random.uniform(0.6, 1.3)
    contrast = log_uniform(random, 0.25, 1) if random.random() < 0.15 else random.uniform(0.75, 1.25)
    cast = 0.25 if random.random() < 0.1 else 0.05
    colours = np.empty((3, 4))
    colours[:, :3] = LUMA + saturation * (np.eye(3) - LUMA)
    colours[:, :3] *= [[contrast * math.exp(random.gauss(0, cast))] for _ in range(3)]
    colours[:, 3] = (1 - contrast) * random.uniform(0, 160) + random.gauss(0, 6)
    if random.random() < 0.3:
        crop = cv2.LUT(crop, random.choice(GAMMAS))
    crop = cv2.transform(crop, colours)
    if random.random() < 0.15 * harshness:
        crop = cv2.GaussianBlur(crop, (5, 5), random.uniform(0.4, 1.2), None, random.uniform(0.4, 1.2))
    if random.random() < 0.2 * harshness:
        side, strength = len(crop), log_uniform(random, 2, 16) * min(contrast, 1) / 32
        x, y = random.randrange(len(NOISE) - side), random.randrange(len(NOISE) - side)
        crop = cv2.addWeighted(crop, 1, NOISE[y : y + side, x : x + side], strength, -128 * strength)
    if random.random() < 0.1 * harshness:
        jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, random.randint(30, 90)])[1]
        crop = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return np.asarray(crop)
