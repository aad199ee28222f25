"""The training photos in memory, sorted by what each is good for."""

import math
from dataclasses import dataclass
from functools import cached_property
from random import Random

import numpy as np
from tqdm import tqdm

from faceparts import boxes
from faceparts.arrays import Floats, Integers
from faceparts_training.columns import Columns
from faceparts_training.phi.augment import Source
from faceparts_training.photos import Photo, Sight

PORTRAIT_FILL = 0.3  # a lone face that covers this much of its photo comes without surroundings
SMALLEST_FACE = 6

SourceFace = tuple[Source, int]


class Sources:
    def __init__(self, photos: list[Photo]) -> None:
        sources = [Source(photo) for photo in tqdm(photos, "decode", disable=None)]
        self.portraits = [source for source in sources if _is_portrait(source)]
        self.scenes = [source for source in sources if not _is_portrait(source)]
        self.faceless = [s for s in self.scenes if not len(s.photo.boxes) + len(s.photo.ignored)]
        self._faces = [
            (source, int(row))
            for source in self.scenes
            for row in np.flatnonzero(boxes.sizes(source.photo.boxes) >= SMALLEST_FACE)
        ]
        self._odds = np.cumsum([_odds(*face) for face in self._faces]).tolist()
        self._portrait_odds = np.cumsum([_rarity(s.photo) for s in self.portraits]).tolist()

    def portrait(self, random: Random) -> SourceFace:
        return random.choices(self.portraits, cum_weights=self._portrait_odds)[0], 0

    def scene_face(self, random: Random) -> SourceFace:
        return random.choices(self._faces, cum_weights=self._odds)[0]


@dataclass(frozen=True)
class MinedWindows(Columns):
    """Boxes that the scan proposed, with how often to show each."""

    scenes: Integers
    boxes: Floats
    odds: Floats

    def __len__(self) -> int:
        return len(self.odds)

    def draw(self, sources: Sources, random: Random) -> tuple[Source, Floats]:
        (row,) = random.choices(range(len(self)), cum_weights=self._running_odds)
        return sources.scenes[self.scenes[row]], self.boxes[row]

    def draw_with_face(self, sources: Sources, random: Random) -> tuple[Source, int, Floats]:
        """For windows that lie on a face: its row comes before the box."""
        source, box = self.draw(sources, random)
        return source, int(boxes.overlaps(box[None], source.photo.boxes).argmax()), box

    @cached_property
    def _running_odds(self) -> list[float]:
        return list(np.cumsum(self.odds).tolist())


def crowd_odds(photo: Photo) -> float:
    """A crowd's faces are alike, so each counts for less."""
    return math.pow(max(len(photo.boxes), 1), -0.35)


def _odds(source: Source, row: int) -> float:
    """Narrow faces, in profile, are rare."""
    width, height = boxes.extents(source.photo.boxes[row])
    return crowd_odds(source.photo) * (2.5 if width < 0.62 * height else 1)


def _rarity(portrait: Photo) -> float:
    """Profiles hold most of the error in pose, and really covered components are few."""
    yaw, covered = abs(portrait.poses[0, 0]), (portrait.sights[0] == Sight.HIDDEN).any()
    return 2.2 if yaw > 50 or (covered and yaw < 30) else 1


def _is_portrait(source: Source) -> bool:
    areas = boxes.areas(source.photo.boxes)
    return len(areas) == 1 and bool(areas[0] > PORTRAIT_FILL * source.width * source.height)
