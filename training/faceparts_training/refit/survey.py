"""The base model's first look at a user's photos: what they can teach, and how boxes are drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image
from tqdm import tqdm

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.images import Picture
from faceparts.layout import Framing, TinyLayout
from faceparts.model import Model
from faceparts.query import Query
from faceparts.search import Search
from faceparts_training.errors import naming
from faceparts_training.photos import Photo

NEAR = 0.2  # the overlap of a window with a face that is boxed in another manner
FALSE_A_FACE = 5  # so many false windows teach as much as one face


@dataclass(frozen=True, kw_only=True)
class ReducedPhoto(Photo):
    """A photo and its labels at the size at which the service would search it."""

    reduction: int

    @classmethod
    def of(cls, photo: Photo, reduction: int) -> Self:
        faces, points, ignored = (x / reduction for x in (photo.boxes, photo.points, photo.ignored))
        return cls(
            photo.path, faces, photo.poses, points, photo.sights, ignored, reduction=reduction
        )

    def open(self) -> Image.Image:
        with naming(self.path):
            return Picture(self.path).decode(self.reduction)


@dataclass(frozen=True)
class Survey:
    photos: list[ReducedPhoto]
    windows: int
    false_windows: int
    offsets: Floats  # of each face that the scan found, from its window
    too_small: int  # faces under `min_face`

    @classmethod
    def take(cls, base: Model, query: Query, photos: Sequence[Photo], most_windows: int) -> Self:
        """Of as many of `photos` as it takes to reach `most_windows`."""
        seen, offsets, count, false, too_small = [], [], 0, 0, 0
        layout, limits = base.manifest.scan, base.manifest.thresholds
        for photo in tqdm(photos, "survey", delay=2, disable=None):
            picture = Picture(photo.path)
            search = Search(base, query, picture.width, picture.height)
            seen.append(reduced := ReducedPhoto.of(photo, search.reduction))
            pyramid = layout.pyramid(reduced.open())
            windows, _ = base.scan(pyramid, 0, limits.scan, limits.scan_overlap)
            offsets.append(_offsets(reduced.boxes, windows))
            false += int(reduced.is_background(windows).sum())
            too_small += int((boxes.sizes(photo.boxes) < search.min_face).sum())
            if (count := count + len(windows)) >= most_windows:
                break
        return cls(seen, count, false, np.concatenate(offsets), too_small)

    @property
    def faces(self) -> int:
        return sum(len(photo.boxes) for photo in self.photos)

    @property
    def worth(self) -> float:
        """For telling faces from the rest, in photos of one face. A photo's faces are alike."""
        faces = sum(math.sqrt(len(photo.boxes)) for photo in self.photos)
        return min(faces, self.false_windows / FALSE_A_FACE)


@dataclass(frozen=True)
class BoxStyle:
    """How a user's boxes differ from the scan's: with the hair, say, or without the forehead."""

    shift: Floats  # in sizes of the scan's box
    growth: float

    @classmethod
    def of(cls, survey: Survey) -> Self:
        offsets = survey.offsets
        return cls(np.median(offsets[:, :2], axis=0), math.exp(np.median(offsets[:, 2:].mean(1))))

    def framing[Layout: Framing](self, base: Layout) -> Layout:
        """The boxes grow and the context shrinks, so that Φ sees the windows that it knows."""
        changes = {"context": base.context / self.growth}
        if isinstance(base, TinyLayout):
            changes["largest_face"] = base.largest_face * self.growth
        return base.model_copy(update=changes)

    def undone(self, faces: Floats) -> Floats:
        shifts = self.shift * boxes.sizes(faces)[:, None] / self.growth
        return boxes.around(boxes.centres(faces) - shifts, boxes.extents(faces) / self.growth)


def _offsets(faces: Floats, windows: Floats) -> Floats:
    """From each face's surest window: the one that fits best would agree with any style."""
    near = boxes.overlaps(faces, windows) >= NEAR
    if not near.any():
        return np.empty((0, 4))
    found = near.any(axis=1)
    own = windows[near[found].argmax(axis=1)]
    return boxes.encode(faces[found], boxes.centres(own), boxes.sizes(own))
