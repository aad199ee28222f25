"""Stage 6: a better box for each window, and one calibrated score (Li §2, step 5)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from faceparts.arrays import Flags, Floats
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.linear import fit_standardised, logistic, write_linear

SCAN, VERDICT, GEOMETRY, SIZE = range(4)  # columns of the evidence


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

    A box that the caller gives, or a tracker predicts, has had no scan. With `by_size`, the
    geometry SVM counts for less on a face too small to show its components.
    """

    def __init__(self, by_size: bool = False) -> None:
        self.by_size = by_size

    def fit(self, evidence: Floats, is_face: Flags, weights: Floats) -> Self:
        self.n_features_in_, terms = evidence.shape[1], self._terms(evidence)
        unscanned = terms * (np.arange(terms.shape[1]) != SCAN)
        self.logistics_ = [logistic(x, is_face, weights) for x in (terms, unscanned)]
        return self

    def predict(self, evidence: Floats) -> Floats:
        terms = self._terms(evidence)
        return np.column_stack([model.decision_function(terms) for model in self.logistics_])

    def _terms(self, evidence: Floats) -> Floats:
        product = evidence[:, GEOMETRY] * evidence[:, SIZE]
        return np.column_stack([evidence, product]) if self.by_size else evidence


@converter(Merge)
def write_merge(merge: Merge, g: Builder, terms: str) -> str:
    if merge.by_size:
        product = g.Mul(*(g.Gather(terms, [column], axis=1) for column in (GEOMETRY, SIZE)))
        terms = g.Concat(terms, product, axis=1)
    return write_linear(g, terms, *merge.logistics_)
