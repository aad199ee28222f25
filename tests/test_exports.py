"""Each exported graph agrees with its scikit-learn estimator."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.svm import SVC, SVR, LinearSVC, LinearSVR

from faceparts.query import METHODS
from faceparts.runtime import Graph
from faceparts_training import exports
from faceparts_training.stages import eigenfaces
from faceparts_training.stages.cascade import (
    REJECTED,
    Cascade,
    LinearViewDetector,
    ViewDetector,
)
from faceparts_training.stages.components import ComponentSVMs
from faceparts_training.stages.geometry import GeometrySVM
from faceparts_training.stages.kernels import KernelExpansion, ReducedSVM
from faceparts_training.stages.linear_cascade import LinearCascade
from faceparts_training.stages.merge import Merge, Refinement
from faceparts_training.stages.pose import LinearPose, PoseEstimator, SharedPose
from faceparts_training.stages.scan import CellSVM
from faceparts_training.stages.visibility import Visibility

COUNT = 600
WEIGHTS = np.ones(COUNT)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def two_classes(random, features):
    """Faces lie close together, and the rest around them."""
    is_face = random.random(COUNT) < 0.5
    x = random.normal(size=(COUNT, features)) * np.where(is_face, 1, 1.4)[:, None]
    return (x + 0.3 * is_face[:, None]).astype(np.float32), is_face


def exported(estimator, x):
    return Graph(exports.whole(estimator, "x", "y").SerializeToString())(x)[0]


def assert_agrees(estimator, x, tolerance=2e-3):
    for rows in (x, x[:1]):
        expected = estimator.predict(rows).reshape(len(rows), -1)
        np.testing.assert_allclose(exported(estimator, rows), expected, atol=tolerance)
    assert estimator.predict(x).std(axis=0).min() > 10 * tolerance


def test_a_kernel_expansion_is_the_svm_itself(random):
    x, is_face = two_classes(random, 8)
    svc, svr = SVC(gamma=0.1).fit(x, is_face), SVR(gamma=0.1).fit(x, x[:, 0])
    for svm, y, outputs in (
        (svc, is_face, svc.decision_function(x)),
        (svr, x[:, 0], svr.predict(x)),
    ):
        assert exported(KernelExpansion(svm).fit(x, y), x)[:, 0] == pytest.approx(outputs, abs=1e-3)
    reduced = KernelExpansion(svc, most_vectors=150).fit(x, is_face)
    assert len(reduced.vectors_) == 150 < len(svc.support_)
    assert np.corrcoef(exported(reduced, x)[:, 0], svc.decision_function(x))[0, 1] > 0.98


def test_a_reduced_svm_on_every_example_is_the_whole_one(random):
    x, is_face = two_classes(random, 8)
    linear = LinearSVC(loss="hinge", intercept_scaling=3, tol=0.01, max_iter=10_000)
    reduced, svc = ReducedSVM(linear, 0.1).fit(x, is_face), SVC(gamma=0.1).fit(x, is_face)
    assert exported(reduced, x)[:, 0] == pytest.approx(svc.decision_function(x), abs=0.05)


def test_a_reduced_svm_answers_each_column_from_the_same_few_vectors(random):
    x, _ = two_classes(random, 3)
    y = np.column_stack([np.sin(x[:, 0]), np.abs(x[:, 1])])
    reduced = ReducedSVM(LinearSVR(epsilon=0.05, tol=0.01), 0.3, most_vectors=100).fit(x, y)
    assert len(reduced.vectors_) == 100
    assert np.abs(reduced.predict(x) - y).mean(axis=0).max() < 0.15
    assert_agrees(reduced, x)


def test_scan(random):
    x, is_face = two_classes(random, 16)
    cells, cued = CellSVM().fit(x, is_face, x[is_face, :4], WEIGHTS[is_face]), x[:, 0] > 1
    assert_agrees(cells, x)
    assert_agrees(cells.fit_cue(x, cued, WEIGHTS[cued]), x)
    assert ((cells.predict(x)[:, 5] > 0) == cued).mean() > 0.9
    before = cells.predict(x)
    after = cells.favour_large(0.5).predict(x)
    assert after[:, 0] == pytest.approx(before[:, 0] + before[:, 3:5].mean(axis=1) / 2, abs=1e-4)
    assert_agrees(cells, x)


@pytest.mark.parametrize("kind", [LinearPose, PoseEstimator, SharedPose])
def test_pose(random, kind):
    x, _ = two_classes(random, 16)
    assert_agrees(kind(dimensions=12).fit(x, 40 * x[:, :3]), x, tolerance=0.1)


def test_eigenfaces_are_a_gaussian_with_the_discarded_variances_averaged(random):
    x = (random.normal(size=(COUNT, 10)) * np.arange(1, 11)).astype(np.float32)
    model = eigenfaces.Eigenfaces(4).fit(x)
    variances, directions = np.linalg.eigh(np.cov(x.T))
    variances[:6] = variances[:6].mean()
    gaussian = multivariate_normal(x.mean(axis=0), directions * variances @ directions.T)
    assert model.predict(x) == pytest.approx(gaussian.logpdf(x), abs=1e-3)
    assert_agrees(model, x)


def test_eigenfaces_given_both_classes_are_the_ratio_of_their_densities(random):
    x, is_face = two_classes(random, 10)
    classes = x[is_face], x[~is_face]
    faces, others = (eigenfaces.Eigenfaces(4).fit(own).predict(x) for own in classes)
    ratio = eigenfaces.Eigenfaces(4).fit(*classes)
    assert exported(ratio, x)[:, 0] == pytest.approx(faces - others, abs=1e-3)
    assert_agrees(ratio, x)


def test_lis_thresholds_leave_the_stated_errors():
    confidences = np.concatenate([np.arange(40, 140), np.arange(0, 100)]).astype(float)
    is_face = np.arange(200) < 100
    assert eigenfaces.rejection_threshold(confidences, is_face, 0.05) == 50
    assert eigenfaces.acceptance_threshold(confidences, is_face, 0.05) == 89
    assert 40 <= eigenfaces.optimal_threshold(confidences, is_face) <= 100


@pytest.mark.parametrize("mirror", [None, np.arange(12)[::-1]])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", [ViewDetector, LinearViewDetector])
def test_cascade(random, kind, method, mirror):
    x, is_face = two_classes(random, 12)
    rows = np.column_stack([x, random.integers(4, size=COUNT), random.normal(size=COUNT)])
    rows = rows.astype(np.float32)
    cascade = Cascade(kind(method, eigenfaces=4, caution=0.3), mirror).fit(rows, is_face)
    # Fresh rows, since a threshold is one of the fitted rows' own values.
    rows[:, :-2] = two_classes(random, 12)[0]
    assert_agrees(cascade, rows)
    if method == "combined":
        verdicts = cascade.predict(rows)
        assert {cascade.views_[0].accepted_, REJECTED} < set(verdicts)


@pytest.mark.parametrize("method", METHODS)
def test_linear_cascade(random, method):
    x, is_face = two_classes(random, 12)
    rows = np.column_stack([x, random.integers(4, size=COUNT), x[:, 0]]).astype(np.float32)
    detector = LinearViewDetector(method, eigenfaces=4, caution=0.3)
    cascade = LinearCascade(detector).fit(rows, is_face)
    rows[:, :-2] = two_classes(random, 12)[0]
    assert_agrees(cascade, rows)


def test_components(random):
    points = random.uniform(-0.25, 0.25, (COUNT, 14, 2))
    sights = random.integers(3, size=(COUNT, 14))
    maps = random.normal(size=(COUNT, 5, 5, 14)).astype(np.float32)
    column, row = ((points + 0.5) * 5).astype(int).transpose(2, 0, 1)
    maps[np.arange(COUNT)[:, None], row, column, np.arange(14)] += 8 * (sights == 2)
    x = maps.reshape(COUNT, -1)
    svms = ComponentSVMs(cells=5).fit(x, points, sights)
    assert_agrees(svms, x)
    peaks = svms.predict(x).reshape(COUNT, 14, 3)
    assert np.abs(peaks[..., 1:] - points)[sights == 2].mean() < 0.07
    assert peaks[sights == 2, 0].mean() > peaks[sights == 1, 0].mean() + 1


def test_geometry(random):
    x, is_face = two_classes(random, 42)
    assert_agrees(GeometrySVM().fit(x, is_face).calibrate(x, is_face, WEIGHTS), x)


def test_visibility(random):
    x, _ = two_classes(random, 42 + 3 + 8)
    triples = x[:, :42].reshape(COUNT, 14, 3)
    assert_agrees(Visibility().fit(x, triples[..., 1:], 1 + (triples[..., 0] > 0)), x)


def test_merge_and_refinement(random):
    x, is_face = two_classes(random, 4)
    for by_size in (False, True):
        assert_agrees(Merge(by_size).fit(x, is_face, WEIGHTS), x)
    assert_agrees(Refinement().fit(x, x[:, ::-1], WEIGHTS), 3 * x)
