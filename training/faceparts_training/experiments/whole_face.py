"""The whole-face baselines of Heisele's Figure 7: one SVM on all of a window's grey pixels."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from faceparts.arrays import Flags, Floats, Pixels, batches
from faceparts_training.classic import components, grey
from faceparts_training.classic.grey import SIDE
from faceparts_training.stages.linear import bootstrap

BATCH = 2000


class PolynomialSVM(BaseEstimator):
    """Equation 1 with K(x, t) = (1 + γ x·t)^degree, whose matrix BLAS fills faster than libsvm."""

    def __init__(self, degree: int, c: float = 10) -> None:
        self.degree, self.c = degree, c

    def fit(self, x: Floats, is_face: Flags) -> Self:
        self.gamma_ = float(len(x) / np.vdot(x, x))
        svm = SVC(kernel="precomputed", C=self.c).fit(self._kernel(x, x), is_face)
        self.vectors_, self.alphas_, self.bias_ = x[svm.support_], svm.dual_coef_[0], svm.intercept_
        return self

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self._kernel(x, self.vectors_) @ self.alphas_ + self.bias_)

    def _kernel(self, x: Floats, t: Floats) -> Floats:
        return np.asarray((1 + self.gamma_ * (x @ t.T)) ** self.degree)


class WholeFace(BaseEstimator):
    """Windows are shrunk to `side`, and normalised as the components' or the cascade's are."""

    def __init__(self, side: int, degree: int) -> None:
        self.side, self.degree = side, degree

    def fit(self, faces: Pixels, others: Pixels) -> Self:
        x = self._patches(np.concatenate([faces, others]))
        is_face = np.arange(len(x)) < len(faces)
        self.svm_ = bootstrap(
            lambda rows: PolynomialSVM(self.degree).fit(x[rows], is_face[rows]),
            lambda svm: svm.predict(x),
            is_face,
            BATCH,
            rounds=2,
        )
        return self

    def predict(self, windows: Pixels) -> Floats:
        parts = (windows[rows] for rows in batches(len(windows), BATCH))
        return np.concatenate([self.svm_.predict(self._patches(part)) for part in parts])

    def _patches(self, windows: Pixels) -> Floats:
        neighbourhood = components.NEIGHBOURHOOD if self.side == SIDE else grey.NEIGHBOURHOOD
        return grey.patches(windows, self.side, neighbourhood)
