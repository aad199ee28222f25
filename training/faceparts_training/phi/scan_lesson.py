"""What the scan network is shown, and how its answers are marked."""

from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts_training.phi.augment import Source, log_uniform, spoil, tilt
from faceparts_training.phi.layouts import SCAN
from faceparts_training.phi.networks import GREY, STEM, ScanNetwork, as_input
from faceparts_training.phi.sources import Sources
from faceparts_training.placement import Placement, move_boxes
from faceparts_training.stages.cells import label_cells

CROP, BATCH, SHEETS = 112, 40, 2
QUARTERS = [(left, top) for left in (0, CROP // 2) for top in (0, CROP // 2)]
FACE_SIZES = 8, 52

Crop = tuple[Pixels, Floats, Floats]  # with its faces and its ignored regions


class ScanLesson:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    def loss(self, network: ScanNetwork, random: Random) -> Tensor:
        inside = torch.ones(BATCH, CROP // STEM, CROP // STEM)
        crops = [self._sheet(random, inside[number]) for number in range(SHEETS)]
        crops += [self._scene(random) for _ in range(BATCH - SHEETS)]
        return _mark(network.train(), crops, inside)

    def sample(self, random: Random, count: int) -> Pixels:
        return np.stack([self._scene(random)[0] for _ in range(count)])

    def _scene(self, random: Random) -> Crop:
        kind = random.random()
        if kind < 0.1:
            pixels, faces, ignored = self._collage(random)
        elif kind < 0.3:
            source = random.choice(self.sources.faceless if kind < 0.18 else self.sources.scenes)
            scale = log_uniform(random, 0.4, 2)
            pixels, faces, ignored = _cut(source, source.anywhere(random), scale, CROP, random)
        else:
            source, row = self.sources.scene_face(random)
            face = source.photo.boxes[row]
            size = float(boxes.sizes(face))
            largest = min(1.5 * size, FACE_SIZES[1])
            scale = log_uniform(random, max(FACE_SIZES[0], min(size / 4, 16)), largest) / size
            x, y = (c + random.uniform(-0.47, 0.47) * CROP / scale for c in boxes.centres(face))
            pixels, faces, ignored = _cut(source, (x, y), scale, CROP, random)
        return spoil(pixels, random, 0.7), faces, ignored

    def _sheet(self, random: Random, inside: Tensor) -> Crop:
        """Four whole images as small as a pyramid's top, whose places are marked in `inside`.

        They share the batch with the rest. In a pass of their own, the network would learn to
        tell the two apart by their batch statistics.
        """
        pixels, faces, ignored = np.full((CROP, CROP, 3), GREY, np.uint8), [], []
        inside.zero_()
        for x, y in QUARTERS:
            side = random.randint(14, 48)
            pixels[y : y + side, x : x + side], own, regions = self._close_up(random, side)
            inside[y // STEM : (y + side) // STEM, x // STEM : (x + side) // STEM] = 1
            in_frame = (np.abs(boxes.centres(own) - side / 2) < side / 2).all(axis=1)
            faces.append(own[in_frame] + (x, y, x, y))
            regions = boxes.clip(regions, side, side)
            ignored.append(regions[boxes.areas(regions) > 0] + (x, y, x, y))
        return pixels, np.concatenate(faces), np.concatenate(ignored)

    def _close_up(self, random: Random, side: int) -> Crop:
        if random.random() < 0.3:
            source = random.choice(self.sources.faceless)
            centre = source.width / 2, source.height / 2
            scale = side / min(source.width, source.height) * random.uniform(1, 2)
        else:
            source, row = self.sources.scene_face(random)
            if random.random() < 0.6:
                source, row = random.choice(self.sources.portraits), 0
            face = source.photo.boxes[row]
            scale = side * random.uniform(0.6, 1.3) / float(boxes.sizes(face))
            x, y = (c + random.gauss(0, 0.1) * side / scale for c in boxes.centres(face))
            centre = x, y
        pixels, faces, ignored = _cut(source, centre, scale, side, random)
        return spoil(pixels, random), faces, ignored

    def _collage(self, random: Random) -> Crop:
        """Portraits on a background, among faceless patches so that a seam is no sign of a face."""
        source = random.choice(self.sources.faceless)
        pixels, faces, ignored = _cut(source, source.anywhere(random), 1, CROP, random)
        half = CROP // 2
        for left, top in QUARTERS:
            source = random.choice(
                self.sources.portraits if random.random() < 0.7 else self.sources.faceless
            )
            side = random.randint(20, half)
            x, y = left + random.randint(0, half - side), top + random.randint(0, half - side)
            centre, scale = (source.width / 2, source.height / 2), side / source.height
            patch, face, _ = _cut(source, centre, scale, side, random, tilted=0.3)
            pixels[y : y + side, x : x + side] = patch
            faces = np.concatenate([faces, face + np.array([x, y, x, y])])
        return pixels, faces, ignored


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
    border = cv2.BORDER_CONSTANT if random.random() < 0.5 else cv2.BORDER_REPLICATE
    return source.cut(placement, border), moved[: len(photo.boxes)], moved[len(photo.boxes) :]


def _mark(network: ScanNetwork, crops: list[Crop], inside: Tensor) -> Tensor:
    """A focal loss that draws each score to its box's overlap, and a loss on that overlap."""
    pixels, faces, ignored = zip(*crops, strict=True)
    answers = network(as_input(np.stack(pixels)), inside)
    labels = label_cells(SCAN, answers.shape[1:3], faces, ignored, (6.5, 60))
    answers, cells = answers.flatten(0, 2), torch.from_numpy(labels.cells)
    real = inside[:, ::2, ::2].flatten()
    weights = torch.from_numpy(labels.weights) * real[cells]
    overlap, distance = overlap_of(answers[cells, 1:], torch.from_numpy(labels.offsets))
    scores, targets = answers[:, 0], torch.zeros(len(answers))
    targets[cells] = (overlap.detach() * 1.15).clamp(0.1, 1)
    counted = torch.from_numpy(labels.background) * real
    counted[cells] = 2 * weights
    focal = functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
    focal = focal * (scores.sigmoid() - targets).square() * counted
    total: Tensor = focal.sum() + 2 * (weights * (1 - overlap + distance)).sum()
    return total / (weights.sum() + 4)


def overlap_of(guesses: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU of encoded boxes, and a distance that still has a slope when they do not touch."""
    (a, a_half), (b, b_half) = (
        (t[:, :2], t[:, 2:].clamp(max=4).exp() / 2) for t in (guesses, truths)
    )
    shared = (torch.minimum(a + a_half, b + b_half) - torch.maximum(a - a_half, b - b_half)).relu()
    area = shared.prod(1)
    overlap = area / (4 * a_half.prod(1) + 4 * b_half.prod(1) - area)
    distance = ((a - b) / b_half).abs().mean(1) + (guesses - truths)[:, 2:].abs().mean(1)
    return overlap, 0.1 * distance
