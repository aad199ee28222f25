"""Stage 5: a linear SVM over each component's highest output and position (Heisele §3.2)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from faceparts.arrays import Flags, Floats
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.linear import bootstrap, linear_svm, logistic, write_linear


class GeometrySVM(BaseEstimator):
    """The 42 values to the SVM's output and the probability that this output implies."""

    def __init__(self, c: float = 0.1) -> None:
        self.c = c

    def fit(self, peaks: Floats, is_face: Flags) -> Self:
        self.n_features_in_ = peaks.shape[1]
        self.svm_ = bootstrap(
            lambda rows: linear_svm(peaks[rows], is_face[rows], self.c),
            lambda svm: svm.decision_function(peaks),
            is_face,
            batch=20_000,
        )
        return self

    def calibrate(self, peaks: Floats, is_face: Flags, weights: Floats) -> Self:
        self.platt_ = logistic(self.svm_.decision_function(peaks)[:, None], is_face, weights)
        return self

    def predict(self, peaks: Floats) -> Floats:
        outputs = self.svm_.decision_function(peaks)[:, None]
        return np.column_stack([outputs, self.platt_.predict_proba(outputs)[:, 1]])


@converter(GeometrySVM)
def write_geometry(geometry: GeometrySVM, g: Builder, peaks: str) -> str:
    outputs = write_linear(g, peaks, geometry.svm_)
    return g.Concat(outputs, g.Sigmoid(write_linear(g, outputs, geometry.platt_)), axis=1)
