"""The base's neighbours, for boxes in a user's style."""

import numpy as np
import onnx

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.model import Model
from faceparts_training.examples import Examples
from faceparts_training.graphs import Builder


def restyled(base: Model, examples: Examples) -> onnx.ModelProto:
    """They are shown boxes as the base draws them, and their answers are drawn as the user does."""
    faces = examples[examples.is_face]
    (offsets,) = base.refinement(faces.vectors)
    theirs = boxes.decode(offsets, boxes.centres(faces.windows), faces.sides)
    style = _style(theirs, faces.faces)
    g, neighbours = Builder(), onnx.load(base.folder / "neighbours.onnx")
    plain = [g.MatMul(rows, np.linalg.inv(style)) for rows in g.inputs_of(neighbours)]
    return g.model(revised=g.MatMul(*g.graph(neighbours, *plain), style))


def _style(found: Floats, labelled: Floats) -> Floats:
    """The matrix that moves each edge by its usual share of the box, and leaves log-odds alone."""
    shares = np.median((labelled - found) / np.tile(boxes.extents(found), 2), axis=0)
    to_extents = np.tile(boxes.extents(np.eye(5, 4)), 2)
    return np.asarray(np.eye(5) + np.pad(to_extents * shares, ((0, 0), (0, 1))))
