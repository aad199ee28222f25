"""Labelled photos, and the share of them that each part of training may see."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum
from pathlib import Path

import numpy as np
from PIL import Image

from faceparts import boxes
from faceparts.arrays import Flags, Floats, Integers
from faceparts.images import Picture

NEAR_FACE = 0.25  # a box with this overlap is no background


class Sight(IntEnum):
    """What the labels say of one component."""

    UNKNOWN = 0
    HIDDEN = 1  # covered, or turned away
    VISIBLE = 2


@dataclass(frozen=True)
class Photo:
    """One image and its faces, a row each. A label that is missing is NaN."""

    path: Path
    boxes: Floats  # (n, 4)
    poses: Floats  # (n, 3)
    points: Floats  # (n, 14, 2)
    sights: Integers  # (n, 14)
    ignored: Floats  # (m, 4): neither face nor background
    weight: float = 1  # how much it counts when scores are calibrated

    def open(self) -> Image.Image:
        return Picture(self.path).decode()

    def is_background(self, windows: Floats) -> Flags:
        """Which boxes are clear of every face and every ignored region."""
        on_face = boxes.overlaps(windows, np.concatenate([self.boxes, self.ignored])) >= NEAR_FACE
        ignored = boxes.shared_areas(windows, self.ignored) > 0.4 * boxes.areas(windows)[:, None]
        return np.asarray(~(on_face.any(axis=1) | ignored.any(axis=1)))


class Share(Enum):
    """Percentiles of a hash of the file's name, so that no photo moves when others are added.

    Φ tells faces better than it should on its own photos, and so does each stage on its own.
    """

    FEATURES = range(87)
    STAGES = range(87, 94)
    CALIBRATION = range(94, 100)


def share(photos: Iterable[Photo], *shares: Share) -> list[Photo]:
    wanted = {percentile for part in shares for percentile in part.value}
    return [photo for photo in photos if _percentile(photo) in wanted]


def is_held_out(photo: Photo) -> bool:
    """The shipped models never see these faceless photos, which measure their false faces."""
    return not len(photo.boxes) + len(photo.ignored) and _percentile(photo) < 15


def _percentile(photo: Photo) -> int:
    return zlib.crc32(photo.path.name.encode()) % 100
