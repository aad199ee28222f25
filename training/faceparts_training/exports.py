"""Fitted estimators as the graphs of a model's folder. `docs/model-folder.md` lists them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from faceparts.anatomy import COMPONENTS
from faceparts_training.graphs import Builder
from faceparts_training.stages.linear import write_linear


def whole(estimator: Any, source: str, output: str) -> onnx.ModelProto:
    g, y = _started(estimator, source)
    return g.model(**{output: y})


def columns(estimator: Any, source: str, *outputs: str) -> onnx.ModelProto:
    """Each column of the estimator's answer as an output of its own."""
    g, y = _started(estimator, source)
    return g.model(**{name: g.Gather(y, column, axis=1) for column, name in enumerate(outputs)})


def components(estimator: Any, map_shape: Sequence[int]) -> onnx.ModelProto:
    g = Builder()
    return g.model(peaks=g.estimator(estimator, g.Flatten(g.input("maps", [None, *map_shape]))))


def visibility(estimator: Any) -> onnx.ModelProto:
    g, y = _started(estimator, "faces")
    scores, places = np.split(np.arange(3 * len(COMPONENTS)), [len(COMPONENTS)])
    return g.model(
        scores=g.Gather(y, scores, axis=1), places=g.Gather(y, places.reshape(-1, 2), axis=1)
    )


def linear(estimator: Any, source: str, output: str) -> onnx.ModelProto:
    """A linear classifier's raw output."""
    g = Builder()
    x = g.input(source, [None, estimator.n_features_in_])
    return g.model(**{output: g.Gather(write_linear(g, x, estimator), 0, axis=1)})


def tiny(
    phi: onnx.ModelProto, svm: onnx.ModelProto, refinement: onnx.ModelProto
) -> onnx.ModelProto:
    g = Builder()
    (vectors,) = g.graph(phi, *g.inputs_of(phi))
    return g.model(outputs=g.graph(svm, vectors)[0], offsets=g.graph(refinement, vectors)[0])


def _started(estimator: Any, source: str) -> tuple[Builder, str]:
    g = Builder()
    return g, g.estimator(estimator, g.input(source, [None, estimator.n_features_in_]))
