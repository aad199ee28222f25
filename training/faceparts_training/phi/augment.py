"""Cuts training crops from photos, and spoils them as cameras and scanners do."""

import math
from random import Random
from typing import Any

import cv2
import numpy as np

from faceparts.arrays import Floats, Pixels
from faceparts_training.photos import Photo
from faceparts_training.placement import Placement, move_pixels

LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
GAMMAS = [(255 * (np.arange(256) / 255) ** g).astype(np.uint8) for g in np.geomspace(0.6, 2, 16)]
NOISE = np.random.default_rng(0).normal(128, 32, (512, 512, 3)).clip(0, 255).astype(np.uint8)


class Source:
    """A photo decoded once, with halved copies so that shrinking it does not alias."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        image = photo.open()
        self.width, self.height = image.size
        self.octaves = [np.asarray(image.reduce(2**octave)) for octave in range(4)]

    def cut(
        self, placement: Placement, border: int = cv2.BORDER_REPLICATE, fill: int = 0
    ) -> Pixels:
        octave = self._octave(placement)
        matrix = placement.matrix() * (2**octave, 2**octave, 1)
        return move_pixels(matrix, self.octaves[octave], [placement.side] * 2, border, fill)

    def cut_at(self, placement: Placement, places: Floats, border: int) -> Pixels:
        """With rows and columns at any `places`, in pixels from the middle of the crop."""
        octave = self._octave(placement)
        back = placement.matrix()[:, :2].T / (placement.scale**2 * 2**octave)
        xs, ys = (
            across * places + (down * places + (float(middle) / 2**octave - 0.5))[:, None]
            for (across, down), middle in zip(back.tolist(), placement.centre, strict=True)
        )
        return np.asarray(cv2.remap(self.octaves[octave], xs, ys, cv2.INTER_LINEAR, None, border))

    def _octave(self, placement: Placement) -> int:
        return min(max(int(0.4 - math.log2(placement.scale)), 0), len(self.octaves) - 1)

    def anywhere(self, random: Random) -> tuple[float, float]:
        return random.uniform(0, self.width), random.uniform(0, self.height)


def log_uniform(random: Random, low: float, high: float) -> float:
    return low * math.pow(high / low, random.random())


def tilt(random: Random, share: float) -> float:
    """Degrees to turn a crop by: far for this `share` of them, and hardly for the rest."""
    return random.uniform(-55, 55) if random.random() < share else random.gauss(0, 4)


def zoom(random: Random) -> float:
    """Often over one: the photos were scaled down, so their faces are sharper than a camera's."""
    return random.uniform(1.2, 2) if random.random() < 0.2 else random.uniform(0.8, 1.2)


def defocus(crop: Pixels, face_size: float, random: Random, share: float) -> Pixels:
    """This `share` of crops is blurred, as a face behind the photo's subject is."""
    if random.random() >= share:
        return crop
    return np.asarray(cv2.GaussianBlur(crop, (0, 0), face_size * random.uniform(0.025, 0.085)))


def spoil(crop: Any, random: Random, harshness: float = 1) -> Pixels:
    """Vary colour and light, and now and then blur, add noise or compress."""
    saturation = 0 if random.random() < 0.12 else random.uniform(0.6, 1.3)
    contrast = (
        log_uniform(random, 0.25, 1) if random.random() < 0.15 else random.uniform(0.75, 1.25)
    )
    cast = 0.25 if random.random() < 0.1 else 0.05
    colours = np.empty((3, 4))
    colours[:, :3] = LUMA + saturation * (np.eye(3) - LUMA)
    colours[:, :3] *= [[contrast * math.exp(random.gauss(0, cast))] for _ in range(3)]
    colours[:, 3] = (1 - contrast) * random.uniform(0, 160) + random.gauss(0, 6)
    if random.random() < 0.3:
        crop = cv2.LUT(crop, random.choice(GAMMAS))
    crop = cv2.transform(crop, colours)
    if random.random() < 0.15 * harshness:
        crop = cv2.GaussianBlur(
            crop, (5, 5), random.uniform(0.4, 1.2), None, random.uniform(0.4, 1.2)
        )
    if random.random() < 0.2 * harshness:
        side, strength = len(crop), log_uniform(random, 2, 16) * min(contrast, 1) / 32
        x, y = random.randrange(len(NOISE) - side), random.randrange(len(NOISE) - side)
        crop = cv2.addWeighted(
            crop, 1, NOISE[y : y + side, x : x + side], strength, -128 * strength
        )
    if random.random() < 0.1 * harshness:
        jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, random.randint(30, 90)])[1]
        crop = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return np.asarray(crop)
