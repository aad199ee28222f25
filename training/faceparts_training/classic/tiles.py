"""Every labelled face on a small tile of its own, so that thousands can be scanned in seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image
from tqdm import tqdm

from faceparts import boxes, rotation
from faceparts.arrays import Floats, Integers, Pixels
from faceparts.pyramid import Pyramid
from faceparts.scan import Scan
from faceparts_training.classic.grey import SIDE, WINDOW
from faceparts_training.classic.scan import ASPECT
from faceparts_training.classic.windows import cut
from faceparts_training.columns import Columns
from faceparts_training.phi.augment import Source, log_uniform
from faceparts_training.photos import Photo, Sight
from faceparts_training.placement import Placement, move_boxes, move_points
from faceparts_training.variants import Variant

TILE = 80
FACE = SIDE / WINDOW.context  # the size of a face that fits the middle window of its tile
SMALLEST_FACE = 22  # pixels of its photo: a smaller one is a blur in a 20×20 patch
# How far a face may lie from the scan's nearest cell: in sizes, as a factor, and in degrees.
SHIFT, STRETCH, TURN = 0.07, 1.12, 4
BORDERS = cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT
TILES_ACROSS = 8  # a sheet


@dataclass(frozen=True)
class Tiles(Columns):
    """A row a face, which lies about the middle of its tile. The labels are as a `Photo`'s."""

    pixels: Pixels
    boxes: Floats
    poses: Floats
    points: Floats
    sights: Integers

    @classmethod
    def of(cls, photos: Sequence[Photo], seed: int) -> Self:
        """Faces under masks are left out: pixels cannot tell them from other things."""
        random, rows = Random(seed), []
        for photo in tqdm(photos, "faces", mininterval=1, disable=None):
            masked = np.isnan(photo.poses[:, 0]) & (photo.sights == Sight.HIDDEN).any(axis=1)
            if len(faces := np.flatnonzero((boxes.sizes(photo.boxes) >= SMALLEST_FACE) & ~masked)):
                source = Source(photo)
                rows += [_tile(source, face, random) for face in faces.tolist()]
        random.shuffle(rows)
        return cls(*(np.array(column) for column in zip(*rows, strict=True)))

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def windows(self) -> Pixels:
        margin = (TILE - SIDE) // 2
        return self.pixels[:, margin:-margin, margin:-margin]

    @property
    def offsets(self) -> Floats:
        """Each face's x, y and log size against its middle window's."""
        shifts = (boxes.centres(self.boxes) - TILE / 2) / FACE
        return np.column_stack([shifts, np.log(boxes.sizes(self.boxes) / FACE)])

    def sheets(self, weight: float = 1) -> Iterator[Variant]:
        """The tiles side by side, as labelled photos."""
        for start in tqdm(range(0, len(self), TILES_ACROSS**2), "sheets", disable=None):
            tiles = self[start : start + TILES_ACROSS**2]
            sheet = Image.new("RGB", (TILES_ACROSS * TILE,) * 2)
            corners = TILE * np.column_stack(np.divmod(np.arange(len(tiles)), TILES_ACROSS))
            for pixels, (x, y) in zip(tiles.pixels, corners.tolist(), strict=True):
                sheet.paste(Image.fromarray(pixels), (x, y))
            faces, points = tiles.boxes + np.tile(corners, 2), tiles.points + corners[:, None]
            labels = Photo(Path(), faces, tiles.poses, points, tiles.sights, faces[:0], weight)
            yield Variant(sheet, labels)


class SheetScan(Scan):
    """The scan, for just those windows of a sheet that lie on a tile's face."""

    def __call__(
        self, pyramid: Pyramid, min_face: float, threshold: float, overlap: float
    ) -> tuple[Floats, Floats]:
        found, scores = super().__call__(pyramid, FACE / STRETCH**2, threshold, overlap)
        on_tile = found - np.tile(boxes.centres(found) // TILE * TILE, 2)
        usual = boxes.around(np.full((1, 2), TILE / 2), FACE * ASPECT ** np.array([-0.5, 0.5]))
        near = boxes.overlaps(on_tile, usual)[:, 0] > 0.5
        return found[near], scores[near]

    def levels(self, pyramid: Pyramid, min_face: float) -> range:
        return super().levels(pyramid, min_face)[: self.layout.levels_per_octave + 1]


def _tile(source: Source, row: int, random: Random) -> tuple[Any, ...]:
    photo, one = source.photo, slice(row, row + 1)
    size, centre = float(boxes.sizes(photo.boxes[row])), boxes.centres(photo.boxes[row]).tolist()
    x, y = (place + size * random.uniform(-SHIFT, SHIFT) for place in centre)
    scale = FACE / size * log_uniform(random, 1 / STRETCH, STRETCH)
    placement = Placement((x, y), scale, TILE, random.gauss(0, TURN))
    matrix = placement.matrix()[None]
    return (
        cut(source, placement, random.choice(BORDERS)),
        move_boxes(matrix, photo.boxes[one])[0],
        rotation.turn(photo.poses[one], np.array([placement.degrees]))[0],
        move_points(matrix, photo.points[one])[0],
        photo.sights[row],
    )
