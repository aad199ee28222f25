"""Li's pose estimator and view detectors, as they must be fitted and kept when Φ is pixels."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from sklearn.decomposition import PCA
from sklearn.svm import SVC

from faceparts.arrays import Flags, Floats
from faceparts_training import exports
from faceparts_training.classic import grey
from faceparts_training.classic.grey import MIRROR, PATCH
from faceparts_training.graphs import Builder
from faceparts_training.stages.cascade import ViewDetector
from faceparts_training.stages.kernels import KernelExpansion
from faceparts_training.stages.linear import bootstrap
from faceparts_training.stages.pose import PoseEstimator

MIRRORED_POSE = np.array([-1.0, 1, -1])
MOST_FACES, NEGATIVES_A_ROUND = 3000, 1500  # a view: they bound its support vectors
PILOT_ROWS = 40_000  # enough to measure the pilot's errors on
LARGE = 5000  # weights


def with_mirror_images(vectors: Floats, poses: Floats) -> tuple[Floats, Floats]:
    return np.vstack([vectors, vectors[:, MIRROR]]), np.vstack([poses, poses * MIRRORED_POSE])


def pose_graph(estimator: PoseEstimator) -> onnx.ModelProto:
    """The mean of its answers for a patch and for the mirror image, whose errors differ."""
    g = Builder()
    x = g.input("vectors", [None, PATCH**2])
    both = g.estimator(estimator, g.Concat(x, g.Gather(x, MIRROR, axis=1), axis=0))
    signed = g.Mul(g.Reshape(both, [2, -1, 3]), np.array([[np.ones(3)], [MIRRORED_POSE]]))
    return g.model(poses=g.ReduceMean(signed, [0], keepdims=0))


class PatchDetector(ViewDetector):
    """Its SVM works on the faces' principal components: those of all patches lose their detail."""

    def _pilot_errors(self, x: Floats, is_face: Flags) -> Floats:
        """r_fa is made far smaller still: a false acceptance would outrank most true faces."""
        some = slice(None, None, len(x) // PILOT_ROWS + 1)
        return super()._pilot_errors(x[some], is_face[some]) / [1, 30]

    def _fit_svm(self, x: Floats, is_face: Flags) -> KernelExpansion:
        faces, others = x[is_face], x[~is_face]
        self.pca_ = PCA(min(self.dimensions, *faces.shape), random_state=0).fit(faces)
        svc = SVC(C=self.c, gamma=self.gamma / float(self.pca_.explained_variance_.sum()))
        x = np.vstack([self.pca_.transform(rows) for rows in (faces[:MOST_FACES], others)])
        is_face = np.arange(len(x)) < len(x) - len(others)
        return bootstrap(
            lambda rows: KernelExpansion(svc, self.most_vectors).fit(x[rows], is_face[rows]),
            lambda svm: grey.run(exports.whole(svm, "x", "outputs"), x)[:, 0],
            is_face,
            batch=NEGATIVES_A_ROUND,
            rounds=2,
        )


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
