"""Stage 4 on a learned map: 14 linear SVMs, each with its highest output and where that is."""

import math
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats, Integers
from faceparts_training.graphs import Builder, converter
from faceparts_training.photos import Sight
from faceparts_training.stages.linear import fit_standardised, linear_svm, write_linear

REGION_DEVIATIONS = 3.5
OUTSIDE = -1000.0  # added to the outputs beyond a search region
ROUNDS = 3


class ComponentSVMs(BaseEstimator):
    """A flattened map of `cells`×`cells` to (output, x, y) for each component.

    Positions run from -0.5 to 0.5 across the window. A regressor places the component within the
    winning cell.
    """

    def __init__(self, cells: int, c: float = 0.01) -> None:
        self.cells, self.c = cells, c

    def fit(self, maps: Floats, points: Floats, sights: Integers) -> Self:
        """A window of no face has every component hidden, and no points."""
        self.n_features_in_, x = maps.shape[1], maps.reshape(len(maps), self.cells**2, -1)
        steps = (np.arange(self.cells) + 0.5) / self.cells - 0.5
        self.centres_ = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
        self.svms_, self.regressors_, regions = [], [], []
        for part in range(len(COMPONENTS)):
            offsets = points[:, part, None] - self.centres_
            reach = np.abs(offsets).max(axis=2) * self.cells
            visible = (sights[:, part] == Sight.VISIBLE) & (reach < 0.7).any(axis=1)
            hidden = sights[:, part] == Sight.HIDDEN
            regions.append(self._search_region(points[visible, part]))
            wrong = regions[-1] & (hidden[:, None] | (visible[:, None] & (reach > 1)))
            self.svms_.append(self._fit_svm(x, visible[:, None] & (reach < 0.7), wrong))
            near = reach < 0.8
            self.regressors_.append(fit_standardised(Ridge(), x[near], offsets[near]))
        self.bounds_ = np.where(regions, 0, OUTSIDE).T
        return self

    def predict(self, maps: Floats) -> Floats:
        x, peaks = maps.reshape(len(maps), self.cells**2, -1), []
        for svm, regressor, bounds in zip(
            self.svms_, self.regressors_, self.bounds_.T, strict=True
        ):
            outputs = _outputs(svm, x) + bounds
            best = outputs.argmax(axis=1)
            offsets = regressor.predict(x[np.arange(len(x)), best])
            peaks += [outputs.max(axis=1), self.centres_[best] + offsets]
        return np.column_stack(peaks)

    def _search_region(self, points: Floats) -> Flags:
        """The cells around the component's mean position, as in Heisele §3.2."""
        reach = REGION_DEVIATIONS * points.std(axis=0) + 0.5 / self.cells
        return np.asarray((np.abs(self.centres_ - points.mean(axis=0)) <= reach).all(axis=1))

    def _fit_svm(self, x: Floats, right: Flags, wrong: Flags) -> LinearSVC:
        """Only a window's highest output counts, so each round adds its worst wrong cell."""
        outputs: Floats = np.random.default_rng(0).random(right.shape)
        negatives = np.zeros_like(wrong)
        for _ in range(ROUNDS):
            positives = _best_of(right, outputs)
            negatives |= _best_of(wrong, outputs)
            chosen = positives | negatives
            svm = linear_svm(x[chosen], positives[chosen], self.c)
            outputs = _outputs(svm, x)
        return svm


def _outputs(svm: LinearSVC, x: Floats) -> Floats:
    return np.asarray(x @ svm.coef_[0].astype(x.dtype) + svm.intercept_)


def _best_of(cells: Flags, outputs: Floats) -> Flags:
    best = np.where(cells, outputs, -math.inf).argmax(axis=1)
    return np.asarray(cells & (np.arange(cells.shape[1]) == best[:, None]))


@converter(ComponentSVMs)
def write_components(parts: ComponentSVMs, g: Builder, maps: str) -> str:
    """Every cell gives each component's output and position, and the best cell's are kept."""
    cells, count = parts.cells**2, len(COMPONENTS)
    heads = [head for pair in zip(parts.svms_, parts.regressors_, strict=True) for head in pair]
    triples = write_linear(g, g.Reshape(maps, [-1, parts.n_features_in_ // cells]), *heads)
    shifts = np.dstack([parts.bounds_, parts.centres_[:, None].repeat(count, axis=1)])
    triples = g.Add(g.Reshape(triples, [-1, cells, 3 * count]), shifts.reshape(cells, -1))
    best = g.Gather(g.ArgMax(triples, axis=1), np.arange(3 * count) // 3 * 3, axis=2)
    return g.Flatten(g.GatherElements(triples, best, axis=1))
