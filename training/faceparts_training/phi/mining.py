"""Bootstrapping: the scan's false windows become the window network's non-faces."""

from random import Random

import cv2
import numpy as np
import torch
from PIL import Image

from faceparts import boxes
from faceparts.arrays import Floats, Integers, Pixels
from faceparts.clusters import Suppression
from faceparts.cores import usable_cores
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts_training import graphs
from faceparts_training.phi.layouts import SCAN, WINDOW
from faceparts_training.phi.networks import ScanNetwork, WindowNetwork, as_input
from faceparts_training.phi.sources import FalseWindows, Sources
from faceparts_training.phi.windows import cut
from faceparts_training.phi.workers import in_parallel
from faceparts_training.placement import Placement

LEAST_SCORE, MOST_A_SCENE, MOST = -2.1, 25, 60_000
BATCH = 64


@torch.no_grad()
def false_windows(network: ScanNetwork, sources: Sources, seed: int) -> FalseWindows:
    def score_cells(level: Pixels) -> Floats:
        return np.asarray(network(as_input(level[None, ..., :3].copy()))[0].numpy())

    # These settings suit the SVMs' outputs, and not the network's.
    plain = {"octave_bonus": 0, "crowd_windows": 0, "least_cues": (), "vote_overlap": None}
    layout = SCAN.model_copy(update=plain)
    scan = Scan(layout, score_cells, Suppression(Graph(graphs.suppression().SerializeToString())))

    def mistakes(index: int) -> tuple[Integers, Floats, Floats]:
        source = sources.scenes[index]
        # Another scale each round brings other mistakes.
        scale, image = (
            Random(f"{seed} {index}").uniform(0.7, 1.1),
            Image.fromarray(source.octaves[0]),
        )
        image = image.resize(
            [max(round(side * scale), 1) for side in image.size], Image.Resampling.BILINEAR
        )
        faces, scores = scan(Pyramid(image, scale), 0, LEAST_SCORE, 0.3)
        false = np.flatnonzero(source.photo.is_background(faces))[:MOST_A_SCENE]
        return np.full(len(false), index), faces[false], scores[false]

    found = in_parallel(mistakes, range(len(sources.scenes)), _spare_cores())
    scenes, faces, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    best = np.argsort(-scores, kind="stable")[:MOST]
    return FalseWindows(scenes[best], faces[best], 1 / (1 + np.exp(-scores[best])))


@torch.no_grad()
def hardest_first(windows: FalseWindows, network: WindowNetwork, sources: Sources) -> FalseWindows:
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
    return FalseWindows(windows.scenes, windows.boxes, windows.odds * hardness * detail)


def _spare_cores() -> int:
    return max(usable_cores() - 2, 0)
