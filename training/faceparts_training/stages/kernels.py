"""Support vector machines with a Gaussian kernel, written as matrix products.

onnxruntime's own SVM operators take about thirty times as long as these.
"""

from typing import Any, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from sklearn.base import BaseEstimator, clone
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

from faceparts.arrays import Floats
from faceparts_training.graphs import Builder, converter

JITTER = 1e-3  # on the diagonal of a kernel matrix, since two examples may be nearly the same


class KernelExpansion(BaseEstimator):
    """An `SVC` or `SVR` as Heisele's equation 1, f(x) = Σ αᵢ K(xᵢ, x) + b.

    With more than `most_vectors` support vectors, it keeps that many and refits their α to give
    the outputs that all of them gave: a reduced set, which is quicker and nearly the same.
    """

    def __init__(self, svm: Any, most_vectors: int | None = None) -> None:
        self.svm, self.most_vectors = svm, most_vectors

    def fit(self, x: Floats, y: Any) -> Self:
        svm = clone(self.svm).fit(x, y)
        self.n_features_in_, self.gamma_ = x.shape[1], svm.gamma
        self.vectors_, self.alphas_ = svm.support_vectors_, svm.dual_coef_[0]
        self.bias_: float | Floats = float(svm.intercept_[0])
        if not len(self.vectors_):  # every target lay within ε of one value
            self.vectors_, self.alphas_ = x[:1].astype(float), np.zeros(1)
        if self.most_vectors and len(self.vectors_) > self.most_vectors:
            outputs = self.predict(x)
            self.vectors_ = np.random.default_rng(0).permutation(self.vectors_)[: self.most_vectors]
            refit = Ridge(alpha=1e-3).fit(self._kernel(x), outputs)
            self.alphas_, self.bias_ = refit.coef_, float(refit.intercept_)
        return self

    def predict(self, x: Floats) -> Floats:
        return np.asarray(self._kernel(x) @ self.alphas_ + self.bias_)

    def _kernel(self, x: Floats) -> Any:
        return rbf_kernel(x.astype(float), self.vectors_, self.gamma_)


class ReducedSVM(KernelExpansion):
    """The same sum, over `most_vectors` examples that are drawn before it is fitted.

    On those it is a linear problem, for `svm`: a `LinearSVC` or `LinearSVR`. So it can learn from
    tens of thousands of examples, which take libsvm minutes, and each column of `y` has an SVM on
    the same kernel values.
    """

    def __init__(self, svm: Any, gamma: float, most_vectors: int | None = None) -> None:
        self.svm, self.gamma, self.most_vectors = svm, gamma, most_vectors

    def fit(self, x: Floats, y: Any) -> Self:
        self.n_features_in_, self.gamma_ = x.shape[1], self.gamma
        self.vectors_ = np.random.default_rng(0).permutation(x)[: self.most_vectors].astype(float)
        # In this basis the length of the weights is that of the SVM's normal, and so its margin.
        # `Nystroem` gives the like, by an SVD that takes longer than all the rest.
        root = cholesky(self._kernel(self.vectors_) + JITTER * np.eye(len(self.vectors_)))
        kernel = self._kernel(x).astype(np.float32)
        features = solve_triangular(root.astype(np.float32), kernel.T, trans="T").T
        svms = [clone(self.svm).fit(features, column) for column in y.reshape(len(x), -1).T]
        alphas = solve_triangular(root, np.vstack([svm.coef_ for svm in svms]).T)
        self.alphas_ = alphas.reshape(-1, *y.shape[1:])
        self.bias_ = np.concatenate([svm.intercept_ for svm in svms])
        return self


@converter(ReducedSVM)
@converter(KernelExpansion)
def write_expansion(svm: KernelExpansion, g: Builder, x: str) -> str:
    gamma, vectors = svm.gamma_, svm.vectors_
    products = g.Gemm(x, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
    kernel = g.Exp(g.Sub(products, g.Mul(g.ReduceSumSquare(x, [1]), float(gamma))))
    return g.Gemm(kernel, svm.alphas_.reshape(len(vectors), -1), np.atleast_1d(svm.bias_))
