"""The measures: AP by WIDER FACE's protocol, and the errors of pose and components."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from faceparts import boxes
from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats, Integers
from faceparts.describe import Json
from faceparts_training.coco import LabelledPhoto
from faceparts_training.coco_schema import ANGLES
from faceparts_training.photos import Photo, Sight

USUAL_THRESHOLD = 0.5
PAIR_OVERLAP = 0.25  # of the face whose pose and components are held against a label's
BINS = 10


@dataclass(frozen=True)
class Found:
    """One reply's faces, best first."""

    boxes: Floats
    scores: Floats
    poses: Floats
    components: Floats  # (n, 14, 3): x, y and score; or (n, 0, 3) if not asked for

    @classmethod
    def of(cls, faces: list[Json]) -> Self:
        xywh = [[face["box"][key] for key in ("x", "y", "width", "height")] for face in faces]
        components = [
            [(c["center"]["x"], c["center"]["y"], c["score"]) for c in face.get("components", [])]
            for face in faces
        ]
        return cls(
            boxes.from_xywh(np.reshape(xywh, (-1, 4))),
            np.array([face["score"] for face in faces]),
            np.reshape([[face["pose"][angle] for angle in ANGLES] for face in faces], (-1, 3)),
            np.reshape(components, (len(faces), len(components[0]) if faces else 0, 3)),
        )


@dataclass(frozen=True)
class Ranking:
    """All found faces, best first. One on a face outside the subset counts neither way."""

    scores: Floats
    hits: Flags
    faces: int
    photos: int

    @classmethod
    def of(cls, photos: Sequence[LabelledPhoto], found: Sequence[Found], subset: str) -> Self:
        judged = [_judge(photo, own, subset) for photo, own in zip(photos, found, strict=True)]
        scores, hits = (np.concatenate(column) for column in zip(*judged, strict=True))
        order = np.argsort(-scores, kind="stable")
        faces = sum(subset in own for photo in photos for own in photo.subsets)
        return cls(scores[order], hits[order], faces, len(photos))

    @property
    def recall(self) -> Floats:
        return np.cumsum(self.hits) / max(self.faces, 1)

    @property
    def precision(self) -> Floats:
        """At each rank, the best precision that this recall or a higher one can be had at."""
        precision = np.cumsum(self.hits) / np.arange(1, len(self.hits) + 1)
        return np.maximum.accumulate(precision[::-1])[::-1]

    def figures(self) -> dict[str, Any]:
        sure, few_false = self.scores >= USUAL_THRESHOLD, np.cumsum(~self.hits) <= self.photos / 10

        def of_faces(count: Any) -> float | None:
            return float(count / self.faces) if self.faces else None

        return {
            "faces": self.faces,
            "ap": of_faces(self.precision[self.hits].sum()),
            "recall_at_0.1_false_per_image": of_faces(self.hits[few_false].sum()),
            "recall_at_score_0.5": of_faces(self.hits[sure].sum()),
            "false_per_image_at_score_0.5": float((~self.hits[sure]).sum() / self.photos),
            "calibration_error": calibration_error(self.scores, self.hits),
        }


def _judge(photo: LabelledPhoto, found: Found, subset: str) -> tuple[Floats, Flags]:
    """The scores that count, and whether each is the first to find its face."""
    labels = np.concatenate([photo.boxes, photo.ignored])
    if not len(labels):
        return found.scores, np.zeros(len(found.scores), bool)
    counts = np.array([subset in own for own in photo.subsets] + [False] * len(photo.ignored))
    overlaps = boxes.overlaps(found.boxes, labels)
    best, matched = overlaps.argmax(axis=1), overlaps.max(axis=1) >= photo.match_overlap
    hits = np.zeros(len(best), bool)
    hits[np.flatnonzero(matched)[np.unique(best[matched], return_index=True)[1]]] = True
    counted = ~matched | counts[best]
    return found.scores[counted], hits[counted]


def _pairs(photo: Photo, found: Found, wanted: Flags) -> Iterator[tuple[int, int]]:
    """Each wanted label's row, with that of the face that covers it best at the usual threshold."""
    if wanted.any() and (sure := found.scores >= USUAL_THRESHOLD).any():
        overlaps = boxes.overlaps(photo.boxes, found.boxes) * sure
        for row in np.flatnonzero(wanted & (overlaps.max(axis=1) >= PAIR_OVERLAP)).tolist():
            yield row, int(overlaps[row].argmax())


def has_pose(photo: Photo) -> Flags:
    return np.asarray(np.isfinite(photo.poses[:, 0]))


def has_points(photo: Photo) -> Flags:
    return np.asarray(np.isfinite(photo.points).any(axis=(1, 2)))


def posed(photos: Sequence[Photo], found: Sequence[Found]) -> tuple[Floats, Floats]:
    """The labelled and the estimated poses of the faces that were found."""
    pairs = [
        (photo.poses[row], own.poses[face])
        for photo, own in zip(photos, found, strict=True)
        for row, face in _pairs(photo, own, has_pose(photo))
    ]
    labelled, estimated = np.reshape(pairs, (-1, 2, 3)).swapaxes(0, 1)
    return labelled, estimated


def pose(photos: Sequence[Photo], found: Sequence[Found]) -> dict[str, Any] | None:
    """Mean absolute errors in degrees."""
    if not (faces := sum(int(has_pose(photo).sum()) for photo in photos)):
        return None
    labelled, estimated = posed(photos, found)
    errors = np.abs((estimated - labelled + 180) % 360 - 180)
    by_angle = {angle: _mean(own) for angle, own in zip(ANGLES, errors.T, strict=True)}
    return {"faces": faces, "found": len(errors) / faces, **by_angle, "mae": _mean(errors)}


@dataclass(frozen=True)
class Parts:
    """A row a found face that has keypoints, and a column a component."""

    errors: Floats  # in percent of the face's size; NaN unless visible
    scores: Floats
    sights: Integers
    turned_away: Flags
    faces: int

    @classmethod
    def of(cls, photos: Sequence[LabelledPhoto], found: Sequence[Found]) -> Self:
        rows = []
        for photo, own in zip(photos, found, strict=True):
            for row, face in _pairs(photo, own, has_points(photo)):
                distances = np.linalg.norm(own.components[face, :, :2] - photo.points[row], axis=1)
                errors = 100 * distances / boxes.sizes(photo.boxes[row])
                scores = own.components[face, :, 2]
                rows.append((errors, scores, photo.sights[row], photo.turned_away[row]))
        errors, scores, sights, away = np.reshape(rows, (-1, 4, len(COMPONENTS))).swapaxes(0, 1)
        faces = sum(int(has_points(photo).sum()) for photo in photos)
        errors = np.where(sights == Sight.VISIBLE, errors, np.nan)
        return cls(errors, scores, sights.astype(int), away.astype(bool), faces)

    @property
    def judged(self) -> tuple[Floats, Flags]:
        """The scores of the components whose sight is known, and whether each is visible."""
        known = self.sights != Sight.UNKNOWN
        return self.scores[known], self.sights[known] == Sight.VISIBLE

    def figures(self) -> dict[str, Any] | None:
        if not self.faces:
            return None
        return {
            "faces": self.faces,
            "found": len(self.errors) / self.faces,
            "error_percent_of_face": _mean(self.errors),
            "covered_auc": self._auc((self.sights == Sight.HIDDEN) & ~self.turned_away),
            "turned_away_auc": self._auc(self.turned_away),
            "calibration_error": calibration_error(*self.judged),
            "errors": dict(zip(COMPONENTS, map(_mean, self.errors.T), strict=True)),
        }

    def _auc(self, hidden: Flags) -> float | None:
        visible = self.sights == Sight.VISIBLE
        if not (visible.any() and hidden.any()):
            return None
        return float(roc_auc_score(visible[visible | hidden], self.scores[visible | hidden]))


def reliability(scores: Floats, truths: Flags) -> tuple[Floats, Floats, Integers]:
    """For each tenth of the scale that has scores: their mean, the share that is true, how many."""
    bins = np.minimum(scores * BINS, BINS - 1).astype(int)
    _, rows, counts = np.unique(bins, return_inverse=True, return_counts=True)
    return np.bincount(rows, scores) / counts, np.bincount(rows, truths) / counts, counts


def calibration_error(scores: Floats, truths: Flags) -> float | None:
    """How far, on average, a score is from the share of its like that are true."""
    if not len(scores):
        return None
    promised, kept, counts = reliability(scores, truths)
    return float(np.average(np.abs(promised - kept), weights=counts))


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
