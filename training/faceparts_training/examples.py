"""Windows on labelled photos, with their Φ: what stages 2 to 6 learn from."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from faceparts import boxes
from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats, Integers, Pixels
from faceparts.layout import Framing, ScanLayout
from faceparts.pyramid import Pyramid
from faceparts.scan import Scan
from faceparts_training.columns import Columns
from faceparts_training.photos import NEAR_FACE, Photo, Sight
from faceparts_training.variants import Variant

ON_FACE = 0.4  # a window with this overlap is a face; one between it and background is neither
JITTER = 0.06  # of a face's size: about the scan's error

Phi = Callable[[Pixels], Sequence[Floats]]  # windows to their vectors and maps


@dataclass(frozen=True)
class Examples(Columns):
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
    faces: Floats  # the labelled box, which a window has even if it is only near the face
    poses: Floats
    points: Floats  # from -0.5 to 0.5 across the window
    sights: Integers

    @property
    def offsets(self) -> Floats:
        """The labelled boxes, as a regressor should give them."""
        return boxes.encode(self.faces, boxes.centres(self.windows), self.sides)

    def overlaps(self, guesses: Floats) -> Floats:
        """Of each row's guess with its labelled box, or NaN."""
        pairs = zip(guesses[:, None], self.faces[:, None], strict=True)
        return np.array([boxes.overlaps(*pair).item() for pair in pairs])


def collect(
    variants: Iterable[Variant],
    scan: Scan,
    threshold: float,
    overlap: float,
    phi: Phi,
    layout: Framing,
) -> Examples:
    return _collect(
        variants,
        lambda pyramid, _: scan(pyramid, 0, threshold, overlap),
        phi,
        layout,
        scan.layout,
    )


def around_labels(
    variants: Iterable[Variant], phi: Phi, layout: Framing, scan: ScanLayout, seed: int
) -> Examples:
    """A window near each labelled face, with no scan.

    On a tight crop the scan errs with the pose, as it does on no whole photo, and a regressor that
    learned from its windows would learn that too.
    """
    random = np.random.default_rng(seed)

    def jittered(_: Pyramid, photo: Photo) -> tuple[Floats, Floats]:
        shifts, growths = np.split(random.normal(0, JITTER, (len(photo.boxes), 3)), [2], axis=1)
        centres = boxes.centres(photo.boxes) + shifts * boxes.sizes(photo.boxes)[:, None]
        windows = boxes.around(centres, boxes.extents(photo.boxes) * np.exp(1.5 * growths))
        return windows.astype(np.float32), np.full(len(windows), np.nan)

    return _collect(variants, jittered, phi, layout, scan)


def _collect(
    variants: Iterable[Variant],
    propose: Callable[[Pyramid, Photo], tuple[Floats, Floats]],
    phi: Phi,
    layout: Framing,
    scan: ScanLayout,
) -> Examples:
    parts = []
    for number, variant in enumerate(variants):
        pyramid, photo = scan.pyramid(variant.image), variant.photo
        windows, scores = propose(pyramid, photo)
        if len(windows):
            centres, sides = boxes.centres(windows), layout.sides(windows)
            is_face, faces, poses, points, sights = labels_at(photo, windows)
            columns: tuple[Any, ...] = (
                *(np.full(len(windows), number), windows, sides, scores),
                *phi(layout.cut(pyramid, centres, sides)),
                *(np.full(len(windows), photo.weight), is_face, photo.is_background(windows)),
                *(faces, poses, (points - centres[:, None]) / sides[:, None, None], sights),
            )
            parts.append(Examples(*columns))
    return Examples.joined(parts)


def labels_at(photo: Photo, windows: Floats) -> tuple[Flags, Floats, Floats, Floats, Integers]:
    """Whether each is a face, and its box, pose, points and sights, as `Examples` holds them."""
    overlaps = boxes.overlaps(windows, photo.boxes)

    def matched(labels: Any, missing: float, least: float = ON_FACE) -> Any:
        """The extra row stands for no face."""
        rows = np.pad(overlaps, ((0, 0), (0, 1)), constant_values=least).argmax(axis=1)
        return np.concatenate([labels, np.full((1, *labels.shape[1:]), missing, labels.dtype)])[
            rows
        ]

    sights = matched(photo.sights.reshape(-1, len(COMPONENTS)), Sight.UNKNOWN)
    sights[photo.is_background(windows)] = Sight.HIDDEN
    faces = matched(photo.boxes, np.nan, NEAR_FACE)
    poses, points = matched(photo.poses, np.nan), matched(photo.points, np.nan)
    return overlaps.max(axis=1, initial=0) >= ON_FACE, faces, poses, points, sights
