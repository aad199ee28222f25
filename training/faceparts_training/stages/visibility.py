"""What `/components` reports: how surely each component is in plain view, and where it is."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Floats, Integers
from faceparts_training.graphs import Builder, converter
from faceparts_training.photos import Sight
from faceparts_training.stages.linear import fit_standardised, logistic, write_linear

PARTS = len(COMPONENTS)
OUTPUTS = np.arange(PARTS) * 3
POSITIONS = np.setdiff1d(np.arange(3 * PARTS), OUTPUTS)
YAW = 3 * PARTS
CLUES = np.append(OUTPUTS, YAW)


class Visibility(BaseEstimator):
    """Rows of the 42 values, the pose and the vector, to 14 scores and then 14 positions.

    A hidden component's SVM peaks anywhere, so a position starts where the whole face suggests,
    and moves toward the SVM's peak as far as the score warrants.
    """

    def __init__(self, alpha: float = 30) -> None:
        self.alpha = alpha

    def fit(self, x: Floats, points: Floats, sights: Integers) -> Self:
        self.n_features_in_ = x.shape[1]
        # A neighbour's output and the yaw both bear on whether a weak output means a covered part.
        self.platts_ = [
            logistic(x[known][:, CLUES], sights[known, part] == Sight.VISIBLE)
            for part, known in enumerate((sights != Sight.UNKNOWN).T)
        ]
        placed = np.isfinite(points).all(axis=(1, 2))
        x, points = x[placed], points[placed]
        self.expected_ = fit_standardised(Ridge(self.alpha), x[:, YAW:], points.reshape(len(x), -1))
        _, expected, pull = self._terms(x)
        gains = (pull * (points - expected)).sum(axis=(0, 2)) / (pull**2).sum(axis=(0, 2))
        self.gains_ = gains.clip(0, 1)[:, None]
        return self

    def predict(self, x: Floats) -> Floats:
        scores, expected, pull = self._terms(x)
        return np.column_stack([scores, (expected + self.gains_ * pull).reshape(len(x), -1)])

    def _terms(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        scores = np.column_stack([p.predict_proba(x[:, CLUES])[:, 1] for p in self.platts_])
        expected = self.expected_.predict(x[:, YAW:]).reshape(-1, PARTS, 2)
        return (
            scores,
            expected,
            scores[..., None] * (x[:, POSITIONS].reshape(-1, PARTS, 2) - expected),
        )


@converter(Visibility)
def write_visibility(visibility: Visibility, g: Builder, x: str) -> str:
    scores = g.Sigmoid(write_linear(g, g.Gather(x, CLUES, axis=1), *visibility.platts_))
    rest = g.Slice(x, [YAW], [visibility.n_features_in_], [1])
    expected = write_linear(g, rest, visibility.expected_)
    gains = g.Mul(g.Gather(scores, np.arange(PARTS).repeat(2), axis=1), visibility.gains_.repeat(2))
    pull = g.Mul(gains, g.Sub(g.Gather(x, POSITIONS, axis=1), expected))
    return g.Concat(scores, g.Add(expected, pull), axis=1)
