"""Li's view detectors, as they must be fitted and kept when Φ is pixels."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.decomposition import PCA
from sklearn.svm import LinearSVC

from faceparts.arrays import Flags, Floats
from faceparts_training import exports
from faceparts_training.classic import grey
from faceparts_training.classic.edges import with_edges, write_with_edges
from faceparts_training.graphs import Builder
from faceparts_training.stages.cascade import ViewDetector
from faceparts_training.stages.eigenfaces import Eigenfaces
from faceparts_training.stages.kernels import ReducedSVM
from faceparts_training.stages.linear import bootstrap

NEGATIVES_A_ROUND = 5000
SAMPLE = 40_000  # rows: enough for a density, or to measure the pilot's errors on
LARGE = 10_000  # weights


class PatchDetector(ViewDetector):
    """Its SVM works on the faces' principal components: those of all patches lose their detail."""

    def _fit_eigenfaces(self, x: Floats, is_face: Flags) -> Eigenfaces:
        """The band is set by the density of each class (§4.3), and `eigen` by the faces' (§4.1)."""
        if self.method == "eigen":
            return super()._fit_eigenfaces(x, is_face)
        return Eigenfaces(self.eigenfaces).fit(x[is_face], x[np.flatnonzero(~is_face)[:SAMPLE]])

    def _pilot_errors(self, x: Floats, is_face: Flags) -> Floats:
        """r_fa is made far smaller still: a false acceptance would outrank most true faces."""
        some = slice(None, None, len(x) // SAMPLE + 1)
        return super()._pilot_errors(x[some], is_face[some]) / np.array([1.0, 60.0])

    def _fit_svm(self, x: Floats, is_face: Flags) -> ReducedSVM:
        faces = with_edges(x[is_face])
        self.pca_ = PCA(min(self.dimensions, *faces.shape), random_state=0).fit(faces)
        gamma = self.gamma / float(self.pca_.explained_variance_.sum())
        svc, x = LinearSVC(C=self.c, dual=True, tol=0.1, random_state=0), self._projected(x)
        return bootstrap(
            lambda rows: ReducedSVM(svc, gamma, self.most_vectors).fit(x[rows], is_face[rows]),
            lambda svm: grey.run(exports.whole(svm, "x", "outputs"), x)[:, 0],
            is_face,
            batch=NEGATIVES_A_ROUND,
            rounds=2,
        )

    def _projected(self, x: Floats) -> Floats:
        g = Builder()
        return grey.run(g.model(y=self._write_projected(g, g.input("x", [None, x.shape[1]]))), x)

    def _write_projected(self, g: Builder, x: str) -> str:
        return super()._write_projected(g, write_with_edges(g, x))


def packed(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph with its large matrices kept as bytes. onnxruntime unpacks them on loading."""
    graph = model.graph
    for tensor in [t for t in graph.initializer if len(t.dims) > 1 and np.prod(t.dims) > LARGE]:
        name, weights = tensor.name, numpy_helper.to_array(tensor)
        steps = np.abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True).clip(1e-12) / 127
        tensor.CopyFrom(numpy_helper.from_array(np.rint(weights / steps).astype("i1"), f"{name}_i"))
        graph.initializer.append(numpy_helper.from_array(steps, f"{name}_steps"))
        cast = helper.make_node("Cast", [f"{name}_i"], [f"{name}_f"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, helper.make_node("Mul", [f"{name}_f", f"{name}_steps"], [name]))
        graph.node.insert(0, cast)
    return model
