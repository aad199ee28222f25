"""Bootstrapping: the scan's false windows become the window network's non-faces."""

from random import Random

import numpy as np
import torch
from PIL import Image

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts.clusters import Suppression
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts_training import graphs
from faceparts_training.phi.layouts import SCAN, WINDOW
from faceparts_training.phi.networks import ScanNetwork, WindowNetwork, as_input
from faceparts_training.phi.sources import FalseWindows, Sources
from faceparts_training.placement import Placement

LEAST_SCORE, MOST_A_SCENE, MOST = -2.1, 25, 60_000


@torch.no_grad()
def false_windows(network: ScanNetwork, sources: Sources, random: Random) -> FalseWindows:
    def score_cells(level: Pixels) -> Floats:
        return np.asarray(network(as_input(level[None, ..., :3].copy()))[0].numpy())

    network.eval()
    # These settings suit the SVMs' outputs, and not the network's.
    plain = {"octave_bonus": 0, "crowd_windows": 0, "least_cues": (), "vote_overlap": None}
    layout = SCAN.model_copy(update=plain)
    scan = Scan(layout, score_cells, Suppression(Graph(graphs.suppression().SerializeToString())))
    found = []
    for index, source in enumerate(sources.scenes):
        # Another scale each round brings other mistakes.
        scale, image = random.uniform(0.7, 1.1), Image.fromarray(source.octaves[0])
        image = image.resize(
            [max(round(side * scale), 1) for side in image.size], Image.Resampling.BILINEAR
        )
        faces, scores = scan(Pyramid(image, scale), 0, LEAST_SCORE, 0.3)
        false = np.flatnonzero(source.photo.is_background(faces))[:MOST_A_SCENE]
        found.append((np.full(len(false), index), faces[false], scores[false]))
    scenes, faces, scores = (np.concatenate(column) for column in zip(*found, strict=True))
    best = np.argsort(-scores, kind="stable")[:MOST]
    return FalseWindows(scenes[best], faces[best], 1 / (1 + np.exp(-scores[best])))


@torch.no_grad()
def hardest_first(windows: FalseWindows, network: WindowNetwork, sources: Sources) -> FalseWindows:
    """Raise the odds of those that fool the window network too."""
    network.eval()
    fooled = np.empty(len(windows.odds))
    centres, scales = boxes.centres(windows.boxes), WINDOW.size / WINDOW.sides(windows.boxes)
    for start in range(0, len(fooled), 64):
        rows = range(start, min(start + 64, len(fooled)))
        crops = [
            sources.scenes[windows.scenes[i]].cut(
                Placement(centres[i].tolist(), float(scales[i]), WINDOW.size)
            )
            for i in rows
        ]
        fooled[rows] = network(as_input(np.stack(crops)))["face"][:, 0].sigmoid().numpy()
    # The most convincing ones are often real faces that nobody labelled.
    hardness = np.where(fooled > 0.97, 0.05, fooled.clip(0.06, 0.5))
    # Most are small and most faces shown are not, which would make detail a sign of a face.
    detail = (boxes.sizes(windows.boxes) / 16).clip(1, 4)
    return FalseWindows(windows.scenes, windows.boxes, windows.odds * hardness * detail)
