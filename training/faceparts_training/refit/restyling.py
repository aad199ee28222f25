"""Makes each of the base's graphs that gives a box draw it as the user does."""

from dataclasses import replace

import numpy as np
import onnx

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.model import Model
from faceparts.runtime import Graph
from faceparts_training import exports
from faceparts_training.examples import Examples
from faceparts_training.graphs import Builder
from faceparts_training.refit.blend import weighted_sum
from faceparts_training.stages.merge import Refinement

RESIDUAL_ALPHA = 500  # strong, so that a few photos move little but the mean box


def weighted_faces(examples: Examples) -> Examples:
    """A photo counts as the square root of its faces, lest one crowd set the style."""
    faces = examples[examples.is_face]
    return replace(faces, weights=faces.weights * np.bincount(faces.images)[faces.images] ** -0.5)


def margins_of(base: Model, faces: Examples) -> Floats:
    """How far each edge of a label usually lies from the base's, in the extents of its box."""
    (offsets,) = base.refinement(faces.vectors)
    found = boxes.decode(offsets, boxes.centres(faces.windows), faces.sides)
    margins = (faces.faces - found) / np.tile(boxes.extents(found), 2)
    usual = np.quantile(margins, 0.5, axis=0, weights=faces.weights, method="inverted_cdf")
    return np.asarray(usual)


def corrected(refinement: onnx.ModelProto, faces: Examples, share: float = 1) -> onnx.ModelProto:
    """With this share of a regressor that is fitted on what it gets wrong."""
    residuals = faces.offsets - Graph(refinement.SerializeToString())(faces.vectors)[0]
    correction = Refinement(RESIDUAL_ALPHA).fit(faces.vectors, residuals, faces.weights)
    return weighted_sum(refinement, exports.whole(correction, "vectors", "offsets"), [(1, share)])


def widened(refinement: onnx.ModelProto, margins: Floats) -> onnx.ModelProto:
    """With the margins added to its encoded boxes."""
    g = Builder()
    (offsets,) = g.graph(refinement, *g.inputs_of(refinement))
    shift, growth = g.Gather(offsets, [0, 1], axis=1), g.Gather(offsets, [2, 3], axis=1)
    shift = g.Add(shift, g.Mul(g.Exp(growth), boxes.centres(margins)))
    growth = g.Add(growth, np.log1p(boxes.extents(margins)))
    return g.model(offsets=g.Concat(shift, growth, axis=1))


def neighbours(graph: onnx.ModelProto, margins: Floats) -> onnx.ModelProto:
    """They are shown boxes without the margins, which are put back on their answers."""
    to_extents = np.tile(boxes.extents(np.eye(5, 4)), 2)
    widen = np.eye(5) + np.pad(to_extents * margins, ((0, 0), (0, 1)))  # the log-odds stay
    g = Builder()
    plain = [g.MatMul(rows, np.linalg.inv(widen)) for rows in g.inputs_of(graph)]
    return g.model(revised=g.MatMul(*g.graph(graph, *plain), widen))
