"""Heisele's Figure 7: components against whole faces, on faces turned in depth."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from faceparts.arrays import Floats, Integers, Pixels
from faceparts.model import Model
from faceparts_training.classic import grey, windows
from faceparts_training.classic.components import GrownComponents, components_graph
from faceparts_training.classic.grey import SIDE
from faceparts_training.classic.material import Material
from faceparts_training.classic.rendering import FARTHEST_YAW, Rendered
from faceparts_training.experiments.real import framed_faces
from faceparts_training.experiments.whole_face import WholeFace
from faceparts_training.photos import Photo
from faceparts_training.stages.geometry import GeometrySVM
from faceparts_training.variants import Variant

log = logging.getLogger(__name__)

# As shares of the paper's 10,209 random non-faces and 2,457 rendered faces.
BOOTSTRAPPED, DIFFICULT, CANDIDATES = 3445 / 10_209, 24_464 / 10_209, 3
REAL_FACES, TEST_FACES = 2, 1 / 7
NEAR_FRONTAL = FARTHEST_YAW, 30  # yaw and tilt
SMALLEST_WINDOW = 40  # pixels: a smaller one would be told from a face by its blur
NON_FACES = "non-faces"

Outputs = dict[str, dict[str, Floats]]  # by classifier, then by test set


class ComponentSystem(BaseEstimator):
    """The paper's two levels, both fitted on rendered faces."""

    def __init__(self, shapes: Integers) -> None:
        self.shapes = shapes

    def fit(self, faces: Rendered, others: Pixels, hardest: Pixels) -> Self:
        svms = GrownComponents(self.shapes).fit(faces.windows, faces.points, hardest)
        self.components_ = components_graph(svms)
        peaks = grey.run(self.components_, np.concatenate([faces.windows, others]))
        self.geometry_ = GeometrySVM().fit(peaks, np.arange(len(peaks)) < len(faces.windows))
        return self

    def predict(self, windows: Pixels) -> Floats:
        peaks = grey.run(self.components_, windows)
        return np.asarray(self.geometry_.svm_.decision_function(peaks))


def outputs(
    material: Material, model: Model, portraits: Sequence[Photo], scenes: Sequence[Photo]
) -> Outputs:
    """Each classifier's outputs on each test set. `model`'s scan finds non-faces in `scenes`."""
    count = round(DIFFICULT * material.sizes.random_windows)
    tests = {**_test_faces(material, portraits), NON_FACES: _difficult(model, scenes, count)}
    return {
        name: {test: classifier.predict(patterns) for test, patterns in tests.items()}
        for name, classifier in _classifiers(material)
    }


def detection_rates(outputs: Outputs, false_rate: float) -> dict[str, dict[str, float]]:
    """One point of each ROC curve."""
    rates = {}
    for name, own in outputs.items():
        threshold = np.quantile(own[NON_FACES], 1 - false_rate)
        rates[name] = {test: float((own[test] > threshold).mean()) for test in own}
        del rates[name][NON_FACES]
    return rates


def _classifiers(material: Material) -> Iterator[tuple[str, Any]]:
    faces, random, sizes = material.rendered, material.random_windows, material.sizes
    log.info("Bootstrapping non-faces")
    candidates = windows.anywhere(material.faceless, CANDIDATES * len(random), material.seed + 1)
    liking = WholeFace(SIDE, degree=1).fit(faces.windows, random).predict(candidates)
    hardest = candidates[np.argsort(-liking)[: round(BOOTSTRAPPED * len(random))]]
    others = np.concatenate([random, hardest])
    log.info("Fitting the components")
    yield "Components, 58×58, linear", ComponentSystem(material.shapes).fit(faces, others, hardest)
    log.info("Fitting the whole-face classifiers")
    yield "Whole face, 58×58, linear", WholeFace(SIDE, degree=1).fit(faces.windows, others)
    yield "Whole face, 58×58, 2nd degree", WholeFace(SIDE, degree=2).fit(faces.windows, others)
    most = REAL_FACES * sizes.rendered_faces
    real, _ = framed_faces(material.fitting_photos, material.heads, NEAR_FRONTAL, most)
    all_others = np.concatenate([random, candidates])
    yield "Real faces, 19×19, 2nd degree", WholeFace(19, degree=2).fit(real, all_others)


def _test_faces(material: Material, portraits: Sequence[Photo]) -> dict[str, Pixels]:
    count, (_, heads) = round(TEST_FACES * material.sizes.rendered_faces), material.heads.split()
    random = np.random.default_rng(material.seed)
    near = random.uniform(-FARTHEST_YAW, FARTHEST_YAW, count)
    far = near + FARTHEST_YAW * np.sign(near)
    return {
        "Rendered, yaw to 30°": material.render("near test faces", heads, near).windows,
        "Rendered, yaw 30° to 60°": material.render("far test faces", heads, far).windows,
        "Photos, yaw to 30°": framed_faces(portraits, material.heads, NEAR_FRONTAL)[0],
    }


def _difficult(model: Model, scenes: Sequence[Photo], count: int) -> Pixels:
    """As in the paper, the false detections of a fast detector."""
    limits, found = model.manifest.thresholds, []
    opened = (Variant(photo.open(), photo) for photo in scenes)
    for batch in windows.false_windows(
        opened, model.scan, limits.scan, limits.scan_overlap, SMALLEST_WINDOW
    ):
        found += list(batch)
        if len(found) >= count:
            break
    return np.array(found[:count])
