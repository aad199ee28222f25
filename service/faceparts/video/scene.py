"""The stages at work on one frame: on the boxes that were predicted, or on regions of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.details import detailed
from faceparts.faces import Faces
from faceparts.pyramid import Pyramid
from faceparts.search import Search
from faceparts.stages import SIZE_TOLERANCE, Stages
from faceparts.video.levels import cropped, turned_back

LOOK_SIZE = 16  # pixels a side of the patch by which faces are told apart
LOOK_CONTEXT = 1.2  # its side over the face's size, to take in some hair
# Frame after frame gives a false face many chances, so one that appears mid-shot is doubted more.
NEWCOMER_DOUBT = 0.2, 0.999
ON_TARGET = 0.6  # a window that overlaps its refined box by less is examined again, there
LEAST_INSIDE = 0.25  # the share of a box that must lie in the frame
REGION_SHARE = 1 / 12  # of a whole search's pixels, for a region
LEAST_REGION = 128**2  # pixels: below this, a scan's time goes on its calls


@dataclass(frozen=True, eq=False)
class Sighting:
    """A face in one frame."""

    box: Floats
    odds: float
    quarters: int  # the turns counter-clockwise that stood it upright
    pose: Floats | None  # in that turned frame, if it was estimated afresh
    look: Floats  # its pixels as a unit vector: two looks' product is their correlation


@dataclass(frozen=True)
class Region:
    box: Floats
    min_face: float


class Scene:
    """Only faces with at least `least_odds` are sighted."""

    def __init__(self, search: Search, pyramid: Pyramid, least_odds: float) -> None:
        pyramid = pyramid.brightened(search.model.manifest.scan.white)
        self._search, self._pyramid, self._least_odds = search, pyramid, least_odds
        self._model, self._size = search.model, (search.width, search.height)
        self._stages = [
            Stages(self._model, turned_back(pyramid, quarters), search.query.method)
            for quarters in range(search.turns)
        ]

    @property
    def whole(self) -> Region:
        return Region(np.array([0, 0, *self._size], np.float32), self._search.min_face)

    def affordable(self, box: Floats) -> Region:
        """The region at the finest level that costs only a small part of a whole search."""
        box, scales = boxes.clip(box, *self._size), self._pyramid.scales
        layout = self._model.manifest.scan
        finest = layout.first_level(scales, self._search.min_face)
        allowed = max(REGION_SHARE * math.prod(self._size) * scales[finest] ** 2, LEAST_REGION)
        level = np.count_nonzero(boxes.areas(box) * scales[:-1] ** 2 > allowed)
        min_face = 1.001 * layout.smallest_face / float(scales[level]) if level > finest else 0
        return Region(box, min_face)

    def examine(
        self, windows: Floats, quarters: int, poses: Floats | None
    ) -> list[Sighting | None]:
        """What each window holds. Predicted `poses` spare the estimate, and pick the view."""
        stages, windows = self._stages[quarters], boxes.turn(windows, -quarters, *self._size)
        faces = stages.examine(windows, poses=poses)
        off = boxes.overlaps(windows, faces.boxes).diagonal() < ON_TARGET
        sightings = self._sightings(faces, quarters, poses is None)
        if len(rows := np.flatnonzero(off & (faces.odds >= self._least_odds))):
            closer = stages.examine(faces.boxes[rows])
            for row, sighting in zip(rows, self._sightings(closer, quarters, True), strict=True):
                sightings[row] = sighting
        return sightings

    def search(self, regions: Sequence[Region], known: Floats, cut: bool) -> list[Sighting]:
        """The faces in the regions, other than the `known` ones. Some may be there twice."""
        limits, found = self._model.manifest.thresholds, []
        doubt = limits.doubt if cut else NEWCOMER_DOUBT
        for quarters, stages in enumerate(self._stages):
            scans = [self._scan(region, quarters) for region in regions]
            windows, scores = (np.concatenate(parts) for parts in zip(*scans, strict=True))
            if len(known):
                overlaps = boxes.overlaps(windows, boxes.turn(known, -quarters, *self._size))
                unknown = overlaps.max(axis=1) <= limits.scan_overlap
                windows, scores = windows[unknown], scores[unknown]
            if len(windows):
                faces = stages.reconsidered(stages.judge(windows, scores), doubt)
                found += self._sightings(faces, quarters, True)
        return [sighting for sighting in found if sighting]

    def merged(self, sightings: list[Sighting], known: Floats) -> list[Sighting]:
        """One sighting a face, and none of the `known` faces."""
        if not sightings or len(sightings) + len(known) < 2:
            return sightings
        corners = np.array([*(sighting.box for sighting in sightings), *known])
        odds = np.array([sighting.odds for sighting in sightings] + [math.inf] * len(known))
        kept = self._model.suppress(corners, odds, self._model.manifest.thresholds.merge_overlap)
        return [sightings[row] for row in kept if row < len(sightings)]

    def _scan(self, region: Region, quarters: int) -> tuple[Floats, Floats]:
        box = boxes.turn(boxes.clip(region.box, *self._size), -quarters, *self._size)
        limits, min_face = self._model.manifest.thresholds, self._search.min_face
        pyramid = cropped(self._stages[quarters].pyramid, box)
        windows, scores = self._model.scan(
            pyramid, max(region.min_face, min_face), limits.scan, limits.scan_overlap
        )
        return windows + box[[0, 1, 0, 1]], scores

    def _sightings(self, faces: Faces, quarters: int, posed: bool) -> list[Sighting | None]:
        if not (faces.odds >= self._least_odds).any():
            return [None] * len(faces)
        turned_size = self._size[::-1] if quarters % 2 else self._size
        corners, sizes = boxes.turn(faces.boxes, quarters, *turned_size), boxes.sizes(faces.boxes)
        inside = boxes.areas(boxes.clip(corners, *self._size)) >= LEAST_INSIDE * sizes**2
        large_enough = sizes >= SIZE_TOLERANCE * self._search.min_face
        rows = np.flatnonzero(inside & large_enough & (faces.odds >= self._least_odds))
        sightings: list[Sighting | None] = [None] * len(faces)
        poses = (
            detailed(faces[rows], self._stages[quarters], "pose").poses if posed else repeat(None)
        )
        looks = self._looks(corners[rows], sizes[rows])
        for row, pose, look in zip(rows, poses, looks, strict=False):
            sightings[row] = Sighting(corners[row], float(faces.odds[row]), quarters, pose, look)
        return sightings

    def _looks(self, faces: Floats, sizes: Floats) -> Floats:
        patches = self._pyramid.windows(boxes.centres(faces), LOOK_CONTEXT * sizes, LOOK_SIZE)
        planes = patches.reshape(-1, LOOK_SIZE**2, 4).transpose(0, 2, 1)[:, :3]
        planes = planes.astype(np.float32, order="C")
        looks = (planes - planes.mean(axis=2, keepdims=True)).reshape(-1, 3 * LOOK_SIZE**2)
        return np.asarray(looks / np.sqrt((looks * looks).sum(axis=1, keepdims=True) + 1))
