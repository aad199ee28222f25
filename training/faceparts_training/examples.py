"""The windows that the real scan proposes on labelled photos: what stages 2 to 6 learn from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from faceparts import boxes
from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats, Integers
from faceparts.layout import WindowLayout
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts_training.photos import Photo, Sight
from faceparts_training.variants import Variant

ON_FACE = 0.4  # a window with this overlap is a face; one between it and background is neither


@dataclass(frozen=True)
class Examples:
    """A row a window. Its labels are those of the face that it overlaps most, or NaN."""

    images: Integers
    windows: Floats
    sides: Floats
    scan_scores: Floats
    vectors: Floats
    maps: Floats
    weights: Floats
    is_face: Flags
    is_background: Flags
    faces: Floats  # the labelled box
    poses: Floats
    points: Floats  # from -0.5 to 0.5 across the window
    sights: Integers

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def collect(
    variants: Iterable[Variant],
    scan: Scan,
    threshold: float,
    overlap: float,
    phi: Graph,
    layout: WindowLayout,
) -> Examples:
    parts = []
    for number, variant in enumerate(variants):
        pyramid, photo = Pyramid(variant.image, 1, scan.layout.levels_per_octave), variant.photo
        windows, scores = scan(pyramid, 0, threshold, overlap)
        if len(windows):
            centres, sides = boxes.centres(windows), layout.sides(windows)
            is_face, faces, poses, points, sights = _labels(photo, windows)
            columns: tuple[Any, ...] = (
                *(np.full(len(windows), number), windows, sides, scores),
                *phi(pyramid.windows(centres, sides, layout.size)),
                *(np.full(len(windows), photo.weight), is_face, photo.is_background(windows)),
                *(faces, poses, (points - centres[:, None]) / sides[:, None, None], sights),
            )
            parts.append(Examples(*columns))
    return Examples.joined(parts)


def _labels(photo: Photo, windows: Floats) -> tuple[Flags, Floats, Floats, Floats, Integers]:
    overlaps = np.pad(
        boxes.overlaps(windows, photo.boxes), ((0, 0), (0, 1)), constant_values=ON_FACE
    )
    match = overlaps.argmax(axis=1)  # the extra column stands for no face

    def matched(labels: Any, missing: float) -> Any:
        return np.concatenate([labels, np.full((1, *labels.shape[1:]), missing, labels.dtype)])[
            match
        ]

    sights = matched(photo.sights.reshape(-1, len(COMPONENTS)), Sight.UNKNOWN)
    sights[photo.is_background(windows)] = Sight.HIDDEN
    faces, poses, points = (matched(x, np.nan) for x in (photo.boxes, photo.poses, photo.points))
    return match < len(photo.boxes), faces, poses, points, sights
