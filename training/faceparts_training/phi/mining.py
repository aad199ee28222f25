"""Bootstrapping: the networks learn from the scan's mistakes."""

from dataclasses import replace
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts.clusters import Suppression
from faceparts.cores import usable_cores
from faceparts.faces import score_of
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts_training import graphs
from faceparts_training.examples import ON_FACE
from faceparts_training.phi.layouts import SCAN, WINDOW
from faceparts_training.phi.networks import ScanNetwork, WindowNetwork, as_input
from faceparts_training.phi.sources import MinedWindows, Sources, crowd_odds
from faceparts_training.phi.windows import cut
from faceparts_training.phi.workers import in_parallel
from faceparts_training.photos import NEAR_FACE, Photo
from faceparts_training.placement import Placement

LEAST_SCORE, MOST_A_SCENE, MOST = -2.1, 25, 60_000
SNUG, SURE = 0.6, 0.55  # the overlap and the score of a window that has nothing to teach
SMALLEST_USUAL = 20  # pixels: with the lesson's zoom, about where the tiny network leaves off
BATCH = 64


class Mined(NamedTuple):
    false: MinedWindows
    poor: MinedWindows  # on a face, but loose or unsure
    usual: MinedWindows  # true and false, much as the window network will meet them


@torch.no_grad()
def mine(network: ScanNetwork, sources: Sources, seed: int) -> Mined:
    def score_cells(level: Pixels) -> Floats:
        return np.asarray(network(as_input(level[None, ..., :3].copy()))[0].numpy())

    # These settings suit the SVMs' outputs, and not the network's.
    plain = {"octave_bonus": 0, "crowd_windows": 0, "least_cues": (), "vote_overlap": None}
    layout = SCAN.model_copy(update=plain)
    scan = Scan(layout, score_cells, Suppression(Graph(graphs.suppression().SerializeToString())))

    def in_scene(index: int) -> Mined:
        source = sources.scenes[index]
        # Another scale each round brings other mistakes.
        scale = Random(f"{seed} {index}").uniform(0.7, 1.1)
        image = Image.fromarray(source.octaves[0])
        image = image.resize(
            [max(round(side * scale), 1) for side in image.size], Image.Resampling.BILINEAR
        )
        windows, outputs = scan(Pyramid(image, scale), 0, LEAST_SCORE, 0.3)
        found = MinedWindows(np.full(len(windows), index), windows, score_of(outputs))
        is_false = source.photo.is_background(windows)
        is_true = (boxes.overlaps(windows, source.photo.boxes) >= ON_FACE).any(axis=1)
        usual = found[(is_true | is_false) & (boxes.sizes(windows) >= SMALLEST_USUAL)]
        return Mined(found[is_false][:MOST_A_SCENE], _poor(found, source.photo), usual)

    found = in_parallel(in_scene, range(len(sources.scenes)), _spare_cores())
    false, poor, usual = map(MinedWindows.joined, zip(*found, strict=True))
    return Mined(_surest(false), poor, _surest(usual))


def _surest(windows: MinedWindows) -> MinedWindows:
    return windows[np.argsort(-windows.odds, kind="stable")[:MOST]]


def _poor(found: MinedWindows, photo: Photo) -> MinedWindows:
    """Of each face's first window. A face with none is left out: many are hopeless, or no face."""
    overlaps = np.pad(boxes.overlaps(found.boxes, photo.boxes), ((0, 0), (0, 1)))
    near = np.flatnonzero(overlaps.max(axis=1) >= NEAR_FACE)
    rows = near[np.unique(overlaps[near].argmax(axis=1), return_index=True)[1]]
    first, loose = found[rows], overlaps[rows].max(axis=1) < SNUG
    hardness = np.where(loose, 1, 1 - first.odds / SURE)
    return replace(first, odds=hardness * crowd_odds(photo))[hardness > 0]


@torch.no_grad()
def hardest_first(windows: MinedWindows, network: WindowNetwork, sources: Sources) -> MinedWindows:
    """Raise the odds of those that fool the window network too."""
    centres, sides = boxes.centres(windows.boxes).tolist(), WINDOW.sides(windows.boxes).tolist()

    def crop(row: int) -> Pixels:
        placement = Placement(centres[row], WINDOW.size / sides[row], WINDOW.size)
        return cut(sources.scenes[windows.scenes[row]], placement, WINDOW, cv2.BORDER_REPLICATE)

    def scores(start: int) -> Floats:
        crops = np.stack([crop(row) for row in range(len(windows))[start : start + BATCH]])
        return np.asarray(network(as_input(crops))["face"][:, 0].sigmoid().numpy())

    starts = range(0, len(windows), BATCH)
    fooled = np.concatenate(list(in_parallel(scores, starts, _spare_cores())))
    # The most convincing ones are often real faces that nobody labelled.
    hardness = np.where(fooled > 0.97, 0.05, fooled.clip(0.06, 0.5))
    # Most are small and most faces shown are not, which would make detail a sign of a face.
    detail = (boxes.sizes(windows.boxes) / 16).clip(1, 4)
    return replace(windows, odds=windows.odds * hardness * detail)


def _spare_cores() -> int:
    return max(usable_cores() - 2, 0)
