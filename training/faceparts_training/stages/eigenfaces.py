"""The eigenface confidence of Moghaddam and Pentland, and Li's thresholds on it (§4.1, §4.3)."""

from typing import Self

import numpy as np
from scipy.linalg import block_diag
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

from faceparts.arrays import Flags, Floats
from faceparts_training.graphs import Builder, converter


class Eigenfaces(BaseEstimator):
    """The logarithm of Li's equation 1, whose sum of √λ is a misprint for their product."""

    def __init__(self, count: int = 20) -> None:
        self.count = count

    def fit(self, faces: Floats, others: Floats | None = None) -> Self:
        """With `others`, the confidence is the faces' density over theirs."""
        self.n_features_in_ = faces.shape[1]
        self.others_ = None if others is None else Eigenfaces(self.count).fit(others)
        self.pca_ = PCA(min(self.count, min(faces.shape) - 2), svd_solver="full")
        self.pca_.fit(faces.astype(float))
        floor = 1e-6 * self.pca_.explained_variance_[0] + 1e-12
        self.lambdas_ = np.maximum(self.pca_.explained_variance_, floor)
        self.rho_ = max(float(self.pca_.noise_variance_), floor)  # the discarded eigenvalues' mean
        variances = np.full(self.n_features_in_, self.rho_)
        variances[: len(self.lambdas_)] = self.lambdas_
        self.peak_ = float(-np.log(2 * np.pi * variances).sum() / 2)
        return self

    def predict(self, x: Floats) -> Floats:
        u = self.pca_.transform(x)
        difs = (u**2 / self.lambdas_).sum(axis=1)  # distance in feature space
        dffs = ((x - self.pca_.mean_) ** 2).sum(axis=1) - (u**2).sum(axis=1)  # and from it
        density = np.asarray(self.peak_ - (difs + dffs / self.rho_) / 2)
        return density if self.others_ is None else density - self.others_.predict(x)


@converter(Eigenfaces)
def write_eigenfaces(faces: Eigenfaces, g: Builder, x: str) -> str:
    if faces.others_ is None:
        return write_densities([faces], g, x)
    return g.MatMul(write_densities([faces, faces.others_], g, x), [[1.0], [-1.0]])


def write_densities(models: list[Eigenfaces], g: Builder, x: str) -> str:
    """Equation 1, a column a model. |x − μ|² is multiplied out, so that they share |x|²."""
    pcas, rhos = [model.pca_ for model in models], np.array([model.rho_ for model in models])
    means = np.array([pca.mean_ for pca in pcas])
    shifts = np.concatenate([-pca.components_ @ pca.mean_ for pca in pcas])
    u = g.Gemm(x, np.concatenate([pca.components_ for pca in pcas]).T, shifts)
    principal = block_diag(*(0.5 / model.rho_ - 0.5 / model.lambdas_ for model in models)).T
    peaks = np.array([model.peak_ for model in models]) - 0.5 * (means**2).sum(axis=1) / rhos
    whole = g.Add(g.Gemm(x, means.T / rhos, peaks), g.Mul(g.ReduceSumSquare(x, [1]), -0.5 / rhos))
    return g.Gemm(g.Mul(u, u), principal, whole)


def optimal_threshold(confidences: Floats, is_face: Flags) -> float:
    """t_o: where the two classes' densities cross, which is where their totals differ most."""
    false_rates, true_rates, thresholds = roc_curve(is_face, confidences)
    return float(thresholds[1:][(true_rates - false_rates)[1:].argmax()])


def rejection_threshold(confidences: Floats, is_face: Flags, false_rejections: float) -> float:
    """t_r, by equation 2: the rate is a share of both classes together."""
    faces = np.sort(confidences[is_face])
    return float(faces[min(int(false_rejections * len(is_face)), len(faces) - 1)])


def acceptance_threshold(confidences: Floats, is_face: Flags, false_acceptances: float) -> float:
    """t_a, by equation 3."""
    return -rejection_threshold(-confidences, ~is_face, false_acceptances)
