"""Stage 6: a better box for each window, and one calibrated score (Li §2, step 5)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from faceparts.arrays import Flags, Floats
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.linear import fit_standardised, logistic, write_linear


class Refinement(BaseEstimator):
    """A window's vector to its face's encoded box."""

    def __init__(self, alpha: float = 30) -> None:
        self.alpha = alpha

    def fit(self, vectors: Floats, offsets: Floats, weights: Floats) -> Self:
        self.n_features_in_ = vectors.shape[1]
        self.ridge_ = fit_standardised(Ridge(self.alpha), vectors, offsets, weights)
        self.least_, self.most_ = offsets.min(axis=0), offsets.max(axis=0)
        return self

    def predict(self, vectors: Floats) -> Floats:
        return np.asarray(self.ridge_.predict(vectors).clip(self.least_, self.most_))


@converter(Refinement)
def write_refinement(refinement: Refinement, g: Builder, vectors: str) -> str:
    offsets = write_linear(g, vectors, refinement.ridge_)
    return g.Max(g.Min(offsets, refinement.most_), refinement.least_)


class Merge(BaseEstimator):
    """`faceparts.stages.merge_input` to the log-odds of a face, with and without the scan's word.

    A box that the caller gives, or a tracker predicts, has had no scan.
    """

    def fit(self, evidence: Floats, is_face: Flags, weights: Floats) -> Self:
        self.n_features_in_, unscanned = evidence.shape[1], evidence.copy()
        unscanned[:, 0] = 0
        self.logistics_ = [logistic(x, is_face, weights) for x in (evidence, unscanned)]
        return self

    def predict(self, evidence: Floats) -> Floats:
        return np.column_stack([model.decision_function(evidence) for model in self.logistics_])


@converter(Merge)
def write_merge(merge: Merge, g: Builder, evidence: str) -> str:
    return write_linear(g, evidence, *merge.logistics_)
