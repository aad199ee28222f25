"""Labelled photos mirrored, scaled and turned, so that a few hundred go further."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from faceparts import rotation
from faceparts.anatomy import MIRRORED, MIRRORED_POSE
from faceparts_training.photos import Photo
from faceparts_training.placement import Placement, move_boxes, move_pixels, move_points

TURNED_SHARE, FARTHEST_TURN = 0.2, 50


@dataclass(frozen=True)
class Variant:
    image: Image.Image
    photo: Photo  # with its labels moved to match


def variants(
    photos: Sequence[Photo],
    copies: int,
    seed: int,
    task: str,
    scales: tuple[float, float] = (0.75, 1.25),
) -> Iterator[Variant]:
    """Each photo as it is, and then `copies - 1` variations of it."""
    random = Random(seed)
    for photo in tqdm(photos, task, mininterval=1, disable=None):
        image = photo.open()
        yield Variant(image, photo)
        for copy in range(1, copies):
            yield _varied(image, photo, random.uniform(*scales), copy % 2 == 1, random)


def _varied(
    image: Image.Image, photo: Photo, scale: float, mirrored: bool, random: Random
) -> Variant:
    degrees = random.uniform(-FARTHEST_TURN, FARTHEST_TURN) * (random.random() < TURNED_SHARE)
    size = [max(round(side * scale), 1) for side in image.size]
    matrix = Placement((image.width / 2, image.height / 2), scale, 0, degrees, mirrored).matrix()
    matrix[:, 2] += np.divide(size, 2)
    pixels = move_pixels(matrix, np.asarray(image), size, cv2.BORDER_REPLICATE)
    order, signs = (MIRRORED, MIRRORED_POSE) if mirrored else (slice(None), np.ones(3))
    moved = replace(
        photo,
        boxes=move_boxes(matrix[None], photo.boxes),
        ignored=move_boxes(matrix[None], photo.ignored),
        poses=rotation.turn(photo.poses * signs, np.full(len(photo.poses), degrees)),
        points=move_points(matrix[None], photo.points[:, order]),
        sights=photo.sights[:, order],
    )
    return Variant(Image.fromarray(pixels), moved)
