"""Stage 4 on pixels: 14 linear SVMs, each with its highest output and where that is (§3.2).

A component's shape is its (left, top, right, bottom) in pixels, from the corner of the pixel that
holds its reference point.
"""

from typing import Self

import cv2
import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import BaseEstimator
from sklearn.svm import LinearSVC

from faceparts.arrays import Floats, Integers, Pixels
from faceparts_training.classic import grey
from faceparts_training.classic.grey import SIDE
from faceparts_training.graphs import Builder, converter
from faceparts_training.stages.linear import linear_svm

NEIGHBOURHOOD = 11  # pixels a side, of the normalisation
SCALES = 0.85, 1.0, 1.2
REGION_DEVIATIONS = 2


def normalised(windows: Pixels, scale: float = 1) -> Floats:
    """The maps in which the components are sought."""
    return grey.patches(windows, SIDE, NEIGHBOURHOOD, scale).reshape(-1, SIDE, SIDE)


def pixels_of(points: Floats) -> Integers:
    """The column and row that hold each point, given from -0.5 to 0.5 across the window."""
    return np.asarray(np.floor((points + 0.5) * SIDE), int)


def extract(maps: Floats, pixels: Integers, shape: Integers) -> Floats:
    """The component at one pixel of each map, flattened. At an edge it is pushed inside."""
    width, height = extent = shape[2:] - shape[:2]
    left, top = (pixels + shape[:2]).clip(0, SIDE - extent).T
    placed = sliding_window_view(maps, (height, width), axis=(1, 2))
    return np.asarray(placed[np.arange(len(maps)), top, left].reshape(len(maps), -1))


def search_region(pixels: Integers, shape: Integers) -> Integers:
    """The first and last pixel, as a box, about the mean of a component's training positions."""
    reach = REGION_DEVIATIONS * pixels.std(axis=0) * np.array([[-1], [1]])
    corners = np.rint(pixels.mean(axis=0) + reach).clip(-shape[:2], SIDE - shape[2:])
    return np.asarray(corners.ravel(), int)


class GrownComponents(BaseEstimator):
    """A flattened grey window to (output, x, y) for each component, over all the `SCALES`."""

    def __init__(self, shapes: Integers, c: float = 0.001, rounds: int = 2) -> None:
        self.shapes, self.c, self.rounds = shapes, c, rounds

    def fit(self, faces: Pixels, points: Floats, others: Pixels) -> Self:
        """`points` are the faces' reference points, and `others` are windows of no face."""
        self.n_features_in_, self.regions_, self.svms_ = SIDE**2, [], []
        face_maps, other_maps = normalised(faces), normalised(others)
        for shape, own in zip(self.shapes, points.swapaxes(0, 1), strict=True):
            pixels = pixels_of(own)
            self.regions_.append(search_region(pixels, shape))
            positives = extract(face_maps, pixels, shape)
            self.svms_.append(self._fit_svm(positives, other_maps, shape, self.regions_[-1]))
        return self

    def predict(self, windows: Pixels) -> Floats:
        peaks, square = [], windows.reshape(-1, SIDE, SIDE)
        zoomed = [normalised(square, scale) for scale in SCALES]
        for svm, shape, region in zip(self.svms_, self.shapes, self.regions_, strict=True):
            outputs = np.hstack([_outputs(svm, maps, shape, region) for maps in zoomed])
            peaks += [outputs.max(axis=1), _places(region)[outputs.argmax(axis=1)]]
        return np.column_stack(peaks)

    def _fit_svm(
        self, positives: Floats, others: Floats, shape: Integers, region: Integers
    ) -> LinearSVC:
        """Only a window's highest output counts, so each round adds the patch that gives it."""
        pixels, x = _pixels_in(region), positives
        chosen = np.random.default_rng(0).integers(len(pixels), size=len(others))
        for _ in range(self.rounds):
            x = np.concatenate([x, extract(others, pixels[chosen], shape)])
            svm = linear_svm(x, np.arange(len(x)) < len(positives), self.c)
            chosen = _outputs(svm, others, shape, region).argmax(axis=1)
        return svm


def _pixels_in(region: Integers) -> Integers:
    left, top, right, bottom = region
    return np.mgrid[left : right + 1, top : bottom + 1].T.reshape(-1, 2)


def _places(region: Integers) -> Floats:
    """Where in the window each pixel of a region lies, scale after scale."""
    return np.concatenate([((_pixels_in(region) + 0.5) / SIDE - 0.5) / s for s in SCALES])


def _kernel(svm: LinearSVC, shape: Integers) -> Floats:
    return np.asarray(svm.coef_.reshape(shape[3] - shape[1], -1), np.float32)


def _outputs(svm: LinearSVC, maps: Floats, shape: Integers, region: Integers) -> Floats:
    """The SVM's output at each pixel of the region, a row a map."""
    left, top, right, bottom = region + shape
    seen = maps[:, top:bottom, left:right]
    stacked = cv2.filter2D(np.concatenate(seen), -1, _kernel(svm, shape), anchor=(0, 0))
    columns, rows = region[2:] - region[:2] + 1
    outputs = stacked.reshape(seen.shape)[:, :rows, :columns] + svm.intercept_
    return np.asarray(outputs.reshape(len(maps), -1))


@converter(GrownComponents)
def write_components(parts: GrownComponents, g: Builder, windows: str) -> str:
    zooms = np.stack([grey.resampling(SIDE, scale) for scale in SCALES])
    zoomed = grey.write_resampled(g, g.Reshape(windows, [-1, 1, SIDE, SIDE]), zooms)
    maps = g.Reshape(grey.write_normalised(g, zoomed, NEIGHBOURHOOD), [-1, SIDE, SIDE])
    maps, peaks = g.Transpose(maps, perm=[0, 2, 1]), []
    for svm, shape, region in zip(parts.svms_, parts.shapes, parts.regions_, strict=True):
        # A convolution with one output channel is slow. So columns are channels here, with an
        # output channel for each column at which the component may start, and only rows slide.
        kernel, spare = _kernel(svm, shape).T, region[2] - region[0]
        kernels = np.stack([np.pad(kernel, ((n, spare - n), (0, 0))) for n in range(spare + 1)])
        seen = g.Slice(maps, (region + shape)[:2], (region + shape)[2:], [1, 2])
        outputs = g.Conv(seen, kernels, svm.intercept_.repeat(len(kernels)))
        places = _places(region)
        outputs = g.Reshape(g.Transpose(outputs, perm=[0, 2, 1]), [-1, len(places)])
        peaks += [g.ReduceMax(outputs, [1]), g.GatherND(places, g.ArgMax(outputs, axis=1))]
    return g.Concat(*peaks, axis=1)


def components_graph(parts: GrownComponents) -> onnx.ModelProto:
    g = Builder()
    return g.model(peaks=g.estimator(parts, g.Flatten(grey.write_floats(g, "maps"))))
