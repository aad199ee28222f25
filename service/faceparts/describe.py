"""Arrays of faces as the plain dictionaries of a reply."""

from typing import Any

import numpy as np

from faceparts import boxes
from faceparts.anatomy import COMPONENTS, VIEWS
from faceparts.arrays import Floats
from faceparts.details import Detail
from faceparts.faces import Faces, FacesWithComponents

Json = dict[str, Any]


def describe(faces: Faces, detail: Detail, width: int, height: int) -> list[Json]:
    pairs = zip(_boxes(faces.boxes, width, height), _scores(faces.scores), strict=True)
    entries = [{"box": box, "score": score} for box, score in pairs]
    if detail != "detect":
        poses = faces.poses.astype(float).round(1).tolist()
        for entry, (yaw, pitch, roll), view in zip(
            entries, poses, faces.views.tolist(), strict=True
        ):
            entry.update(pose={"yaw": yaw, "pitch": pitch, "roll": roll}, view=VIEWS[view])
    if isinstance(faces, FacesWithComponents):
        components = _components(faces, width, height)
        for row, score in enumerate(_scores(faces.geometry_scores)):
            own = components[row * len(COMPONENTS) : (row + 1) * len(COMPONENTS)]
            entries[row].update(geometry_score=score, components=own)
    return entries


def _components(faces: FacesWithComponents, width: int, height: int) -> list[Json]:
    columns = (
        COMPONENTS * len(faces),
        _scores(faces.component_scores.ravel()),
        _quarter_pixels(faces.component_centres).reshape(-1, 2).tolist(),
        _boxes(faces.component_boxes.reshape(-1, 4), width, height),
    )
    return [
        {"name": name, "score": score, "center": {"x": x, "y": y}, "box": box}
        for name, score, (x, y), box in zip(*columns, strict=True)
    ]


def _boxes(corners: Floats, width: int, height: int) -> list[Json]:
    rows = boxes.to_xywh(_quarter_pixels(boxes.clip(corners, width, height))).tolist()
    return [{"x": x, "y": y, "width": w, "height": h} for x, y, w, h in rows]


def _quarter_pixels(positions: Floats) -> Floats:
    """Quarters add up exactly, so that `x + width` never passes the edge as tenths could."""
    return np.rint(positions * 4) / 4


def _scores(scores: Floats) -> list[float]:
    return list(scores.astype(float).round(5).tolist())
