"""Li's experiments: pose error against PCA dimensions, and the three methods compared."""

import time
from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from faceparts import boxes
from faceparts.anatomy import views_of
from faceparts.arrays import Floats, batches
from faceparts.detector import Detector
from faceparts.model import Model
from faceparts.query import METHODS
from faceparts.stages import cascade_input
from faceparts_training.classic import grey
from faceparts_training.classic.edges import with_edges
from faceparts_training.classic.material import Material
from faceparts_training.coco import LabelledPhoto
from faceparts_training.evaluation import evaluate
from faceparts_training.experiments.real import framed_faces
from faceparts_training.photos import Photo
from faceparts_training.stages.pose import PoseEstimator

DIMENSIONS = 2, 5, 10, 20, 40, 80, 160
POSE_RANGE = 90, 30  # of yaw and tilt
POSE_FACES = 2660  # as in the paper
MIN_FACE, ON_FACE = 30, 0.5


def pose_errors(material: Material, portraits: Sequence[Photo]) -> dict[int, dict[str, float]]:
    """Mean absolute errors in degrees, by the number of PCA dimensions.

    The regressors are the paper's, with all their support vectors.
    """
    most = min(POSE_FACES, material.sizes.posed_faces)
    windows, poses = framed_faces(material.fitting_photos, material.heads, POSE_RANGE, most)
    test_windows, test_poses = framed_faces(portraits, material.heads, POSE_RANGE)
    pixels = grey.vectors(windows), grey.vectors(test_windows)
    inputs = {"": pixels, " with edges": tuple(map(with_edges, pixels))}
    errors: dict[int, dict[str, float]] = {dimensions: {} for dimensions in DIMENSIONS}
    for dimensions in tqdm(DIMENSIONS, "pose", disable=None):
        estimator = PoseEstimator(dimensions, gamma=1, c=40, epsilon=5, most_vectors=None)
        for suffix, (x, test) in inputs.items():
            estimates = estimator.fit(x, poses).predict(test)
            yaw, tilt, _ = np.abs(estimates - test_poses).mean(axis=0).tolist()
            errors[dimensions] |= {f"yaw{suffix}": yaw, f"tilt{suffix}": tilt}
    return errors


def compare_methods(
    detector: Detector, photos: Sequence[LabelledPhoto]
) -> dict[str, dict[str, float]]:
    """For each method of `classic`: its stage on the scan's windows, and the whole model's AP."""
    figures = compare_stages(detector.store["classic"], photos)
    for method, own in figures.items():
        evaluation = evaluate(detector, photos, model="classic", method=method, min_face=MIN_FACE)
        own["ap"] = evaluation.rankings["all"].figures()["ap"]
    return figures


def compare_stages(model: Model, photos: Sequence[Photo]) -> dict[str, dict[str, float]]:
    """A window is accepted if its verdict is positive. Time is CPU time, in batches as served."""
    seconds, is_face, is_background = dict.fromkeys(METHODS, 0.0), [], []
    verdicts: dict[str, list[Floats]] = {method: [] for method in METHODS}
    for photo in tqdm(photos, "methods", disable=None):
        windows, rows = _proposals(model, photo)
        is_face.append((boxes.overlaps(windows, photo.boxes) >= ON_FACE).any(axis=1))
        is_background.append(photo.is_background(windows))
        for method in METHODS:
            began = time.thread_time()
            for batch in batches(len(rows)):
                verdicts[method].append(model.cascade[method](rows[batch])[0])
            seconds[method] += time.thread_time() - began
    faces, others, figures = np.concatenate(is_face), np.concatenate(is_background), {}
    for method in METHODS:
        accepted = np.concatenate(verdicts[method]) > 0
        figures[str(method)] = {
            "accuracy": float((accepted == faces)[faces | others].mean()),
            "face_windows_accepted": float(accepted[faces].mean()),
            "other_windows_accepted": float(accepted[others].mean()),
            "ms_a_photo": 1000 * seconds[method] / len(photos),
            "time_against_svm": seconds[method] / seconds["svm"],
        }
    return figures


def _proposals(model: Model, photo: Photo) -> tuple[Floats, Floats]:
    """The scan's boxes, and the cascade's input for each."""
    limits, layout = model.manifest.thresholds, model.manifest.window
    pyramid = model.manifest.scan.pyramid(photo.open())
    found, _ = model.scan(pyramid, MIN_FACE, limits.scan, limits.scan_overlap)
    if not len(found):
        return found, found
    vectors, _ = model.phi(layout.cut(pyramid, boxes.centres(found), layout.sides(found)))
    (poses,) = model.pose(vectors)
    return found, cascade_input(vectors, poses, views_of(poses))
