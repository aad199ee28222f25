"""Stage 1: on each cell of Φ's map, a linear SVM, a box regressor, and an SVM for the cue."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from faceparts.arrays import Flags, Floats
from faceparts.layout import ScanLayout
from faceparts.runtime import Graph
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.cells import label_cells, label_cues
from faceparts_training.stages.linear import bootstrap, fit_standardised, linear_svm, side_by_side
from faceparts_training.variants import Variant

FACE_SIZES = 8, 48  # over two octaves, so that a face missed on one level has another
SIZE_BONUS = 0.24
UNCUED_CELLS = 300_000  # drawn at random: a missed cue loses a face, and a false one only time
MAP = "scan_map"  # Φ's tensor inside `scan.onnx`, from where another SVM can be fitted


class CellSVM(BaseEstimator):
    """A cell's features to the SVM's output, an encoded box and, once that is fitted, a cue."""

    def __init__(self, c: float = 0.1) -> None:
        self.c = c

    def fit(
        self,
        x: Floats,
        is_face: Flags,
        offsets: Floats,
        weights: Floats,
        counts: Floats | float = 1,
    ) -> Self:
        """`offsets` and `weights` have a row for each cell that `is_face`.

        If the others are a sample, `counts` says for how many cells each one stands.
        """
        all_weights = np.empty(len(x))
        all_weights[is_face], all_weights[~is_face] = 2 * weights, counts
        self.n_features_in_ = x.shape[1]
        self.svm_ = bootstrap(
            lambda rows: linear_svm(x[rows], is_face[rows], self.c, all_weights[rows]),
            lambda svm: x @ svm.coef_[0].astype(x.dtype) + svm.intercept_,
            is_face,
            batch=100_000,
        )
        # Only a face's best cell survives, so it is their boxes that must be right.
        wins = 1 / (1 + np.exp(-3 * self.svm_.decision_function(x[is_face])))
        self.regressor_ = fit_standardised(Ridge(), x[is_face], offsets, weights * wins)
        self.heads_ = [self.svm_, self.regressor_]
        return self

    def favour_large(self, bonus: float) -> Self:
        """Adds `bonus` times the logarithm of the box's size to the SVM's output.

        A small guess rests on few pixels, and a finer level would see the same face better. The
        regressor is linear too, so this costs nothing to run.
        """
        self.svm_.coef_ += bonus * self.regressor_.coef_[2:].mean(axis=0)
        self.svm_.intercept_ += bonus * self.regressor_.intercept_[2:].mean()
        return self

    def fit_cue(self, x: Floats, is_cued: Flags, weights: Floats) -> Self:
        """Both classes weigh the same. `weights` has a row for each cell that `is_cued`."""
        all_weights = np.ones(len(x))
        all_weights[is_cued] = weights * (~is_cued).sum() / weights.sum()
        self.heads_.append(linear_svm(x, is_cued, self.c, all_weights))
        return self

    def predict(self, x: Floats) -> Floats:
        weights, biases = side_by_side(*self.heads_)
        return np.asarray(x @ weights + biases)


@converter(CellSVM)
def write_cell_svm(cells: CellSVM, g: Builder, x: str) -> str:
    weights, biases = side_by_side(*cells.heads_)
    return g.Add(g.MatMul(x, weights), biases)  # unlike Gemm, these take a whole map as it is


def fit_cells(phi: onnx.ModelProto, layout: ScanLayout, variants: Iterable[Variant]) -> CellSVM:
    """`phi` maps a level's pixels to (rows, columns, features)."""
    to_map, faces, backgrounds, cued, uncued = Graph(phi.SerializeToString()), [], [], [], []
    for variant in variants:
        pyramid, photo = layout.pyramid(variant.image), variant.photo
        for number, (level, scale) in enumerate(zip(pyramid.levels, pyramid.scales, strict=True)):
            if min(level.shape[:2]) >= layout.smallest_side:
                (cells,) = to_map(level)
                grid = layout, cells.shape[:2], [photo.boxes * scale], [photo.ignored * scale]
                labels, cells = label_cells(*grid, FACE_SIZES), cells.reshape(-1, cells.shape[2])
                faces.append((cells[labels.cells], labels.offsets, labels.weights * photo.weight))
                backgrounds.append(cells[labels.background])
                if 0 < number <= len(layout.least_cues):
                    cues = label_cues(*grid)
                    cued.append((cells[cues.cells], cues.weights))
                    uncued.append(cells[cues.background])
    positives, offsets, weights = (np.concatenate(column) for column in zip(*faces, strict=True))
    svm = CellSVM().fit(*_two_classes(positives, np.concatenate(backgrounds)), offsets, weights)
    svm.favour_large(SIZE_BONUS)
    if layout.least_cues:
        positives, weights = (np.concatenate(column) for column in zip(*cued, strict=True))
        negatives = np.random.default_rng(0).permutation(np.concatenate(uncued))[:UNCUED_CELLS]
        svm.fit_cue(*_two_classes(positives, negatives), weights)
    return svm


def _two_classes(positives: Floats, negatives: Floats) -> tuple[Floats, Flags]:
    x = np.concatenate([positives, negatives])
    return x, np.arange(len(x)) < len(positives)


def graph(phi: onnx.ModelProto, svm: CellSVM) -> onnx.ModelProto:
    g = Builder()
    (cells,) = g.graph(phi, g.input("pixels", [None, None, 4], np.uint8))
    return g.model(cells=g.estimator(svm, g.named(cells, MAP)))
