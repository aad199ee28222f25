"""The six stages, from a pyramid to its faces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faceparts import boxes
from faceparts.anatomy import MIRRORED_POSE, views_of
from faceparts.arrays import Floats, Integers
from faceparts.faces import Faces, score_of
from faceparts.manifest import Acceptance
from faceparts.model import Model
from faceparts.pyramid import Pyramid, mirrored
from faceparts.query import Method

BATCH = 128  # windows a call: a crowd's memory stays bounded, and within the cache
SIZE_TOLERANCE = 0.7  # a box may be this much under `min_face`, since no box is exact
SECOND_SAY = 0.35  # in the score: the first look had the scan's word too
FULL_DETAIL = 40  # pixels: a larger face is no surer than one of this size


@dataclass(frozen=True)
class Stages:
    """One model at work on one image."""

    model: Model
    pyramid: Pyramid
    method: Method = "combined"

    @property
    def scale(self) -> float:
        """Pixels of the finest level, to a pixel of the image."""
        return float(self.pyramid.scales[0])

    def find(self, min_face: float, threshold: float) -> Faces:
        """The faces in the whole image, best first."""
        limits = self.model.manifest.thresholds
        windows, scores = self.propose(min_face)
        accepted = Faces.none()
        if limits.acceptance:
            accepted, unsettled = self._accepted(windows, scores, limits.acceptance)
            windows, scores = windows[unsettled], scores[unsettled]
        least = min(threshold, limits.doubt[0]) if any(limits.doubt) else threshold
        examined = self.reconsidered(self.examine(windows, scores, least=least), limits.doubt)
        faces = wanted(Faces.joined([accepted, examined]), min_face, threshold)
        return self.merged(faces) if len(examined) else faces

    def propose(self, min_face: float) -> tuple[Floats, Floats]:
        """Stage 1: windows and the scan's scores, best first."""
        limits = self.model.manifest.thresholds
        return self.model.scan(self.pyramid, min_face, limits.scan, limits.scan_overlap)

    def examine(
        self,
        windows: Floats,
        scan_scores: Floats | None = None,
        poses: Floats | None = None,
        least: float = 0,
        mirror: bool = False,
    ) -> Faces:
        """Stages 2 to 6. Windows that come from no scan are all answered, in their order.

        `poses`, such as a tracker predicts, take the place of stage 2. Windows that score under
        `least` may be left out. With `mirror`, Φ is shown their mirror images.
        """
        return Faces.joined(
            [
                self._examine(
                    _part(windows, b), _part(scan_scores, b), _part(poses, b), least, mirror
                )
                for b in batches(len(windows))
            ]
        )

    def merged(self, faces: Faces) -> Faces:
        if len(faces) < 2:
            return faces
        overlap = self.model.manifest.thresholds.merge_overlap
        return faces[self.model.suppress(faces.boxes, faces.odds, overlap)]

    def reconsidered(self, faces: Faces, doubt: tuple[float, float]) -> Faces:
        """A false face seldom survives a second look, at the refined box, and a true one gains."""
        least, most = doubt
        if least == most or not ((least < faces.scores) & (faces.scores < most)).any():
            return faces
        faces = self.merged(faces)
        doubtful = (least < faces.scores) & (faces.scores < most)
        first = faces[doubtful]
        second = self.examine(first.boxes, mirror=self.model.manifest.window.mirror)
        second.odds = first.odds + SECOND_SAY * (second.odds - first.odds)
        second.boxes = (first.boxes + second.boxes) / 2
        return Faces.joined([faces[~doubtful], second])

    def _accepted(self, windows: Floats, scores: Floats, limits: Acceptance) -> tuple[Faces, Any]:
        """The faces that the scan is sure of, and which windows are none of them."""
        if not (count := int(np.count_nonzero(scores > limits.output))):
            return Faces.none(), slice(None)
        odds = limits.slope * scores[:count] + limits.intercept
        faces = self.merged(Faces.bare(windows[:count], odds))
        apart = [
            (boxes.overlaps(windows[batch], faces.boxes) <= limits.overlap).all(axis=1)
            for batch in batches(len(windows))
        ]
        return faces, np.concatenate(apart)

    def _examine(
        self,
        windows: Floats,
        scan_scores: Floats | None,
        poses: Floats | None,
        least: float,
        mirror: bool,
    ) -> Faces:
        model, layout, scale = self.model, self.model.manifest.window, self.scale
        centres, sides = boxes.centres(windows), layout.sides(windows, scale)
        pixels = self.pyramid.windows(centres, sides, layout.size)
        vectors, maps = model.phi(mirrored(pixels) if mirror else pixels)

        poses = model.pose(vectors)[0] if poses is None else poses
        views = views_of(poses)
        (verdicts,) = model.cascade[self.method](cascade_input(vectors, poses, views))
        if scan_scores is not None:
            unsettled = np.flatnonzero(verdicts >= model.manifest.thresholds.cascade[self.method])
            if not len(unsettled):
                return Faces.none()
            windows, centres, sides = windows[unsettled], centres[unsettled], sides[unsettled]
            vectors, maps, poses = vectors[unsettled], maps[unsettled], poses[unsettled]
            views, verdicts = views[unsettled], verdicts[unsettled]
            scan_scores = scan_scores[unsettled]

        geometry, _ = model.geometry(*model.components(maps))

        evidence = merge_input(scan_scores, verdicts, geometry, boxes.sizes(windows) * scale)
        odds, odds_without_scan = model.merge[self.method](evidence)
        odds = odds_without_scan if scan_scores is None else odds
        if least and score_of(odds.max()) < least:
            return Faces.none()
        (offsets,) = model.refinement(vectors)
        if mirror:
            offsets[:, 0], poses = -offsets[:, 0], poses * MIRRORED_POSE
        corners = boxes.decode(offsets, centres, sides)
        if scan_scores is not None:
            corners = boxes.toward(corners, windows, model.manifest.thresholds.scan_box_share)
        return Faces(corners, odds, windows, poses, views)


def wanted(faces: Faces, min_face: float, threshold: float) -> Faces:
    large_enough = boxes.areas(faces.boxes) >= (SIZE_TOLERANCE * min_face) ** 2
    return faces.where(large_enough & (faces.scores >= threshold))


def batches(count: int) -> list[slice]:
    return [slice(start, start + BATCH) for start in range(0, count, BATCH)]


def _part(array: Floats | None, rows: slice) -> Any:
    return None if array is None else array[rows].astype(np.float32, copy=False)


def cascade_input(vectors: Floats, poses: Floats, views: Integers) -> Floats:
    """Each window's vector, then its view and its yaw, whose sign says whether to mirror it."""
    return np.concatenate([vectors, views[:, None], poses[:, :1]], axis=1, dtype=np.float32)


def merge_input(scan: Floats | None, verdicts: Floats, geometry: Floats, sizes: Floats) -> Floats:
    """What each stage said of a window, and how many pixels they had to say it from."""
    evidence = np.empty((len(verdicts), 4), np.float32)
    evidence[:, 0] = 0 if scan is None else scan
    evidence[:, 1], evidence[:, 2] = verdicts, geometry
    evidence[:, 3] = np.log(np.minimum(sizes / FULL_DETAIL, 1))
    return evidence
