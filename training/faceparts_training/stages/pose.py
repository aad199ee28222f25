"""Stage 2: PCA, then a support vector regressor for each angle (Li §3)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.svm import SVR, LinearSVR

from faceparts.arrays import Floats
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.kernels import KernelExpansion, ReducedSVM, write_expansion
from faceparts_training.stages.linear import fit_standardised, side_by_side, write_linear

LIMITS = 90.0, 90.0, 180.0  # of yaw, pitch and roll


class PoseEstimator(BaseEstimator):
    """A window's vector to yaw, pitch and roll. `gamma` is for inputs of unit total variance."""

    def __init__(
        self,
        dimensions: int = 48,
        gamma: float = 0.15,
        c: float = 300,
        epsilon: float = 2,
        most_vectors: int | None = 256,
    ) -> None:
        self.dimensions, self.gamma, self.c, self.epsilon = dimensions, gamma, c, epsilon
        self.most_vectors = most_vectors

    def fit(self, vectors: Floats, poses: Floats) -> Self:
        self.n_features_in_ = vectors.shape[1]
        self.pca_ = PCA(min(self.dimensions, *vectors.shape), random_state=0).fit(vectors)
        gamma = self.gamma / float(self.pca_.explained_variance_.sum())
        self.svrs_ = self._fit_svrs(self.pca_.transform(vectors), poses, gamma)
        return self

    def predict(self, vectors: Floats) -> Floats:
        x = self.pca_.transform(vectors)
        angles = np.column_stack([svr.predict(x) for svr in self.svrs_])
        return np.asarray(angles.clip(np.negative(LIMITS), LIMITS))

    def _fit_svrs(self, x: Floats, poses: Floats, gamma: float) -> list[KernelExpansion]:
        svr = SVR(gamma=gamma, C=self.c, epsilon=self.epsilon)
        return [KernelExpansion(svr, self.most_vectors).fit(x, angle) for angle in poses.T]


class SharedPose(PoseEstimator):
    """The three regressors share their vectors, so a window's kernel values are found once."""

    def _fit_svrs(self, x: Floats, poses: Floats, gamma: float) -> list[KernelExpansion]:
        svr = LinearSVR(C=self.c, epsilon=self.epsilon, tol=0.01, random_state=0)
        return [ReducedSVM(svr, gamma, self.most_vectors).fit(x, poses)]


class LinearPose(BaseEstimator):
    """For a Φ that has learned pose, on which a Gaussian kernel does no better than a plane."""

    def __init__(self, dimensions: int = 48, c: float = 0.3, epsilon: float = 1) -> None:
        self.dimensions, self.c, self.epsilon = dimensions, c, epsilon

    def fit(self, vectors: Floats, poses: Floats) -> Self:
        self.n_features_in_ = vectors.shape[1]
        self.pca_ = PCA(min(self.dimensions, *vectors.shape), random_state=0).fit(vectors)
        svr, x = (
            LinearSVR(C=self.c, epsilon=self.epsilon, random_state=0),
            self.pca_.transform(vectors),
        )
        self.svrs_ = [fit_standardised(clone(svr), x, angle) for angle in poses.T]
        return self

    def predict(self, vectors: Floats) -> Floats:
        weights, biases = side_by_side(*self.svrs_)
        angles = self.pca_.transform(vectors) @ weights + biases
        return np.asarray(angles.clip(np.negative(LIMITS), LIMITS))


def write_limits(g: Builder, angles: str) -> str:
    return g.Max(g.Min(angles, LIMITS), np.negative(LIMITS))


def write_pca(pca: PCA, g: Builder, x: str) -> str:
    return g.Gemm(x, pca.components_.T, -pca.components_ @ pca.mean_)


@converter(SharedPose)
@converter(PoseEstimator)
def write_pose(pose: PoseEstimator, g: Builder, vectors: str) -> str:
    x = write_pca(pose.pca_, g, vectors)
    angles = g.Concat(*(write_expansion(svr, g, x) for svr in pose.svrs_), axis=1)
    return write_limits(g, angles)


@converter(LinearPose)
def write_linear_pose(pose: LinearPose, g: Builder, vectors: str) -> str:
    return write_limits(g, write_linear(g, write_pca(pose.pca_, g, vectors), *pose.svrs_))
