"""Li's pose estimator, as it is fitted and kept when Φ is pixels (§3)."""

import numpy as np
import onnx

from faceparts.arrays import Floats
from faceparts_training.classic.edges import write_with_edges
from faceparts_training.classic.grey import MIRROR, PATCH
from faceparts_training.graphs import Builder
from faceparts_training.stages.cascade import write_reordered
from faceparts_training.stages.pose import PoseEstimator

MIRRORED_POSE = np.array([-1.0, 1, -1])


def with_mirror_images(vectors: Floats, poses: Floats) -> tuple[Floats, Floats]:
    return np.vstack([vectors, vectors[:, MIRROR]]), np.vstack([poses, poses * MIRRORED_POSE])


def pose_graph(estimator: PoseEstimator) -> onnx.ModelProto:
    """The mean of its answers for a patch and for the mirror image, whose errors differ.

    The estimator must have been fitted on patches `with_edges`.
    """
    g = Builder()
    x = g.input("vectors", [None, PATCH**2])
    both = write_with_edges(g, g.Concat(x, write_reordered(g, x, MIRROR), axis=0))
    answers = g.Reshape(g.estimator(estimator, both), [2, -1, 3])
    signed = g.Mul(answers, np.array([[np.ones(3)], [MIRRORED_POSE]]))
    return g.model(poses=g.ReduceMean(signed, [0], keepdims=0))
