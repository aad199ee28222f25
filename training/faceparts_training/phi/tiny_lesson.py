"""What the network for tiny faces is shown, and how its answers are marked."""

from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
from torch import Tensor

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts_training.phi import windows
from faceparts_training.phi.augment import Source, defocus, log_uniform, spoil, tilt, zoom
from faceparts_training.phi.layouts import TINY
from faceparts_training.phi.lesson import Batch, Examples
from faceparts_training.phi.losses import entropy, mean_where, overlap_of
from faceparts_training.phi.networks import TinyNetwork, as_input
from faceparts_training.phi.sources import FalseWindows, Sources
from faceparts_training.placement import Placement

FACES, NON_FACES = 88, 72
SIZES = 7, 1.1 * TINY.largest_face


@dataclass(frozen=True)
class TinyLesson:
    sources: Sources
    false_windows: FalseWindows | None = None

    def examples(self, random: Random) -> Examples:
        drawn = [self.sources.scene_face(random) for _ in range(FACES)]
        shown = [(source, source.photo.boxes[row]) for source, row in drawn]
        shown += [self._non_face(random) for _ in range(NON_FACES)]
        pixels, placements = zip(*(_window(*each, random) for each in shown), strict=True)
        return {
            "pixels": np.stack(pixels),
            "is_face": np.arange(len(shown)) < FACES,
            "box": windows.encoded([box for _, box in shown], list(placements)),
        }

    def loss(self, network: TinyNetwork, batch: Batch) -> Tensor:
        answers, is_face = network(as_input(batch["pixels"])), batch["is_face"]
        overlap, distance = overlap_of(answers[:, 1:] / 2, batch["box"])
        face_loss = entropy(answers[:, 0], is_face * 0.99 + 0.005).mean()
        return face_loss + 1.5 * mean_where(1 - overlap + distance, is_face)

    def _non_face(self, random: Random) -> tuple[Source, Floats]:
        if self.false_windows and random.random() < 0.95:
            return self.false_windows.draw(self.sources, random)
        source, extent = random.choice(self.sources.faceless), log_uniform(random, *SIZES)
        return source, boxes.around(np.array(source.anywhere(random)), np.full(2, extent))


def _window(source: Source, box: Floats, random: Random) -> tuple[Pixels, Placement]:
    """Placed as roughly as the scan would."""
    size = float(boxes.sizes(box))
    shown = max(size * zoom(random), SIZES[0])
    shown = shown if shown < SIZES[1] else log_uniform(random, 8, SIZES[1])
    error, scale = (0.04 + 0.6 / shown) * (1.8 if random.random() < 0.2 else 1), shown / size
    centre, guess = windows.misplaced(box, error, random)
    side = round(max(guess * scale * TINY.context, TINY.least_side))
    placement = Placement(centre, scale, side, tilt(random, 0.06), random.random() < 0.5)
    crop = windows.cut(source, placement, TINY, cv2.BORDER_REPLICATE)
    crop = spoil(defocus(crop, shown, random, 0.2), random, 0.5)
    return windows.sampled(crop, TINY), placement
