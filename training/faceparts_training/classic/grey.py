"""Φ of the `classic` model: grey pixels, each set against the light and contrast around it."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from faceparts.arrays import Floats, Pixels, batches
from faceparts.layout import WindowLayout
from faceparts.runtime import Graph
from faceparts_training.graphs import Builder

SIDE = 58  # of Heisele's window
PATCH = 20  # of Li's
WINDOW = WindowLayout(size=SIDE, context=1.4, least_side=PATCH)
MIRROR = np.arange(PATCH**2).reshape(PATCH, PATCH)[:, ::-1].ravel()

LUMA = 0.299, 0.587, 0.114, 0
NEIGHBOURHOOD = 9  # pixels a side, in a patch
FAINTEST = 4.0  # grey levels: less contrast than this is noise, and is not stretched


def write_grey(g: Builder, rgbx: str) -> str:
    # With the channels as rows, this product is a hundred times as fast as with them last.
    channels = g.Transpose(g.Reshape(g.Cast(rgbx, to=onnx.TensorProto.FLOAT), [-1, 4]))
    return g.Reshape(g.MatMul([LUMA], channels), g.Shape(rgbx, end=-1), allowzero=1)


def write_normalised(g: Builder, grey: str, neighbourhood: int = NEIGHBOURHOOD) -> str:
    """(n, 1, height, width) grey levels to values within ±1, whatever the light."""

    def local_mean(x: str) -> str:
        for kernel in (1, neighbourhood), (neighbourhood, 1):
            x = g.AveragePool(x, kernel_shape=kernel, pads=[side // 2 for side in kernel] * 2)
        return x

    light = local_mean(grey)
    variance = g.Sub(local_mean(g.Mul(grey, grey)), g.Mul(light, light))
    return g.Tanh(g.Div(g.Sub(grey, light), g.Sqrt(g.Add(variance, FAINTEST**2))))


def write_resampled(g: Builder, grey: str, matrix: Floats) -> str:
    return g.MatMul(matrix, g.MatMul(grey, matrix.swapaxes(-1, -2)))


def resampling(side: int, zoom: float = 1) -> Floats:
    """The matrix that takes a window's rows to `side` rows, enlarged about their middle."""
    step = SIDE / side / zoom
    centres = (SIDE / 2 + (np.arange(side) + 0.5 - side / 2) * step).clip(0.5, SIDE - 0.5)
    distances = np.abs(np.arange(SIDE) + 0.5 - centres[:, None])
    weights = ((max(step, 1) + 1) / 2 - distances).clip(0, 1)  # the area that two pixels share
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def window_graph() -> onnx.ModelProto:
    """Most windows never reach the components, so `maps` is left for that stage to normalise."""
    g = Builder()
    grey = write_grey(g, g.input("windows", [None, SIDE, SIDE, 4], np.uint8))
    x = _write_patches(g, grey, resampling(PATCH), NEIGHBOURHOOD)
    return g.model(vectors=write_standardised(g, x), maps=g.Cast(grey, to=onnx.TensorProto.UINT8))


def vectors(windows: Pixels) -> Floats:
    """The `vectors` of `window_graph`, for windows that are grey already."""
    g = Builder()
    x = _write_patches(g, write_floats(g, "windows"), resampling(PATCH), NEIGHBOURHOOD)
    return run(g.model(vectors=write_standardised(g, x)), windows)


def patches(
    windows: Pixels, side: int = PATCH, neighbourhood: int = NEIGHBOURHOOD, zoom: float = 1
) -> Floats:
    """Grey windows as flat, normalised patches: by default, as a cell of the scan sees them."""
    g = Builder()
    x = _write_patches(g, write_floats(g, "windows"), resampling(side, zoom), neighbourhood)
    return run(g.model(patches=x), windows)


def write_floats(g: Builder, name: str) -> str:
    """Add an input of grey windows."""
    return g.Cast(g.input(name, [None, SIDE, SIDE], np.uint8), to=onnx.TensorProto.FLOAT)


def run(model: onnx.ModelProto, x: NDArray[Any]) -> Floats:
    """A graph's first output, a batch of rows at a time."""
    graph = Graph(model.SerializeToString())
    return np.concatenate([graph(x[rows])[0] for rows in batches(len(x), 256)])


def _write_patches(g: Builder, grey: str, matrix: Floats, neighbourhood: int) -> str:
    small = write_resampled(g, g.Unsqueeze(grey, [1]), matrix)
    return g.Flatten(write_normalised(g, small, neighbourhood))


def write_standardised(g: Builder, x: str) -> str:
    """Without this, the eigenfaces would be surest of the blankest windows."""
    return g.LayerNormalization(x, np.ones(PATCH**2), epsilon=1e-3)
