"""Fills in the component labels that photos lack: cheeks, and what the head itself hides."""

from dataclasses import replace

import numpy as np

from faceparts import boxes, rotation
from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Floats, Integers
from faceparts_training.photos import Photo, Sight

CHEEKS = [COMPONENTS.index("left_cheek"), COMPONENTS.index("right_cheek")]
EYES = [COMPONENTS.index("left_eye"), COMPONENTS.index("right_eye")]
CORNERS = [COMPONENTS.index("left_mouth_corner"), COMPONENTS.index("right_mouth_corner")]
CHEEK_OUTWARD = 0.2  # past the middle of eye and mouth corner, as a share of the way between sides


def complete(photos: list[Photo]) -> list[Photo]:
    """Give every face that has a pose and some points a position for all 14 components."""
    faces, poses, points, sights = (
        np.concatenate([getattr(photo, field) for photo in photos])
        for field in ("boxes", "poses", "points", "sights")
    )
    known = np.isfinite(poses[:, 0]) & np.isfinite(points).any(axis=(1, 2))
    if known.any():
        points[known] = _with_mean_face(faces[known], poses[known], points[known])
        points[known], sights[known] = _with_cheeks(points[known], sights[known])
    ends = np.cumsum([len(photo.boxes) for photo in photos])[:-1]
    parts = zip(photos, np.split(points, ends), np.split(sights, ends), strict=True)
    return [replace(photo, points=points, sights=sights) for photo, points, sights in parts]


def _with_mean_face(faces: Floats, poses: Floats, points: Floats) -> Floats:
    """Fit one 3-D point a component to all the labels, and project it where a label is missing."""
    centres, sizes = boxes.centres(faces)[:, None], boxes.sizes(faces)[:, None, None]
    labelled = (points - centres) / sizes
    shifts = np.broadcast_to(np.eye(2), (len(faces), 2, 2))
    projections = np.concatenate([rotation.to_matrices(poses)[:, :2], shifts], axis=2)
    projected = np.full_like(labelled, np.nan)
    for part in range(len(COMPONENTS)):
        if (seen := np.isfinite(labelled[:, part, 0])).any():
            system = projections[seen].reshape(-1, 5), labelled[seen, part].ravel()
            projected[:, part] = projections @ np.linalg.lstsq(*system)[0]
    projected += np.nanmean(labelled - projected, axis=1, keepdims=True)
    return np.where(np.isfinite(points), points, projected * sizes + centres)


def _with_cheeks(points: Floats, sights: Integers) -> tuple[Floats, Integers]:
    """A cheek lies between its eye and mouth corner, and shares their sight if they agree."""
    between = (points[:, EYES] + points[:, CORNERS]) / 2
    missing = np.isnan(points[:, CHEEKS, 0])
    derived = between + CHEEK_OUTWARD * (between - between[:, ::-1])
    points[:, CHEEKS] = np.where(missing[..., None], derived, points[:, CHEEKS])
    agreed = np.where(sights[:, EYES] == sights[:, CORNERS], sights[:, EYES], Sight.UNKNOWN)
    sights[:, CHEEKS] = np.where(missing, agreed, sights[:, CHEEKS])
    return points, sights
