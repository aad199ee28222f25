"""The six stages, from a pyramid to its faces."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faceparts import boxes, clusters, neighbours
from faceparts.anatomy import views_of
from faceparts.arrays import Floats, Integers, batches
from faceparts.faces import Faces, score_of
from faceparts.layout import TinyLayout
from faceparts.manifest import Acceptance
from faceparts.model import Model
from faceparts.pyramid import Pyramid, mirrored
from faceparts.query import Method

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
        limits = self.model.manifest.neighbours
        least = min(threshold, limits.least_score) if limits else threshold
        return self.distinct(self.weighed(self.candidates(min_face, least)), min_face, threshold)

    def candidates(self, min_face: float, least: float) -> Faces:
        """Each judged by itself, in no order. Those that score under `least` may be left out."""
        limits = self.model.manifest.thresholds
        windows, scores = self.propose(min_face)
        accepted = Faces.none()
        if limits.acceptance:
            accepted, unsettled = self._accepted(windows, scores, limits.acceptance)
            windows, scores = windows[unsettled], scores[unsettled]
        least = min(least, limits.doubt[0]) if any(limits.doubt) else least
        examined = self.judge(windows, scores, least)
        examined = self.reconsidered(examined, limits.doubt, limits.least_doubted)
        return Faces.joined([accepted, examined])

    def propose(self, min_face: float) -> tuple[Floats, Floats]:
        """Stage 1: windows and the scan's scores, best first."""
        limits = self.model.manifest.thresholds
        return self.model.scan(self.pyramid, min_face, limits.scan, limits.scan_overlap)

    def judge(self, windows: Floats, scores: Floats, least: float = 0) -> Faces:
        """The scan's windows, in no order. Those that score under `least` may be left out."""
        tiny = self.model.manifest.tiny
        if not tiny or not len(windows):
            return self.examine(windows, scores, least=least)
        large = boxes.areas(windows) >= (tiny.largest_face / self.scale) ** 2
        small_windows, small_scores = windows[~large], scores[~large]
        small = [
            self._judge_tiny(small_windows[rows], small_scores[rows], tiny, least)
            for rows in batches(len(small_windows))
        ]
        return Faces.joined([*small, self.examine(windows[large], scores[large], least=least)])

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

    def weighed(self, faces: Faces) -> Faces:
        """Each among the others, if the model has learned how."""
        if not (limits := self.model.manifest.neighbours):
            return faces
        faces = self.merged(faces)
        scores = faces.scores
        rows = np.flatnonzero(scores >= limits.least_score)
        if scores[rows].min(initial=1) >= limits.plain_score:
            return faces
        return neighbours.weighed(faces, rows, self.scale, self.model.neighbours)

    def distinct(self, faces: Faces, min_face: float, threshold: float) -> Faces:
        """Those to report. Any within a large face is doubted: an eye may pass for a small one."""
        faces = self.merged(_wanted(faces, min_face, threshold))
        change = self.model.manifest.thresholds.nested_odds
        if len(faces) < 2 or not change:
            return faces
        areas = boxes.areas(faces.boxes)
        large = np.flatnonzero((faces.odds > 0) & (areas >= (FULL_DETAIL / self.scale) ** 2))
        if not len(large) or not (nested := clusters.nested(faces.boxes, large)).any():
            return faces
        faces = replace(faces, odds=np.where(nested, faces.odds + change, faces.odds))
        return self.merged(faces.where(faces.scores >= threshold))

    def reconsidered(self, faces: Faces, doubt: tuple[float, float], smallest: float = 0) -> Faces:
        """A false face seldom survives a second look, at the refined box, and a true one gains."""
        least, most = doubt
        if least == most or not ((least < faces.scores) & (faces.scores < most)).any():
            return faces
        faces = self.merged(faces)
        doubtful = (least < faces.scores) & (faces.scores < most)
        doubtful &= boxes.areas(faces.boxes) >= (smallest / self.scale) ** 2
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
        return faces, clusters.apart(windows, faces.boxes, limits.overlap)

    def _judge_tiny(
        self, windows: Floats, scores: Floats, layout: TinyLayout, least: float
    ) -> Faces:
        """Such a face shows no components and hardly a pose, so one SVM on a cheaper Φ will do."""
        model = self.model
        centres, sides = boxes.centres(windows), layout.sides(windows, self.scale)
        outputs, offsets = model.tiny(layout.cut(self.pyramid, centres, sides))
        odds, _ = model.merge_tiny(
            merge_input(scores, outputs, 0, boxes.sizes(windows) * self.scale)
        )
        if least and score_of(odds.max()) < least:
            return Faces.none()
        corners = boxes.decode(offsets, centres, sides)
        return Faces.bare(
            boxes.toward(corners, windows, model.manifest.thresholds.scan_box_share), odds
        )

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
        pixels = layout.cut(self.pyramid, centres, sides)
        vectors, maps = model.phi(mirrored(pixels) if mirror else pixels)

        poses = model.pose(vectors)[0] if poses is None else poses
        (verdicts,) = model.cascade[self.method](cascade_input(vectors, poses, views_of(poses)))
        if scan_scores is not None:
            unsettled = np.flatnonzero(verdicts >= model.manifest.thresholds.cascade[self.method])
            if not len(unsettled):
                return Faces.none()
            windows, centres, sides = windows[unsettled], centres[unsettled], sides[unsettled]
            vectors, maps, verdicts = vectors[unsettled], maps[unsettled], verdicts[unsettled]
            scan_scores = scan_scores[unsettled]

        geometry, _ = model.geometry(*model.components(maps))

        evidence = merge_input(scan_scores, verdicts, geometry, boxes.sizes(windows) * scale)
        odds, odds_without_scan = model.merge[self.method](evidence)
        odds = odds_without_scan if scan_scores is None else odds
        if least and score_of(odds.max()) < least:
            return Faces.none()
        (offsets,) = model.refinement(vectors)
        if mirror:
            offsets[:, 0] *= -1
        corners = boxes.decode(offsets, centres, sides)
        if scan_scores is not None:
            corners = boxes.toward(corners, windows, model.manifest.thresholds.scan_box_share)
        return Faces.bare(corners, odds, windows)


def _wanted(faces: Faces, min_face: float, threshold: float) -> Faces:
    large_enough = boxes.areas(faces.boxes) >= (SIZE_TOLERANCE * min_face) ** 2
    return faces.where(large_enough & (faces.scores >= threshold))


def _part(array: Floats | None, rows: slice) -> Any:
    return None if array is None else array[rows].astype(np.float32, copy=False)


def cascade_input(vectors: Floats, poses: Floats, views: Integers) -> Floats:
    """Each window's vector, then its view and its yaw, whose sign says whether to mirror it."""
    return np.concatenate([vectors, views[:, None], poses[:, :1]], axis=1, dtype=np.float32)


def merge_input(
    scan: Floats | None, verdicts: Floats, geometry: Floats | float, sizes: Floats
) -> Floats:
    """What each stage said of a window, and how many pixels they had to say it from."""
    evidence = np.empty((len(verdicts), 4), np.float32)
    evidence[:, 0] = 0 if scan is None else scan
    evidence[:, 1], evidence[:, 2] = verdicts, geometry
    evidence[:, 3] = np.log(np.minimum(sizes / FULL_DETAIL, 1))
    return evidence
