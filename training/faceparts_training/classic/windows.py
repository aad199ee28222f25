"""Grey windows that hold no face: cut at random, or proposed by the scan."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from random import Random

import cv2
import numpy as np
from PIL import Image

from faceparts import boxes
from faceparts.arrays import Pixels
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts_training.classic.grey import SIDE, WINDOW, window_graph
from faceparts_training.phi.augment import Source, log_uniform
from faceparts_training.photos import Photo
from faceparts_training.placement import Placement
from faceparts_training.variants import Variant

SCENE_PIXELS = 60_000  # many small scenes show more kinds of thing than a few large ones
WINDOWS_A_PHOTO = 20


def cut(source: Source, placement: Placement, border: int = cv2.BORDER_REPLICATE) -> Pixels:
    return np.asarray(cv2.cvtColor(source.cut(placement, border), cv2.COLOR_RGB2GRAY))


def anywhere(faceless: Sequence[Photo], count: int, seed: int) -> Pixels:
    """Windows of any size and place, in no order."""
    random, windows = Random(seed), []
    photos = faceless[: count // WINDOWS_A_PHOTO + 1]
    for photo, rows in zip(photos, np.array_split(np.arange(count), len(photos)), strict=True):
        source = Source(photo)
        for _ in rows:
            placement = Placement(source.anywhere(random), log_uniform(random, 0.4, 2), SIDE)
            windows.append(cut(source, placement, cv2.BORDER_REFLECT))
    random.shuffle(windows)
    return np.array(windows)


def false_windows(
    scenes: Iterable[Variant], scan: Scan, threshold: float, overlap: float, min_face: float = 0
) -> Iterator[Pixels]:
    """Scene by scene, what the scan proposes away from every face: bootstrapping's negatives."""
    phi = Graph(window_graph().SerializeToString())
    for scene in scenes:
        pyramid = scan.layout.pyramid(scene.image)
        found, _ = scan(pyramid, min_face, threshold, overlap)
        if len(found := found[scene.photo.is_background(found)]):
            yield phi(pyramid.windows(boxes.centres(found), WINDOW.sides(found), SIDE))[1]


def shrunk(photo: Photo) -> Variant:
    """The photo at a size that is quick to scan."""
    image = photo.open()
    scale = min((SCENE_PIXELS / image.width / image.height) ** 0.5, 1)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    labels = {name: getattr(photo, name) * scale for name in ("boxes", "points", "ignored")}
    return Variant(image.resize(size, Image.Resampling.BILINEAR), replace(photo, **labels))
