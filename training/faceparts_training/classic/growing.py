"""Learning components: each grows from a seed for as long as the error bound falls (Heisele §4)."""

from typing import NamedTuple

import numpy as np
from sklearn.svm import LinearSVC
from tqdm import tqdm

from faceparts.arrays import Floats, Integers, Pixels
from faceparts_training.classic.components import extract, normalised, pixels_of
from faceparts_training.classic.grey import SIDE

SEED = np.array([-2, -2, 3, 3])  # 5×5 pixels
EXPANSIONS = np.diag([-1, -1, 1, 1])  # left, up, right, down
MOST_PIXELS = 31 * 15  # the paper's largest component
MOST_ERRORS = 0.001  # the share of examples that an SVM may miss and still count as separating


class Trial(NamedTuple):
    """An SVM's results on one shape."""

    shape: Integers
    margin: float
    rho: float
    separates: bool


def margin(alphas: Floats) -> float:
    """M of equation 2."""
    return float(1 / np.sqrt(alphas.sum()))


def error_bound(dimensions: int, margin: float) -> float:
    """ρ = D²/M² of equation 4. For data in the unit cube, the dimensionality stands for D²."""
    return dimensions / margin**2


def grow(faces: Floats, pixels: Integers, others: Floats, anywhere: Integers) -> Integers:
    """One component's shape, from maps of `faces` and its pixel in each, against `others`.

    The bound is for examples that can be separated, and a seed's cannot: there it rises with every
    pixel. So the widest margin leads until they can.
    """
    is_face = np.arange(len(faces) + len(others)) < len(faces)

    def tried(shape: Integers) -> Trial:
        x = np.concatenate([extract(faces, pixels, shape), extract(others, anywhere, shape)])
        x -= x.mean(axis=0)  # liblinear penalises the bias, which this keeps small
        svm = LinearSVC(dual=False, tol=1e-3).fit(x, is_face)
        slacks = np.maximum(1 - np.where(is_face, 1, -1) * svm.decision_function(x), 0)
        m = margin(2 * svm.C * slacks)  # the αᵢ of a squared hinge
        return Trial(
            shape, m, error_bound(svm.n_features_in_, m), (slacks > 1).mean() <= MOST_ERRORS
        )

    def fits(shape: Integers) -> bool:
        corners = pixels.mean(axis=0) + shape.reshape(2, 2)
        small = np.prod(shape[2:] - shape[:2]) <= MOST_PIXELS
        return bool(small and corners.min() >= 0 and corners.max() <= SIDE)

    now = tried(SEED)
    while trials := [tried(shape) for shape in now.shape + EXPANSIONS if fits(shape)]:
        best = min(trials, key=lambda trial: trial.rho if now.separates else -trial.margin)
        if now.separates and best.rho >= now.rho:
            break
        now = best
    return now.shape


def grow_all(faces: Pixels, points: Floats, others: Pixels) -> Integers:
    """The (14, 4) shapes, from windows of faces with their reference points, and of no faces."""
    face_maps, other_maps = ((normalised(windows) + 1) / 2 for windows in (faces, others))
    anywhere = np.random.default_rng(0).integers(SIDE, size=(len(others), 2))
    seeds = tqdm(pixels_of(points).swapaxes(0, 1), "grow", disable=None)
    return np.array([grow(face_maps, pixels, other_maps, anywhere) for pixels in seeds])
