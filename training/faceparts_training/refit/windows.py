"""Decides, by what the windows on a user's photos can teach, how far stages 2 to 6 are refitted."""

from dataclasses import replace
from typing import Any

import numpy as np

from faceparts.arrays import Flags, Floats
from faceparts.model import Model
from faceparts.query import METHODS
from faceparts_training import exports
from faceparts_training.coco_schema import ANGLES
from faceparts_training.errors import BadLabels
from faceparts_training.examples import Examples
from faceparts_training.fitting import MOST_EXAMPLES, Fitting
from faceparts_training.graphs import Builder
from faceparts_training.photos import Sight
from faceparts_training.refit import restyling
from faceparts_training.refit.blend import BlendedDraft, share_for, weighted_sum
from faceparts_training.refit.survey import FALSE_A_FACE
from faceparts_training.stages.pose import PoseEstimator, write_limits

FEWEST_FACES = 10  # windows on faces, both to fit and to calibrate
FEWEST_FALSE = 30
FEWEST_LABELS = 50  # of pose, or of one component, on the faces that fit
RESIDUAL_C = 10  # the errors of a pose are a tenth of the angles, and mostly noise


def prepare(fitting: Fitting, draft: BlendedDraft, base: Model, share: float) -> dict[str, float]:
    """Put in the draft each stage that is kept, and give the others their shares, by stage.

    `share` is that of the stages which tell faces from the rest.
    """
    fit, held = fitting.examples, fitting.calibration
    copies = fitting.settings.copies
    faces = restyling.weighted_faces(fit)
    margins = restyling.margins_of(base, faces)
    draft.put("refinement", restyling.corrected(draft.base.proto("refinement"), faces))
    if base.manifest.neighbours:
        draft.put("neighbours", restyling.neighbours(draft.base.proto("neighbours"), margins))
    tiny = _prepare_tiny(fitting, draft, margins, share)

    posed = np.isfinite(fit.poses[:, 0])
    pose = _share_of_labels(posed, copies)
    if pose:
        _correct_poses(draft, base, fit.vectors[posed], fit.poses[posed], pose)
    else:
        draft.keep("pose")

    placed = np.isfinite(fit.points[..., 0]) & (fit.sights == Sight.VISIBLE)
    places = _share_of_labels(placed, copies) * np.isfinite(held.points[..., 0]).any(axis=0)
    # Labels that call everything visible would teach that nothing is ever hidden.
    hidden, visible = (held.sights[held.is_face] == s for s in (Sight.HIDDEN, Sight.VISIBLE))
    scores = share_for(np.minimum(hidden.sum(axis=0), visible.sum(axis=0))) * (places > 0)
    if places.any():
        fitting.examples, fitting.calibration = (
            _completed(e, base, places > 0) for e in (fit, held)
        )

    enough = all(
        e.is_face.sum() >= FEWEST_FACES and e.is_background.sum() >= FEWEST_FALSE
        for e in (fit, held)
    )
    judges = share if enough else 0
    shares: dict[str, list[Any]] = {
        "components": [places.repeat(3)],
        "visibility": [scores, places[:, None]],
        "geometry": [judges, judges],
        **{f"cascade_{method}": [judges] for method in METHODS},
        **{f"merge_{method}": [judges, judges] for method in METHODS},
    }
    for name, own in shares.items():
        if any(np.any(share) for share in own):
            draft.shares[name] = own
        else:
            draft.keep(name)
    return {
        "pose": float(pose),
        "cascade": float(judges),
        "components": float(places.max()),
        "visibility": float(scores.max()),
        "geometry": float(judges),
        "merge": float(judges),
        **({"tiny faces": tiny} if tiny else {}),
    }


def _prepare_tiny(fitting: Fitting, draft: BlendedDraft, margins: Floats, most: float) -> float:
    """The share of the tiny faces' judge, which is small if the photos hold few of them."""
    if not fitting.has_tiny_faces():
        return 0
    fit = fitting.tiny_examples
    faces = restyling.weighted_faces(fit)
    worth = min(faces.weights.sum(), fit.is_background.sum() / FALSE_A_FACE)
    share = min(float(share_for(worth / fitting.settings.copies)), most)
    draft.shares |= {"tiny_svm": [share], "merge_tiny": [share, share]}
    refinement = restyling.widened(draft.base.proto("tiny_refinement"), margins)
    draft.put("tiny_refinement", restyling.corrected(refinement, faces, share))
    return share


def _share_of_labels(labelled: Flags, copies: int) -> Any:
    count = labelled.sum(axis=0) / copies
    return share_for(count) * (count >= FEWEST_LABELS)


def _correct_poses(
    draft: BlendedDraft, base: Model, vectors: Floats, poses: Floats, share: float
) -> None:
    """Fitted on what the base gets wrong, so that poses which the photos lack stay as they were."""
    rows = np.random.default_rng(0).permutation(len(poses))[:MOST_EXAMPLES]
    vectors, poses = vectors[rows], poses[rows]
    (estimated,) = base.pose(vectors)
    _check_signs(estimated, poses)
    correction = PoseEstimator(c=RESIDUAL_C).fit(vectors, poses - estimated)
    graphs = draft.base.proto("pose"), exports.whole(correction, "vectors", "poses")
    g = Builder()
    corrected = weighted_sum(*graphs, [(1, share)])
    (angles,) = g.graph(corrected, *g.inputs_of(corrected))
    draft.put("pose", g.model(poses=write_limits(g, angles)))


def _check_signs(estimated: Floats, labelled: Floats) -> None:
    for angle, ours, theirs in zip(ANGLES, estimated.T, labelled.T, strict=True):
        if min(ours.std(), theirs.std()) > 1 and np.corrcoef(ours, theirs)[0, 1] < -0.3:
            raise BadLabels(
                f"The labels' {angle} runs against the model's. Change its sign: positive yaw "
                "turns the nose to the image's left, pitch lifts it, and roll is clockwise."
            )


def _completed(examples: Examples, base: Model, refitted: Flags) -> Examples:
    """The estimators want all 14 components, so the base places those that have no label."""
    rows = np.flatnonzero(np.isfinite(examples.points).any(axis=(1, 2)))
    points, sights = examples.points.copy(), examples.sights.copy()
    for batch in np.array_split(rows, len(rows) // 256 + 1):
        vectors, (peaks,) = examples.vectors[batch], base.components(examples.maps[batch])
        _, places = base.visibility(np.concatenate([peaks, *base.pose(vectors), vectors], axis=1))
        points[batch] = np.where(np.isnan(points[batch]), places, points[batch])
    sights[rows[:, None], ~refitted] = Sight.VISIBLE  # what is fitted on these gets no share
    return replace(examples, points=points, sights=sights)
