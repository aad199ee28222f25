"""Refits the scan's SVM on the Φ inside a finished model."""

import math
from collections.abc import Iterable

import numpy as np
import onnx

from faceparts.arrays import Floats
from faceparts.layout import ScanLayout
from faceparts.model import Model
from faceparts.runtime import Graph
from faceparts_training import graphs
from faceparts_training.refit.survey import BoxStyle
from faceparts_training.stages import scan
from faceparts_training.stages.cells import label_cells
from faceparts_training.variants import Variant

BACKGROUND_CELLS = 150  # of each image: so many of the hardest, and as many at random
FEWEST_PASSING = 50  # background cells by which two SVMs' outputs are aligned


def refit(
    base: Model, variants: Iterable[Variant], style: BoxStyle, share: float
) -> onnx.ModelProto:
    """The scan, with `share` of its SVM fitted on `variants`, for use at the base's threshold.

    Its boxes stay the base's but for their size: they place the windows, and Φ, the pose and the
    components know only windows placed like that.
    """
    phi, weights, biases = _taken_apart(onnx.load(base.folder / "scan.onnx"))
    to_map, layout = Graph(phi.SerializeToString()), base.manifest.scan
    wide_enough = (v for v in variants if min(v.image.size) >= layout.smallest_side)
    samples = [_sample(to_map, layout, v, style, weights[:, 0]) for v in wide_enough]
    faces, offsets, face_weights, backgrounds, counts = map(
        np.concatenate, zip(*samples, strict=True)
    )
    x = np.concatenate([faces, backgrounds])
    cells = scan.CellSVM().fit(x, np.arange(len(x)) < len(faces), offsets, face_weights, counts)
    cells.favour_large(scan.SIZE_BONUS)

    mixed = (1 - share) * weights[:, 0] + share * cells.svm_.coef_[0]
    # The bias lets as many background cells pass as before, so that a photo takes the same time.
    before, after = backgrounds @ weights[:, 0] + biases[0], backgrounds @ mixed
    passing = max(counts[before > base.manifest.thresholds.scan].sum(), FEWEST_PASSING)
    below = max(1 - passing / counts.sum(), 0)
    ends = np.quantile([before, after], below, axis=1, weights=counts, method="inverted_cdf")
    cells.svm_.coef_, cells.svm_.intercept_ = mixed[None], ends[:1] - ends[1:]
    # The box, and the cue that follows it if the base has one.
    cells.regressor_.coef_, cells.regressor_.intercept_ = weights[:, 1:].T, biases[1:]
    cells.regressor_.intercept_[2:4] += math.log(style.growth)
    return scan.graph(phi, cells)


def _taken_apart(graph: onnx.ModelProto) -> tuple[onnx.ModelProto, Floats, Floats]:
    """Φ, and the weights and biases that follow it: being linear, they show on unit vectors."""
    phi, head = graphs.cut(graph, scan.MAP, rank=3)
    features = Graph(phi.SerializeToString())(np.zeros((64, 64, 4), np.uint8))[0].shape[2]
    probes = np.eye(features + 1, features, dtype=np.float32)  # the last is zero
    outputs = Graph(head.SerializeToString())(probes[None])[0][0]
    return phi, outputs[:-1] - outputs[-1], outputs[-1]


def _sample(
    to_map: Graph, layout: ScanLayout, variant: Variant, style: BoxStyle, svm: Floats
) -> list[Floats]:
    """An image's face cells with their offsets and weights, and background cells with counts.

    A cell drawn at random counts for those left out, or the SVM would be free to pass them.
    """
    pyramid, photo, parts = layout.pyramid(variant.image), variant.photo, []
    for level, scale in zip(pyramid.levels, pyramid.scales, strict=True):
        if min(level.shape[:2]) >= layout.smallest_side:
            (cells,) = to_map(level)
            regions = [style.undone(photo.boxes) * scale], [photo.ignored * scale]
            labels = label_cells(layout, cells.shape[:2], *regions, scan.FACE_SIZES)
            cells = cells.reshape(-1, cells.shape[2])
            parts.append(
                (cells[labels.cells], labels.offsets, labels.weights, cells[labels.background])
            )
    *faces, backgrounds = map(np.concatenate, zip(*parts, strict=True))
    hardest_first = np.argsort(-(backgrounds @ svm))
    hardest, rest = np.split(hardest_first, [BACKGROUND_CELLS])
    drawn = np.random.default_rng(0).permutation(rest)[:BACKGROUND_CELLS]
    counts = np.repeat([1, len(rest) / max(len(drawn), 1)], [len(hardest), len(drawn)])
    return [*faces, backgrounds[np.append(hardest, drawn)], counts]
