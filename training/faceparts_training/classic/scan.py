"""Stage 1 on pixels: one linear template cannot match every pose, so there is one for each."""

from typing import Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator
from sklearn.cluster import KMeans
from sklearn.linear_model import Ridge

from faceparts.arrays import Floats
from faceparts.layout import ScanLayout
from faceparts_training.classic.grey import MIRROR, PATCH, WINDOW, write_grey, write_normalised
from faceparts_training.graphs import Builder
from faceparts_training.stages.linear import linear_svm

SCAN = ScanLayout(
    levels_per_octave=4,
    smallest_face=14,
    smallest_side=PATCH // 2,
    stride=2,
    first_centre=1,
    unit=PATCH / WINDOW.context,
)
ASPECT = 1.25  # of a labelled box: its height over its width
ANGLE_WEIGHTS = 1, 0.7, 1.5  # how much a degree of yaw, pitch and roll changes a patch
OUTSHONE = -10.0  # the output of a cell beside a better one


class Templates(BaseEstimator):
    """A linear SVM and a box regressor for each cluster of poses, and their mirror images.

    A patch's answer is that of the SVM with the highest output.
    """

    def __init__(self, clusters: int = 8, c: float = 0.001, alpha: float = 300) -> None:
        self.clusters, self.c, self.alpha = clusters, c, alpha

    def fit(self, faces: Floats, poses: Floats, offsets: Floats, others: Floats) -> Self:
        """`offsets` are each face's x, y and log size, in the scan's units. A pose may be NaN."""
        posed = np.isfinite(poses[:, :1])
        guesses = Ridge(self.alpha).fit(faces[posed[:, 0]], poses[posed[:, 0]]).predict(faces)
        poses = np.where(posed, poses, guesses)
        flips = np.where(poses[:, :1] < 0, -1, 1)
        faces = np.where(flips < 0, faces[:, MIRROR], faces)
        poses, offsets = poses * flips ** [1, 0, 1], offsets * flips ** [1, 0, 0]
        clusters = KMeans(self.clusters, random_state=0).fit_predict(poses * ANGLE_WEIGHTS)
        weights, biases = [], []
        for own in (clusters == cluster for cluster in range(self.clusters)):
            x = np.concatenate([faces[own], others])
            svm = linear_svm(x, np.arange(len(x)) < own.sum(), self.c)
            regressor = Ridge(self.alpha).fit(faces[own], offsets[own])
            weights.append(np.concatenate([svm.coef_, regressor.coef_]))
            biases.append(np.concatenate([svm.intercept_, regressor.intercept_]))
        signs = np.array([1, -1, 1, 1])
        self.coef_ = np.concatenate([weights, np.array(weights)[..., MIRROR] * signs[:, None]])
        self.intercept_ = np.concatenate([biases, biases * signs])
        return self

    def predict(self, vectors: Floats) -> Floats:
        """The SVM's output and the offsets, a row a patch."""
        answers = np.einsum("np,tap->nta", vectors, self.coef_, optimize=True) + self.intercept_
        return np.asarray(answers[np.arange(len(vectors)), answers[..., 0].argmax(axis=1)])


def cells_graph(templates: Templates) -> onnx.ModelProto:
    """`Templates.predict` on every cell of a level, as one convolution."""
    g = Builder()
    grey = g.Unsqueeze(write_grey(g, g.input("pixels", [None, None, 4], np.uint8)), [0, 1])
    kernels = templates.coef_.swapaxes(0, 1).reshape(-1, 1, PATCH, PATCH)
    grid = {"strides": [SCAN.stride] * 2, "pads": [PATCH // 2 - int(SCAN.first_centre)] * 4}
    maps = g.Conv(write_normalised(g, grey), kernels, templates.intercept_.T.ravel(), **grid)
    maps = g.Reshape(maps, [4, -1, 0, 0])  # answers, templates, rows, columns
    best = g.ArgMax(g.Slice(maps, [0], [1]), axis=1)
    answers = g.GatherElements(maps, g.Tile(best, [4, 1, 1, 1]), axis=1)
    outputs, x, y, size = (g.Slice(answers, [n], [n + 1]) for n in range(4))
    # Suppression would drop these too, but in a time that grows with the square of their number.
    outshone = g.Less(outputs, g.MaxPool(outputs, kernel_shape=[3, 3], pads=[1] * 4))
    extents = g.Sub(size, np.log(ASPECT) / 2), g.Add(size, np.log(ASPECT) / 2)
    cells = g.Concat(g.Where(outshone, OUTSHONE, outputs), x, y, *extents, axis=0)
    return g.model(cells=g.Transpose(g.Squeeze(cells, [1]), perm=[1, 2, 0]))
