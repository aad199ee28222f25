"""What the linear stages share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from faceparts.arrays import Flags, Floats, Integers
from faceparts_training.graphs import Builder


def fit_standardised(estimator: Any, x: Floats, y: Any, weights: Floats | None = None) -> Any:
    """Fit on columns of unit variance, then fold that scaling into the estimator's weights."""
    scaler = StandardScaler().fit(x)
    estimator.fit(scaler.transform(x), y, sample_weight=weights)
    estimator.coef_ = estimator.coef_ / scaler.scale_
    estimator.intercept_ = estimator.intercept_ - estimator.coef_ @ scaler.mean_
    return estimator


def linear_svm(x: Floats, y: Flags, c: float, weights: Floats | None = None) -> LinearSVC:
    # liblinear penalises the bias like a weight, unless it is scaled up.
    return fit_standardised(LinearSVC(C=c, dual=False, intercept_scaling=10), x, y, weights)


def logistic(x: Floats, y: Flags, weights: Floats | None = None) -> LogisticRegression:
    """Two imagined examples, one of each class, keep it finite however one-sided the rest are."""
    x = np.concatenate([x, np.tile(x.mean(axis=0), (2, 1))])
    weights = None if weights is None else np.append(weights, [1, 1])
    return fit_standardised(LogisticRegression(max_iter=500), x, np.append(y, [0, 1]), weights)


def side_by_side(*estimators: Any) -> tuple[Floats, Floats]:
    """The weights and biases of fitted linear estimators, a column an output."""
    weights = np.concatenate([np.atleast_2d(estimator.coef_) for estimator in estimators])
    biases = np.concatenate([np.atleast_1d(estimator.intercept_) for estimator in estimators])
    return weights.T, biases


def write_linear(g: Builder, x: str, *estimators: Any) -> str:
    """Their raw outputs."""
    return g.Gemm(x, *side_by_side(*estimators))


def bootstrap[Fitted](
    fit: Callable[[Integers], Fitted],
    output: Callable[[Fitted], Floats],
    positive: Flags,
    batch: int,
    rounds: int = 3,
) -> Fitted:
    """Fit on some negatives, add the `batch` that do worst inside the margin, and fit again."""
    chosen = positive.copy()
    chosen[np.random.default_rng(0).permutation(np.flatnonzero(~positive))[:batch]] = True
    fitted = fit(np.flatnonzero(chosen))
    for _ in range(rounds):
        outputs = output(fitted)
        wrong = np.flatnonzero(~chosen & (outputs > -1))
        if not len(wrong):
            break
        chosen[wrong[np.argsort(-outputs[wrong])[:batch]]] = True
        fitted = fit(np.flatnonzero(chosen))
    return fitted
