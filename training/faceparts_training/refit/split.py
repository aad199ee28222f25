"""Deals a user's photos into those that fit, those that calibrate and those that judge."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

from faceparts_training.coco import LabelledPhoto
from faceparts_training.errors import TooLittleData

FEWEST_PHOTOS = 20
TELLING_BYTES = 1 << 18  # with its size, these tell one photo from another


@dataclass(frozen=True)
class Split:
    """Three fifths, a fifth and a fifth, each in a random order."""

    fitting: list[LabelledPhoto]
    calibration: list[LabelledPhoto]
    held_out: list[LabelledPhoto]

    @classmethod
    def of(cls, photos: Sequence[LabelledPhoto], seed: int) -> Self:
        """Copies of one photo stay together, or the judging would reward learning by heart."""
        origins = defaultdict(list)
        for photo in photos:
            origins[_origin(photo)].append(photo)
        random, groups = Random(seed), [origins[origin] for origin in sorted(origins)]
        if (with_faces := sum(map(_has_faces, groups))) < FEWEST_PHOTOS:
            raise TooLittleData(
                f"The labels have faces on {with_faces} different photos, and a refit needs "
                f"{FEWEST_PHOTOS}: fewer can neither improve a model nor show that. Label more."
            )
        random.shuffle(groups)
        groups.sort(key=lambda group: not _has_faces(group))
        held_out, calibration, *fitting = (
            [photo for group in groups[start::5] for photo in group] for start in range(5)
        )
        parts = [photo for fifth in fitting for photo in fifth], calibration, held_out
        return cls(*(random.sample(part, len(part)) for part in parts))


def _has_faces(group: list[LabelledPhoto]) -> bool:
    return any(len(photo.boxes) for photo in group)


def _origin(photo: LabelledPhoto) -> str:
    """Not the file's name, which cameras and video tools repeat."""
    original, is_roboflow, _ = photo.path.name.partition(".rf.")
    if is_roboflow:  # its augmented copies differ only after this mark
        return original
    with photo.path.open("rb") as file:
        return f"{hashlib.sha256(file.read(TELLING_BYTES)).hexdigest()}{photo.path.stat().st_size}"
