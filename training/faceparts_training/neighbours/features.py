"""What is known of a face and of the sure faces nearest it, from boxes and log-odds alone."""

import math
from typing import NamedTuple

import numpy as np
import onnx

from faceparts_training.graphs import Builder

NEIGHBOURS = 8
OWN, PAIR = 3, 10  # features of a face, and of each neighbour
USUAL_SIZE, LARGEST = 20, 160  # pixels: the photos hold too few larger faces to learn from
SUREST = 8  # log-odds
ASIDE = 0.3  # what distance across counts for, since faces stand in rows
FAR = 1e7  # pixels: no two faces are so far apart, so those that do not count are put there


class Face(NamedTuple):
    """The names of tensors with a row a face."""

    centre: str
    log_extents: str
    odds: str


class Features(NamedTuple):
    own: str  # (n, OWN)
    pairs: str  # (n, NEIGHBOURS, PAIR)
    present: str  # (n, NEIGHBOURS, 1): 0 where there are too few neighbours


def graph() -> onnx.ModelProto:
    """For training, which so sees exactly what is served."""
    g = Builder()
    return g.model(**write(g, *inputs(g))._asdict())


def inputs(g: Builder) -> tuple[Face, Face]:
    """The faces to weigh, and the sure faces, which may include them."""
    faces, sure = g.input("faces", [None, 5]), g.input("sure", [None, 5])
    nobody = np.tile([0, 4 * FAR, 1, 8 * FAR, 0], (NEIGHBOURS, 1))
    return _face(g, faces), _face(g, g.Concat(sure, nobody, axis=0))


def write(g: Builder, face: Face, other: Face) -> Features:
    # From each face (rows) to each other (columns). Only a face itself is at no distance.
    xs, ys = (
        g.Sub(g.Gather(other.centre, axis, axis=1), g.Gather(face.centre, [axis], axis=1))
        for axis in (0, 1)
    )
    distances = g.Add(g.Mul(g.Abs(xs), ASIDE), g.Abs(ys))
    distances, nearest = g.smallest(g.Where(g.Equal(distances, 0.0), FAR, distances), NEIGHBOURS)
    present = g.Cast(g.Less(g.Unsqueeze(distances, [2]), FAR), to=onnx.TensorProto.FLOAT)

    def gaps(theirs: str, ours: str) -> str:
        return g.Sub(g.Gather(theirs, nearest), g.Unsqueeze(ours, [1]))

    log_size = g.ReduceMean(face.log_extents, [1])
    pairs = g.Concat(
        g.Asinh(g.Div(gaps(other.centre, face.centre), g.Unsqueeze(g.Exp(log_size), [1]))),
        g.Mul(gaps(other.log_extents, face.log_extents), 2.0),
        g.Gather(_sureness(g, other), nearest),
        axis=2,
    )
    own = g.Concat(
        _sureness(g, face),
        g.Sub(g.Min(log_size, math.log(LARGEST)), math.log(USUAL_SIZE)),
        g.MatMul(face.log_extents, [[3.0], [-3.0]]),
        axis=1,
    )
    return Features(own, g.Concat(pairs, g.Abs(pairs), axis=2), present)


def _face(g: Builder, rows: str) -> Face:
    first, last, odds = np.split(np.eye(5), [2, 4], axis=1)
    centre, extents = g.MatMul(rows, (first + last) / 2), g.MatMul(rows, last - first)
    return Face(centre, g.Log(extents), g.MatMul(rows, odds))


def _sureness(g: Builder, face: Face) -> str:
    return g.Div(g.Min(face.odds, float(SUREST)), 3.0)
