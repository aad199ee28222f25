"""The cascade on a learned Φ, whose SVMs are planes."""

import numpy as np
from onnx import TensorProto

from faceparts.arrays import Floats
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.cascade import ACCEPTED, REJECTED, Cascade
from faceparts_training.stages.eigenfaces import write_densities
from faceparts_training.stages.linear import write_linear


class LinearCascade(Cascade):
    """Of `LinearViewDetector`s, without a mirror. It differs only in how it is exported.

    A plane costs less than picking the rows for it, so every view answers for every window, and
    the thresholds and the view then choose among the answers.
    """


@converter(LinearCascade)
def write_linear_cascade(cascade: LinearCascade, g: Builder, rows: str) -> str:
    views, x = cascade.views_, g.Slice(rows, [0], [-2], [1])

    def each(name: str) -> Floats:
        return np.array([getattr(view, name) for view in views])

    if (method := cascade.detector.method) != "svm":
        confidences = write_densities([view.eigenfaces_ for view in views], g, x)
    if method == "eigen":
        verdicts = g.Div(g.Sub(confidences, each("t_o_")), each("spread_"))
        verdicts = g.Clip(verdicts, REJECTED, ACCEPTED)
    else:
        verdicts = g.Clip(write_linear(g, x, *(view.svm_ for view in views)), -ACCEPTED, ACCEPTED)
    if method == "combined":
        verdicts = g.Where(g.Greater(confidences, each("t_a_")), each("accepted_"), verdicts)
        verdicts = g.Where(g.Less(confidences, each("t_r_")), REJECTED, verdicts)
    return g.GatherElements(
        verdicts, g.Cast(g.Gather(rows, [-2], axis=1), to=TensorProto.INT64), axis=1
    )
