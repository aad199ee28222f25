"""Stage 3: the pose picks a view, whose eigenfaces and SVM judge the window (Li §4).

A verdict is positive for a face, and lies between `REJECTED` and `ACCEPTED`.
"""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from faceparts.anatomy import VIEWS
from faceparts.arrays import Flags, Floats, Integers
from faceparts.query import Method
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages import eigenfaces
from faceparts_training.stages.eigenfaces import Eigenfaces, write_eigenfaces
from faceparts_training.stages.kernels import KernelExpansion, write_expansion
from faceparts_training.stages.linear import bootstrap, linear_svm, write_linear
from faceparts_training.stages.pose import write_pca

ACCEPTED, REJECTED = 2.0, -3.0  # the SVM's own verdicts stay within ±ACCEPTED
FEWEST = 30  # examples of each class: a view or a band with fewer borrows from the rest
PILOT = 3000  # examples in the small sample whose SVM sets the error rates


class ViewDetector(BaseEstimator):
    """One view's detector, by one of the three methods.

    `caution` scales the pilot SVM's error rates before they set t_r and t_a: Li's conservative
    choice, which leaves more to the SVM. `gamma` is for inputs of unit total variance.
    """

    def __init__(
        self,
        method: Method = "combined",
        eigenfaces: int = 40,
        dimensions: int = 40,
        gamma: float = 0.3,
        c: float = 1,
        caution: float = 0.05,
        most_vectors: int | None = 256,
    ) -> None:
        self.method, self.eigenfaces, self.dimensions = method, eigenfaces, dimensions
        self.gamma, self.c, self.caution, self.most_vectors = gamma, c, caution, most_vectors

    def fit(self, x: Floats, is_face: Flags) -> Self:
        self.n_features_in_ = x.shape[1]
        self.pca_ = PCA(min(self.dimensions, *x.shape), random_state=0).fit(x)
        if self.method == "svm":
            self.svm_ = self._fit_svm(x, is_face)
            return self
        self.eigenfaces_ = self._fit_eigenfaces(x, is_face)
        confidences = self.eigenfaces_.predict(x)
        if self.method == "eigen":
            self.t_o_ = eigenfaces.optimal_threshold(confidences, is_face)
            self.spread_ = float(confidences[is_face].std())
            return self
        r_fr, r_fa = self._pilot_errors(x, is_face) * self.caution
        self.t_r_ = eigenfaces.rejection_threshold(confidences, is_face, r_fr)
        self.t_a_ = eigenfaces.acceptance_threshold(confidences, is_face, r_fa)
        self.t_r_, self.t_a_ = sorted([self.t_r_, self.t_a_])
        band = _or_all((self.t_r_ <= confidences) & (confidences <= self.t_a_), is_face)
        self.svm_ = self._fit_svm(x[band], is_face[band])
        # An acceptance is worth what the SVM would have said of such windows, and no more.
        self.accepted_ = max(float(np.median(self._svm_verdicts(x[confidences >= self.t_a_]))), 0.5)
        return self

    def predict(self, x: Floats) -> Floats:
        if self.method == "svm":
            return self._svm_verdicts(x)
        confidences = self.eigenfaces_.predict(x)
        if self.method == "eigen":
            return ((confidences - self.t_o_) / self.spread_).clip(REJECTED, ACCEPTED)
        verdicts = np.where(confidences > self.t_a_, self.accepted_, self._svm_verdicts(x))
        return np.where(confidences < self.t_r_, REJECTED, verdicts)

    def _svm_verdicts(self, x: Floats) -> Floats:
        return self._outputs(self.svm_, x).clip(-ACCEPTED, ACCEPTED)

    def write_svm(self, g: Builder, x: str) -> str:
        return write_expansion(self.svm_, g, self._write_projected(g, x))

    def _write_projected(self, g: Builder, x: str) -> str:
        return write_pca(self.pca_, g, x)

    def _projected(self, x: Floats) -> Floats:
        return np.asarray(self.pca_.transform(x))

    def _fit_eigenfaces(self, x: Floats, is_face: Flags) -> Eigenfaces:
        return Eigenfaces(self.eigenfaces).fit(x[is_face])

    def _outputs(self, svm: Any, x: Floats) -> Floats:
        return np.asarray(svm.predict(self._projected(x)))

    def _fit_svm(self, x: Floats, is_face: Flags) -> Any:
        svc = SVC(C=self.c, gamma=self.gamma / float(self.pca_.explained_variance_.sum()))
        x = self._projected(x)
        return bootstrap(
            lambda rows: KernelExpansion(svc, self.most_vectors).fit(x[rows], is_face[rows]),
            lambda svm: svm.predict(x),
            is_face,
            batch=4000,
            rounds=2,
        )

    def _pilot_errors(self, x: Floats, is_face: Flags) -> Floats:
        """r_fr and r_fa of an SVM fitted on a small sample, measured on the rest."""
        order = np.argsort(is_face, kind="stable")
        sample = np.zeros(len(x), bool)
        sample[order[:: max(len(x) // PILOT, 2)]] = sample[order[-1]] = True
        svm = self._fit_svm(x[sample], is_face[sample])
        accepted, truth = self._outputs(svm, x[~sample]) > 0, is_face[~sample]
        return np.array([(truth & ~accepted).mean(), (accepted & ~truth).mean()])


class LinearViewDetector(ViewDetector):
    """For a learned Φ, whose faintest directions tell as much as its strongest.

    A Gaussian kernel hardly sees those, and ranks windows worse than this plane does.
    """

    def write_svm(self, g: Builder, x: str) -> str:
        return write_linear(g, x, self.svm_)

    def _outputs(self, svm: Any, x: Floats) -> Floats:
        return np.asarray(svm.decision_function(x))

    def _fit_svm(self, x: Floats, is_face: Flags) -> Any:
        return bootstrap(
            lambda rows: linear_svm(x[rows], is_face[rows], self.c),
            lambda svm: self._outputs(svm, x),
            is_face,
            batch=20_000,
        )


@converter(ViewDetector)
def write_view(view: ViewDetector, g: Builder, x: str) -> str:
    def svm_verdicts(rows: str) -> str:
        return g.Clip(view.write_svm(g, rows), -ACCEPTED, ACCEPTED)

    if view.method == "svm":
        return svm_verdicts(x)
    confidences = write_eigenfaces(view.eigenfaces_, g, x)
    if view.method == "eigen":
        return g.Clip(g.Div(g.Sub(confidences, view.t_o_), view.spread_), REJECTED, ACCEPTED)
    rejected, accepted = g.Less(confidences, view.t_r_), g.Greater(confidences, view.t_a_)
    band = _rows(g, g.Not(g.Or(rejected, accepted)))
    settled = g.Where(accepted, view.accepted_, REJECTED)
    return g.ScatterND(settled, band, svm_verdicts(g.GatherND(x, band)))


class Cascade(BaseEstimator):
    """A copy of `detector` for each view. Rows are as `faceparts.stages.cascade_input` gives them.

    `mirror` reorders a vector into its mirror image's, so that one side's detectors serve both.
    """

    def __init__(self, detector: ViewDetector, mirror: Integers | None = None) -> None:
        self.detector, self.mirror = detector, mirror

    def fit(self, rows: Floats, is_face: Flags) -> Self:
        self.n_features_in_, x = rows.shape[1], self._facing_one_way(rows)
        own_rows = (_or_all(rows[:, -2] == view, is_face) for view in range(len(VIEWS)))
        self.views_ = [clone(self.detector).fit(x[own], is_face[own]) for own in own_rows]
        return self

    def predict(self, rows: Floats) -> Floats:
        verdicts, x = np.empty(len(rows)), self._facing_one_way(rows)
        for view, detector in enumerate(self.views_):
            if (own := rows[:, -2] == view).any():
                verdicts[own] = detector.predict(x[own])
        return verdicts

    def _facing_one_way(self, rows: Floats) -> Floats:
        x = rows[:, :-2]
        return x if self.mirror is None else np.where(rows[:, -1:] < 0, x[:, self.mirror], x)


@converter(Cascade)
def write_cascade(cascade: Cascade, g: Builder, rows: str) -> str:
    x, views = g.Slice(rows, [0], [-2], [1]), g.Gather(rows, [-2], axis=1)
    if cascade.mirror is not None:
        turned = _rows(g, g.Less(g.Gather(rows, [-1], axis=1), 0.0))
        x = g.ScatterND(x, turned, write_reordered(g, g.GatherND(x, turned), cascade.mirror))
    verdicts = views  # only for its shape: every row is overwritten
    for view, detector in enumerate(cascade.views_):
        own = _rows(g, g.Equal(views, float(view)))
        verdicts = g.ScatterND(verdicts, own, write_view(detector, g, g.GatherND(x, own)))
    return verdicts


def write_reordered(g: Builder, x: str, columns: Integers) -> str:
    """onnxruntime gathers columns a number at a time, and rows whole."""
    return g.Transpose(g.Gather(g.Transpose(x), columns))


def _rows(g: Builder, flags: str) -> str:
    """A column of flags to a column of the row numbers where they are set."""
    return g.Transpose(g.NonZero(g.Squeeze(flags, [1])))


def _or_all(chosen: Flags, is_face: Flags) -> Flags:
    enough = min((chosen & is_face).sum(), (chosen & ~is_face).sum()) >= FEWEST
    return chosen if enough else np.ones_like(chosen)
