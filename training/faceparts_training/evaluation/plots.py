"""An evaluation's plots."""

from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faceparts.arrays import Flags, Floats
from faceparts_training.coco_schema import ANGLES
from faceparts_training.evaluation import measures

if TYPE_CHECKING:
    from faceparts_training.evaluation import Evaluation


def draw(evaluation: Evaluation) -> dict[str, Figure | None]:
    """By file name. A plot that the labels give nothing for is None."""
    widest = max(evaluation.rankings.values(), key=lambda ranking: ranking.faces)
    # A subset's name is text, whatever dollar signs it holds.
    with matplotlib.rc_context({"text.parse_math": False, "axes.grid": True, "grid.alpha": 0.3}):
        return {
            "precision-recall.png": _precision_recall(evaluation) if widest.faces else None,
            "face-reliability.png": _reliability(
                "Face scores", "share that are faces", widest.scores, widest.hits
            ),
            "pose-errors.png": _poses(*measures.posed(evaluation.photos, evaluation.found)),
            "component-errors.png": _component_errors(evaluation),
            "component-reliability.png": _reliability(
                "Component scores", "share that are in plain view", *evaluation.parts.judged
            ),
        }


def _precision_recall(evaluation: Evaluation) -> Figure:
    figure, axes = _square("Precision and recall", "recall", "precision")
    for row, (name, ranking) in enumerate(evaluation.rankings.items()):
        label = f"{name}: AP {ranking.figures()['ap']:.3f}"
        recall = np.append(0, ranking.recall)
        precision = np.append(ranking.precision.max(initial=0), ranking.precision)
        axes.step(recall, precision, "-" if row < 10 else "--", label=label)  # ten colours
    axes.legend(loc="lower left", fontsize="small")
    return figure


def _reliability(title: str, meaning: str, scores: Floats, truths: Flags) -> Figure | None:
    if not len(scores):
        return None
    figure, axes = _square(title, "score", meaning)
    promised, kept, counts = measures.reliability(scores, truths)
    axes.plot([0, 1], [0, 1], ":", color="grey", label="calibrated")
    axes.plot(promised, kept, "o-", label="measured, with the number of scores")
    for x, y, count in zip(promised, kept, counts, strict=True):
        offset = 0, (8 if y < 0.1 else -14)
        axes.annotate(str(count), (x, y), offset, textcoords="offset points", ha="center", size=8)
    figure.legend(loc="outside lower center", ncols=2, fontsize="small")
    return figure


def _poses(labelled: Floats, estimated: Floats) -> Figure | None:
    if not len(labelled):
        return None
    figure = Figure((11, 4), layout="constrained")
    for column, (angle, axes) in enumerate(zip(ANGLES, figure.subplots(1, 3), strict=True)):
        axes.axline((0, 0), slope=1, linestyle=":", color="grey")
        axes.scatter(labelled[:, column], estimated[:, column], 8, alpha=0.6)
        axes.set(title=angle, xlabel="labelled, degrees", ylabel="estimated, degrees")
    return figure


def _component_errors(evaluation: Evaluation) -> Figure | None:
    errors = (evaluation.figures["components"] or {}).get("errors", {})
    if not (errors := {name: error for name, error in errors.items() if error is not None}):
        return None
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    axes.barh(list(errors), list(errors.values()))
    axes.invert_yaxis()
    axes.set(title="Visible components", xlabel="mean error, percent of the face's size")
    return figure


def _square(title: str, across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((5.5, 5.5), layout="constrained")
    axes = figure.subplots()
    axes.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return figure, axes
