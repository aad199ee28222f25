"""What the scan network is shown, and how its answers are marked."""

from random import Random

import cv2
import numpy as np
from torch import Tensor

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts_training.phi.augment import Source, defocus, log_uniform, spoil, tilt
from faceparts_training.phi.contrast import GREY
from faceparts_training.phi.layouts import SCAN
from faceparts_training.phi.lesson import Batch, Examples
from faceparts_training.phi.losses import entropy, overlap_of
from faceparts_training.phi.networks import ScanNetwork, as_input
from faceparts_training.phi.sources import MinedWindows, Sources
from faceparts_training.placement import Placement, move_boxes
from faceparts_training.stages.cells import CellLabels, label_cells, label_cues

CROP, TILE = 128, SCAN.top_side
MOST_OVERFLOW = 1.4  # a face's size over its frame's: the top level must find such a one
WHOLE_CROPS, TILED_CROPS = 11, 13
FACE_SIZES, DISTANT_SIZES = (8, 54), (2.5, 8)
BACKGROUND, WEIGHT, OFFSETS = 0, 1, slice(2, 6)  # the columns of a cell's labels

Crop = tuple[Pixels, Floats, Floats]  # with its faces and its ignored regions


class ScanLesson:
    def __init__(self, sources: Sources, false_windows: MinedWindows | None = None) -> None:
        self.sources = sources
        self.false_windows = false_windows

    def examples(self, random: Random) -> Examples:
        crops = [self._whole(random) for _ in range(WHOLE_CROPS)]
        crops += [self._tiled(random) for _ in range(TILED_CROPS)]
        pixels, faces, ignored = zip(*crops, strict=True)
        grid = SCAN, (CROP // SCAN.stride,) * 2, faces, ignored
        return {
            "pixels": np.stack([spoil(crop, random, 0.7) for crop in pixels]),
            "faces": _by_cell(label_cells(*grid, (6.5, MOST_OVERFLOW * TILE))),
            "cues": _by_cell(label_cues(*grid)),
        }

    def loss(self, network: ScanNetwork, batch: Batch) -> Tensor:
        """Scores are drawn to their boxes' overlap, boxes to their faces, cues to tiny faces."""
        answers = network(as_input(batch["pixels"])).flatten(0, 2)
        faces, cues = batch["faces"].flatten(0, 1), batch["cues"].flatten(0, 1)
        overlap, distance = overlap_of(answers[:, 1:5], faces[:, OFFSETS])
        total = (
            _focal(answers[:, 0], faces, (overlap.detach() * 1.15).clamp(0.1, 1))
            + 2 * (faces[:, WEIGHT] * (1 - overlap + distance)).sum()
            + 0.25 * _focal(answers[:, 5], cues, 1)
        )
        return total / (faces[:, WEIGHT].sum() + 4)

    def _whole(self, random: Random) -> Crop:
        """A face with all that the network can see around it, or any part of a photo."""
        if (kind := random.random()) < 0.3:
            source = random.choice(self.sources.faceless if kind < 0.1 else self.sources.scenes)
            return _cut(
                source, source.anywhere(random), log_uniform(random, 0.2, 1.5), CROP, random
            )
        return self._face(random, CROP, distant=kind < 0.48)

    def _tiled(self, random: Random) -> Crop:
        """Four times the lessons for the same work, in as little room as a cued region has."""
        pixels = np.empty((CROP, CROP, 3), np.uint8)
        corners = (0, 0), (TILE, 0), (0, TILE), (TILE, TILE)
        labels = [_paste(self._tile(random), pixels, x, y) for x, y in corners]
        faces, ignored = map(np.concatenate, zip(*labels, strict=True))
        return pixels, faces, ignored

    def _tile(self, random: Random) -> Crop:
        if (kind := random.random()) < 0.2:
            return self._pasted(random)
        if kind < 0.45 and self.false_windows:
            source, box = self.false_windows.draw(self.sources, random)
            size = float(boxes.sizes(box))
            scale = log_uniform(random, min(size * 0.8, 12), min(size * 1.1, 44)) / size
            return _in_scene(source, box, scale, TILE, random)
        return self._face(random, TILE, distant=kind > 0.94)

    def _face(self, random: Random, side: int, distant: bool) -> Crop:
        source, row = self.sources.scene_face(random)
        face = source.photo.boxes[row]
        size = float(boxes.sizes(face))
        sizes = max(FACE_SIZES[0], min(size / 5, 10)), min(2 * size, FACE_SIZES[1])
        scale = log_uniform(random, *(DISTANT_SIZES if distant else sizes)) / size
        return _in_scene(source, face, scale, side, random)

    def _pasted(self, random: Random) -> Crop:
        """A small whole image, on grey, or on a photo as in a collage.

        Some hold no face, so that a seam is no sign of one.
        """
        pixels = np.full((TILE, TILE, 3), GREY, np.uint8)
        side = round(random.triangular(14, TILE, TILE))
        if random.random() < 0.4:
            source = random.choice(self.sources.faceless)
            pixels = source.cut(Placement(source.anywhere(random), 0.5, TILE), cv2.BORDER_REFLECT)
            side = round(log_uniform(random, 4, TILE))
        x, y = (random.choice([0, random.randint(0, TILE - side)]) for _ in "xy")
        return pixels, *_paste(self._close_up(random, side), pixels, x, y)

    def _close_up(self, random: Random, side: int) -> Crop:
        if (kind := random.random()) < 0.25:
            source = random.choice(self.sources.faceless)
            scale = side / min(source.width, source.height) * random.uniform(1, 2)
            return _cut(source, (source.width / 2, source.height / 2), scale, side, random)
        source, row = self.sources.scene_face(random)
        if kind < 0.75:
            source, row = random.choice(self.sources.portraits), 0
        face = source.photo.boxes[row]
        size = side * random.uniform(0.6, MOST_OVERFLOW)
        return _around(source, face, size / float(boxes.sizes(face)), side, random, 0.15, 0.25)


def _paste(crop: Crop, onto: Pixels, x: int, y: int) -> tuple[Floats, Floats]:
    """Gives its faces and its ignored regions where they now lie."""
    pixels, faces, ignored = crop
    side, shift = len(pixels), np.array([x, y, x, y])
    onto[y : y + side, x : x + side] = pixels
    inside = (np.abs(boxes.centres(faces) - side / 2) < side / 2).all(axis=1)
    ignored = boxes.clip(ignored, side, side)
    return faces[inside] + shift, ignored[boxes.areas(ignored) > 0] + shift


def _in_scene(source: Source, box: Floats, scale: float, side: int, random: Random) -> Crop:
    """Faces and false windows are blurred alike, or blur would be a sign of a face."""
    pixels, faces, ignored = _around(source, box, scale, side, random)
    return defocus(pixels, float(boxes.sizes(box)) * scale, random, 0.12), faces, ignored


def _around(
    source: Source,
    box: Floats,
    scale: float,
    side: int,
    random: Random,
    astray: float = 0.5,
    tilted: float = 0.1,
) -> Crop:
    """A crop with `box` up to `astray` of its side from its middle."""
    x, y = (
        c + random.triangular(-1, 1) * astray * side / scale for c in boxes.centres(box).tolist()
    )
    return _cut(source, (x, y), scale, side, random, tilted)


def _cut(
    source: Source,
    centre: tuple[float, float],
    scale: float,
    side: int,
    random: Random,
    tilted: float = 0.1,
) -> Crop:
    placement = Placement(centre, scale, side, tilt(random, tilted), random.random() < 0.5)
    photo = source.photo
    moved = move_boxes(placement.matrix()[None], np.concatenate([photo.boxes, photo.ignored]))
    border = cv2.BORDER_CONSTANT if random.random() < 0.7 else cv2.BORDER_REPLICATE
    pixels = source.cut(placement, border, random.choice([0, GREY, GREY, 255]))
    return pixels, moved[: len(photo.boxes)], moved[len(photo.boxes) :]


def _by_cell(labels: CellLabels) -> Floats:
    cells = np.zeros((len(labels.background), 6), np.float32)
    cells[:, BACKGROUND] = labels.background
    cells[labels.cells, WEIGHT], cells[labels.cells, OFFSETS] = labels.weights, labels.offsets
    return cells.reshape(WHOLE_CROPS + TILED_CROPS, -1, 6)


def _focal(logits: Tensor, cells: Tensor, wanted: Tensor | float) -> Tensor:
    targets, counted = (cells[:, WEIGHT] > 0) * wanted, cells[:, BACKGROUND] + 2 * cells[:, WEIGHT]
    return (entropy(logits, targets) * (logits.sigmoid() - targets).square() * counted).sum()
