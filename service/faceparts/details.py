"""The pose and the components of the faces that are reported, which `/detect` can do without."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from faceparts import boxes
from faceparts.anatomy import MIRRORED, MIRRORED_POSE, views_of
from faceparts.arrays import BATCH, Floats, batches
from faceparts.faces import Faces, FacesWithComponents
from faceparts.pyramid import mirrored
from faceparts.stages import FULL_DETAIL, Stages

Detail = Literal["detect", "pose", "components"]


def detailed(faces: Faces, stages: Stages, detail: Detail) -> Faces:
    if detail == "detect":
        return faces
    halves = batches(len(faces), BATCH // 2)  # a face may take two windows
    return Faces.joined([_detailed(faces[rows], stages, detail) for rows in halves])


def _detailed(faces: Faces, stages: Stages, detail: Detail) -> Faces:
    """Φ errs in other ways on a face's mirror image, so the mean of two looks is nearer."""
    model, layout, scale = stages.model, stages.model.manifest.window, stages.scale
    centres, sides = boxes.centres(faces.windows), layout.sides(faces.windows, scale)
    pixels = layout.cut(stages.pyramid, centres, sides)
    twice = (boxes.sizes(faces.windows) * scale >= FULL_DETAIL) & layout.mirror
    vectors, maps = model.phi(np.concatenate([pixels, mirrored(pixels[twice])]))

    def mean(looks: Floats, parts: Any = ..., signs: Floats | int = 1) -> Floats:
        plain, other = looks[: len(faces)].copy(), looks[len(faces) :]
        plain[twice] = (plain[twice] + other[:, parts] * signs) / 2
        return plain

    (looks,) = model.pose(vectors)
    poses = mean(looks, signs=MIRRORED_POSE)
    faces = replace(faces, poses=poses, views=views_of(poses))
    if detail == "pose":
        return faces

    (peaks,) = model.components(maps)
    scores, places = model.visibility(np.concatenate([peaks, looks, vectors], axis=1))
    sides = sides[:, None, None]
    places = centres[:, None] + mean(places, MIRRORED, np.array([-1.0, 1.0])) * sides
    return FacesWithComponents(
        **vars(faces),
        geometry_scores=mean(model.geometry(peaks)[1]),
        component_scores=mean(scores, MIRRORED),
        component_centres=places,
        component_boxes=np.tile(places, 2) + model.component_boxes * sides,
    )
