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
from faceparts_training.phi.sources import MinedWindows, Sources
from faceparts_training.placement import Placement

FACES, NON_FACES = 88, 72
SIZES = 7, 1.1 * TINY.largest_face
POOR_SHARE = 0.25  # of the faces: those shown as the scan really misjudged them

Shown = tuple[Pixels, Placement, Floats]  # a window, where it lies, and its face's box


@dataclass(frozen=True)
class TinyLesson:
    sources: Sources
    false_windows: MinedWindows | None = None
    poor_windows: MinedWindows | None = None

    def examples(self, random: Random) -> Examples:
        shown = [self._face(random) for _ in range(FACES)]
        shown += [self._non_face(random) for _ in range(NON_FACES)]
        pixels, placements, labels = zip(*shown, strict=True)
        return {
            "pixels": np.stack(pixels),
            "is_face": np.arange(len(shown)) < FACES,
            "box": windows.encoded(list(labels), list(placements)),
        }

    def loss(self, network: TinyNetwork, batch: Batch) -> Tensor:
        answers, is_face = network(as_input(batch["pixels"])), batch["is_face"]
        overlap, distance = overlap_of(answers[:, 1:] / 2, batch["box"])
        face_loss = entropy(answers[:, 0], is_face * 0.99 + 0.005).mean()
        return face_loss + 1.5 * mean_where(1 - overlap + distance, is_face)

    def _face(self, random: Random) -> Shown:
        if self.poor_windows and random.random() < POOR_SHARE:
            source, row, box = self.poor_windows.draw_with_face(self.sources, random)
            return *_window(source, box, random, mined=True), source.photo.boxes[row]
        source, row = self.sources.scene_face(random)
        return *_window(source, source.photo.boxes[row], random), source.photo.boxes[row]

    def _non_face(self, random: Random) -> Shown:
        if self.false_windows and random.random() < 0.95:
            source, box = self.false_windows.draw(self.sources, random)
        else:
            source, extent = random.choice(self.sources.faceless), log_uniform(random, *SIZES)
            box = boxes.around(np.array(source.anywhere(random)), np.full(2, extent))
        return *_window(source, box, random), box


def _window(
    source: Source, box: Floats, random: Random, mined: bool = False
) -> tuple[Pixels, Placement]:
    """Placed as roughly as the scan would, unless the scan did place it."""
    size = float(boxes.sizes(box))
    shown = max(size * zoom(random), SIZES[0])
    shown = shown if shown < SIZES[1] else log_uniform(random, 8, SIZES[1])
    error, scale = (0.04 + 0.6 / shown) * (1.8 if random.random() < 0.2 else 1), shown / size
    centre, guess = windows.misplaced(box, windows.MINED_ERROR if mined else error, random)
    side = round(max(guess * scale * TINY.context, TINY.least_side))
    placement = Placement(centre, scale, side, tilt(random, 0.06), random.random() < 0.5)
    crop = windows.cut(source, placement, TINY, cv2.BORDER_REPLICATE)
    crop = spoil(defocus(crop, shown, random, 0.2), random, 0.5)
    return windows.sampled(crop, TINY), placement
