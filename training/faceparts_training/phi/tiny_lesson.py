"""What the network for tiny faces is shown, and how its answers are marked."""

import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts_training.phi.augment import Source, defocus, log_uniform, spoil, tilt, zoom
from faceparts_training.phi.layouts import TINY
from faceparts_training.phi.networks import TinyNetwork, as_input
from faceparts_training.phi.scan_lesson import overlap_of
from faceparts_training.phi.sources import FalseWindows, Sources
from faceparts_training.placement import Placement, move_boxes

FACES, NON_FACES = 88, 72
SIZES = 8, 1.1 * TINY.largest_face


@dataclass(frozen=True)
class TinyLesson:
    sources: Sources
    false_windows: FalseWindows | None = None

    def loss(self, network: TinyNetwork, random: Random) -> Tensor:
        pixels, truths = self._batch(random)
        answers = network.train()(as_input(pixels))
        is_face = (torch.arange(len(answers)) < FACES) * 0.99 + 0.005
        overlap, distance = overlap_of(answers[:FACES, 1:] / 2, torch.from_numpy(truths).float())
        entropy = functional.binary_cross_entropy_with_logits(answers[:, 0], is_face)
        total: Tensor = entropy + 1.5 * (1 - overlap + distance).mean()
        return total

    def sample(self, random: Random, batches: int) -> Pixels:
        return np.concatenate([self._batch(random)[0] for _ in range(batches)])

    def _batch(self, random: Random) -> tuple[Pixels, Floats]:
        """The windows, faces first, and those faces' encoded boxes."""
        drawn = [self.sources.scene_face(random) for _ in range(FACES)]
        faces = [(source, source.photo.boxes[row]) for source, row in drawn]
        others = [self._non_face(random) for _ in range(NON_FACES)]
        pixels, matrices = zip(*(_window(*shown, random) for shown in faces + others), strict=True)
        moved = move_boxes(np.stack(matrices[:FACES]), np.stack([box for _, box in faces]))
        return np.stack(pixels), boxes.encode(moved, np.full(2, 0.5), np.ones(FACES))

    def _non_face(self, random: Random) -> tuple[Source, Floats]:
        if self.false_windows and random.random() < 0.95:
            return self.false_windows.draw(self.sources, random)
        source, extent = random.choice(self.sources.faceless), log_uniform(random, *SIZES)
        return source, boxes.around(np.array(source.anywhere(random)), np.full(2, extent))


def _window(source: Source, box: Floats, random: Random) -> tuple[Pixels, Floats]:
    """Placed as roughly as the scan would, with the matrix from the photo to a unit square."""
    size = float(boxes.sizes(box))
    shown = max(size * zoom(random), SIZES[0])
    shown = shown if shown < SIZES[1] else log_uniform(random, 11, SIZES[1])
    error = (0.04 + 0.6 / shown) * (1.8 if random.random() < 0.2 else 1)
    x, y = (c + random.gauss(0, error * size) for c in boxes.centres(box).tolist())
    guess = shown * math.exp(random.gauss(0, 1.5 * error))
    side = round(max(guess * TINY.context, TINY.least_side))
    placement = Placement((x, y), shown / size, side, tilt(random, 0.06), random.random() < 0.5)
    crop = spoil(defocus(source.cut(placement), shown, random, 0.2), random, 0.5)
    pixels = cv2.resize(crop, (TINY.size, TINY.size), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(pixels), placement.matrix() / side
