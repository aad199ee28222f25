"""The experiments' results as pictures."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from sklearn.metrics import roc_curve

from faceparts.anatomy import COMPONENTS
from faceparts_training.classic.grey import SIDE
from faceparts_training.classic.material import Material
from faceparts_training.classic.rendering import Light, Studio, project
from faceparts_training.experiments.heisele import NON_FACES, Outputs

Table = Mapping[str, Mapping[str, float]]
ENLARGED = 3  # times, the face on which the components are drawn
METHOD_PANELS = {
    "ap": "AP of the whole model",
    "accuracy": "Windows judged rightly",
    "time_against_svm": "The stage's time, against the SVM's",
}


def grown_components(material: Material) -> Figure:
    """Heisele's Figure 6 and Table 1, under a few of the faces that they were grown on."""
    figure = Figure((10, 4.8), layout="constrained")
    rows = figure.add_gridspec(2, height_ratios=(1, 4.6))
    strip, grid = figure.add_subfigure(rows[0]), figure.add_subfigure(rows[1])
    samples, axes = material.rendered.windows, strip.subplots()
    axes.imshow(np.hstack(list(samples[:: len(samples) // 13 + 1])), "gray", vmin=0, vmax=255)
    axes.set_axis_off()
    names, pose = material.heads.names, np.zeros(3)
    head = material.heads.morph(names[0], names[-1], 0.6)
    face = Studio(head).photograph(pose, Light(), ENLARGED * SIDE)
    points = (project(head.points, pose[None])[0] + 0.5) * SIDE
    panels = grid.subplots(2, len(COMPONENTS) // 2).T.flat
    for axes, name, point, shape in zip(panels, COMPONENTS, points, material.shapes, strict=True):
        width, height = shape[2:] - shape[:2]
        axes.imshow(face, "gray", vmin=0, vmax=255, extent=(0, SIDE, SIDE, 0))
        axes.add_patch(Rectangle(point + shape[:2] - 0.5, width, height, fill=False, color="gold"))
        axes.plot(*point, "+", color="red")
        axes.set_title(f"{name}\n{width}×{height}", fontsize=9)
        axes.set_axis_off()
    return figure


def roc_curves(outputs: Outputs) -> Figure:
    """Heisele's Figure 7, a panel a test set."""
    figure = Figure((11, 4), layout="constrained")
    tests = [test for test in next(iter(outputs.values())) if test != NON_FACES]
    for axes, test in zip(figure.subplots(1, len(tests), sharey=True), tests, strict=True):
        for name, own in outputs.items():
            scores = np.concatenate([own[test], own[NON_FACES]])
            false_rates, rates, _ = roc_curve(np.arange(len(scores)) < len(own[test]), scores)
            axes.semilogx(false_rates, rates, label=name)
        axes.set(title=f"{test} ({len(own[test])} faces)", xlim=(1e-4, 1), ylim=(0, 1.02))
        axes.set_xlabel(f"False positives, of {len(own[NON_FACES]):,} non-faces")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Faces detected")
    figure.axes[0].legend(loc="lower right", fontsize=9)
    return figure


def pose_errors(errors: Mapping[int, Mapping[str, float]]) -> Figure:
    figure = Figure((5.5, 3.5), layout="constrained")
    axes = figure.subplots()
    for curve in next(iter(errors.values())):
        axes.semilogx(list(errors), [own[curve] for own in errors.values()], "o-", label=curve)
    axes.set_xticks(list(errors), map(str, errors))
    axes.minorticks_off()
    axes.set(xlabel="PCA dimensions", ylabel="Mean error, degrees", ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def methods(table: Table) -> Figure:
    """Li's Figure 4, as totals over photos."""
    figure = Figure((10, 3), layout="constrained")
    colours = colormaps["tab10"](range(len(table)))
    for axes, (key, title) in zip(figure.subplots(1, 3), METHOD_PANELS.items(), strict=True):
        bars = axes.bar(list(table), [own[key] for own in table.values()], color=colours)
        axes.bar_label(bars, fmt="%.3f")
        axes.set_title(title, fontsize=11)
        axes.margins(y=0.12)
    return figure
