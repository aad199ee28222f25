"""Stage 1: a linear SVM and a box regressor on each cell of Φ's map."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import onnx
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge

from faceparts.arrays import Flags, Floats
from faceparts.layout import ScanLayout
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.cells import label_cells
from faceparts_training.stages.linear import bootstrap, fit_standardised, linear_svm, write_linear
from faceparts_training.variants import Variant

FACE_SIZES = 8, 42  # two octaves, so that a face missed on one level has another
MAP = "scan_map"  # Φ's tensor inside `scan.onnx`, from where another SVM can be fitted


class CellSVM(BaseEstimator):
    """A cell's features to the SVM's output and an encoded box."""

    def __init__(self, c: float = 0.1) -> None:
        self.c = c

    def fit(self, x: Floats, is_face: Flags, offsets: Floats, weights: Floats) -> Self:
        """`offsets` and `weights` have a row for each cell that `is_face`."""
        all_weights = np.ones(len(x))
        all_weights[is_face] = 2 * weights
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
        return self

    def predict(self, x: Floats) -> Floats:
        return np.column_stack([self.svm_.decision_function(x), self.regressor_.predict(x)])


@converter(CellSVM)
def write_cell_svm(cells: CellSVM, g: Builder, x: str) -> str:
    return write_linear(g, x, cells.svm_, cells.regressor_)


def fit_cells(phi: onnx.ModelProto, layout: ScanLayout, variants: Iterable[Variant]) -> CellSVM:
    """`phi` maps a level's pixels to (rows, columns, features)."""
    to_map, faces, backgrounds = Graph(phi.SerializeToString()), [], []
    for variant in variants:
        pyramid, photo = Pyramid(variant.image, 1, layout.levels_per_octave), variant.photo
        for level, scale in zip(pyramid.levels, pyramid.scales, strict=True):
            if min(level.shape[:2]) >= layout.smallest_side:
                (cells,) = to_map(level)
                regions = [photo.boxes * scale], [photo.ignored * scale]
                labels = label_cells(layout, cells.shape[:2], *regions, FACE_SIZES)
                cells = cells.reshape(-1, cells.shape[2])
                faces.append((cells[labels.cells], labels.offsets, labels.weights * photo.weight))
                backgrounds.append(cells[labels.background])
    positives, offsets, weights = (np.concatenate(column) for column in zip(*faces, strict=True))
    x = np.concatenate([positives, *backgrounds])
    return CellSVM().fit(x, np.arange(len(x)) < len(positives), offsets, weights)


def graph(phi: onnx.ModelProto, svm: CellSVM) -> onnx.ModelProto:
    g = Builder()
    (cells,) = g.graph(phi, g.input("pixels", [None, None, 4], np.uint8))
    cells = g.named(cells, MAP)
    outputs = g.estimator(svm, g.Flatten(cells, axis=2))
    return g.model(cells=g.Reshape(outputs, g.Concat(g.Shape(cells, end=2), [5], axis=0)))
