"""Fits whichever of the six stages a draft still lacks, in order, and writes the model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from sklearn.base import clone

from faceparts import boxes
from faceparts.anatomy import views_of
from faceparts.arrays import Floats, Integers, batches
from faceparts.clusters import Suppression
from faceparts.layout import TinyLayout
from faceparts.manifest import Acceptance, Thresholds
from faceparts.query import METHODS, Method
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts.stages import cascade_input, merge_input
from faceparts_training import exports, graphs
from faceparts_training.draft import Draft
from faceparts_training.examples import Examples, around_labels, collect
from faceparts_training.merging import fit_merge
from faceparts_training.photos import Photo, Sight
from faceparts_training.settings import Settings
from faceparts_training.stages import cascade, scan
from faceparts_training.stages.cascade import Cascade, LinearViewDetector
from faceparts_training.stages.components import ComponentSVMs
from faceparts_training.stages.geometry import GeometrySVM
from faceparts_training.stages.linear import linear_svm
from faceparts_training.stages.linear_cascade import LinearCascade
from faceparts_training.stages.merge import VERDICT
from faceparts_training.variants import variants

log = logging.getLogger(__name__)

LOWEST_SCAN_OUTPUT = -1.2  # far below the margin, every cell would pass
SAME_FACE = 0.33  # the overlap with an accepted face above which a window is not examined
FEWEST_SURE = 50  # windows to draw a line through, however few the scan accepts
TINY_C, FEWEST_TINY = 0.01, 20  # the penalty of their SVM, and the windows it needs of each class
TINY_PARTS = "tiny_vector", "tiny_svm", "tiny_refinement"  # of the one graph that is served
TINY_SAY = 0.1  # in refining boxes: the scan's are too large on tiny faces, which have their own
MOST_EXAMPLES = 6000  # for a fit whose time grows faster than its examples
LOST_TO_CASCADE = 0.003  # the share of faces that the SVM's verdict may settle as no face


@dataclass
class Fitting:
    """The draft must hold `window`, and either `scan_map` or a fitted `cells`.

    With `settings.tiny`, it must hold `tiny_vector` too.

    `portraits` are more photos for pose and components alone. Φ may have learned from them: unlike
    in telling faces from the rest, it does hardly better there on its own photos.
    """

    draft: Draft
    settings: Settings
    fitting_photos: Sequence[Photo]
    calibration_photos: Sequence[Photo]
    portraits: Sequence[Photo] = field(default=(), kw_only=True)

    def run(self, destination: Path, recipe: dict[str, Any]) -> None:
        steps = {
            "overlap": lambda: self.draft.put("overlap", graphs.suppression()),
            "cells": self._fit_cells,
            "scan": self._set_scan_threshold,
            "pose": self._fit_pose,
            **{f"cascade_{m}": lambda m=m: self._fit_cascade(m) for m in METHODS},
            "components": self._fit_components,
            "visibility": self._fit_visibility,
            "geometry": self._fit_geometry,
            "refinement": self._fit_refinement,
            **{f"merge_{m}": lambda m=m: self._fit_merge(m) for m in METHODS},
        }
        if self.settings.tiny:
            steps["tiny"] = self._fit_tiny
        for number, (name, step) in enumerate(steps.items(), 1):
            if self.draft.lacks(name):
                log.info("Fitting %s (%d of %d)", name, number, len(steps))
                step()
        thresholds = Thresholds(
            scan=self.draft.note("scan", "threshold"),
            scan_overlap=self.settings.scan_overlap,
            cascade={m: self.draft.note(f"cascade_{m}", "threshold") for m in METHODS},
            merge_overlap=self.settings.merge_overlap,
            doubt=self.settings.doubt,
            least_doubted=self.settings.least_doubted,
            acceptance=self._acceptance(),
            scan_box_share=self.settings.scan_box_share,
            nested_odds=self.settings.nested_odds,
        )
        entries = {
            k: getattr(self.settings, k) for k in ("description", "scan", "window", "components")
        }
        entries["tiny"] = None if self.draft.lacks("tiny") else self.settings.tiny
        self.draft.publish(destination, thresholds=thresholds, recipe=recipe, **entries)

    def has_tiny_faces(self) -> bool:
        """Enough to fit a judge of their own."""
        if not self.settings.tiny:
            return False
        parts = self.tiny_examples, self.tiny_calibration
        return all(min(e.is_face.sum(), e.is_background.sum()) >= FEWEST_TINY for e in parts)

    @cached_property
    def examples(self) -> Examples:
        return self._collect(self.fitting_photos, self.settings.copies)

    @cached_property
    def calibration(self) -> Examples:
        return self._collect(self.calibration_photos, min(self.settings.copies, 2))

    @cached_property
    def tiny_examples(self) -> Examples:
        return self._collect(self.fitting_photos, self.settings.copies, self.settings.tiny)

    @cached_property
    def tiny_calibration(self) -> Examples:
        copies = min(self.settings.copies, 2)
        return self._collect(self.calibration_photos, copies, self.settings.tiny)

    @cached_property
    def _faces(self) -> Examples:
        """What pose and components learn from."""
        if not self.portraits:
            return self.examples[self.examples.is_face]
        varied = variants(self.portraits, 2, self.settings.seed, "portraits")
        layouts = self.settings.window, self.settings.scan
        found = around_labels(varied, self.draft.graph("window"), *layouts, self.settings.seed)
        return found[found.is_face]

    def _collect(
        self, photos: Sequence[Photo], copies: int, tiny: TinyLayout | None = None
    ) -> Examples:
        varied = variants(photos, copies, self.settings.seed, "windows")
        threshold = self.draft.note("scan", "threshold") - self.settings.fitting_reach
        scan = self._scan(), threshold, self.settings.scan_overlap
        if not tiny:
            return collect(varied, *scan, self.draft.graph("window"), self.settings.window)
        phi = self.draft.graph("tiny_vector")
        found = collect(varied, *scan, lambda x: [*phi(x), np.empty((len(x), 0))], tiny)
        return found[boxes.sizes(found.windows) < tiny.largest_face]

    def _scan(self) -> Scan:
        cells, suppress = self.draft.graph("cells"), Suppression(self.draft.graph("overlap"))
        return Scan(self.settings.scan, lambda level: cells(level)[0], suppress)

    def _fit_cells(self) -> None:
        phi, copies = self.draft.proto("scan_map"), min(self.settings.copies, 2)
        varied = variants(self.fitting_photos, copies, self.settings.seed, "cells")
        self.draft.put("cells", scan.graph(phi, scan.fit_cells(phi, self.settings.scan, varied)))

    def _set_scan_threshold(self) -> None:
        """The time a photo takes follows its false windows, so their number sets the threshold."""
        propose, pixels, false = self._scan(), 0, []
        for variant in variants(self.calibration_photos, 1, self.settings.seed, "threshold"):
            pyramid = self.settings.scan.pyramid(variant.image)
            windows, scores = propose(pyramid, 0, LOWEST_SCAN_OUTPUT, self.settings.scan_overlap)
            false.append(scores[variant.photo.is_background(windows)])
            pixels += variant.image.width * variant.image.height
        self._put_scan(false, pixels, LOWEST_SCAN_OUTPUT)

    def _put_scan(self, outputs: list[Floats], pixels: int, lowest: float) -> None:
        """With a threshold that passes as many of these outputs as so many pixels are allowed."""
        allowed = int(self.settings.false_windows * pixels / 1e6)
        highest = np.sort(np.concatenate([[lowest], *outputs]))[-1 - allowed :]
        self.draft.put("scan", self.draft.proto("cells"), threshold=float(highest[0]))

    def _fit_pose(self) -> None:
        posed = np.isfinite(self._faces.poses[:, 0])
        estimator = clone(self.settings.pose).fit(
            self._faces.vectors[posed], self._faces.poses[posed]
        )
        self.draft.put("pose", exports.whole(estimator, "vectors", "poses"))

    def _fit_cascade(self, method: Method) -> None:
        draws = np.random.default_rng(self.settings.seed).random(len(self.examples.weights))
        known = (self.examples.is_face | self.examples.is_background) & (
            draws < self.examples.weights
        )
        detector = clone(self.settings.detector).set_params(method=method)
        rows = self._cascade_input(self.examples)[known]
        mirror = self.settings.mirror
        linear = isinstance(detector, LinearViewDetector) and mirror is None
        estimator = (LinearCascade if linear else Cascade)(detector, mirror)
        estimator.fit(rows, self.examples.is_face[known])
        verdicts = estimator.predict(
            self._cascade_input(self.calibration)[self.calibration.is_face]
        )
        # Whatever else it lets pass, it upholds the eigenfaces' rejections.
        threshold = max(
            float(np.quantile(verdicts, LOST_TO_CASCADE)) - 1e-3, cascade.REJECTED + 0.5
        )
        graph = exports.columns(estimator, "windows", "verdicts")
        self.draft.put(f"cascade_{method}", graph, threshold=0 if method == "eigen" else threshold)

    def _fit_components(self) -> None:
        labelled = (self._faces.sights != Sight.UNKNOWN).any(axis=1)
        faces = self._faces[labelled if self.portraits else self._some_rows(labelled)]
        others = self.examples[self._some_rows(self.examples.is_background, 3000)]
        chosen = Examples.joined([faces, others])
        estimator = ComponentSVMs(cells=chosen.maps.shape[1])
        estimator.fit(chosen.maps.reshape(len(chosen.maps), -1), chosen.points, chosen.sights)
        self.draft.put("components", exports.components(estimator, chosen.maps.shape[1:]))

    def _fit_visibility(self) -> None:
        """Every face teaches the places, but none that fitted the SVMs calibrates their scores."""
        fit = replace(self._faces, sights=np.full_like(self._faces.sights, Sight.UNKNOWN))
        held = [self.calibration, self.examples] if self.portraits else [self.calibration]
        faces = Examples.joined([fit, *(e[e.is_face] for e in held)])
        x = np.concatenate([self._peaks(faces), self._poses(faces), faces.vectors], axis=1)
        estimator = clone(self.settings.visibility).fit(x, faces.points, faces.sights)
        self.draft.put("visibility", exports.visibility(estimator))

    def _fit_geometry(self) -> None:
        fit, held = (e[e.is_face | e.is_background] for e in (self.examples, self.calibration))
        estimator = GeometrySVM().fit(self._peaks(fit), fit.is_face)
        estimator.calibrate(self._peaks(held), held.is_face, held.weights)
        self.draft.put("geometry", exports.columns(estimator, "peaks", "outputs", "scores"))

    def _fit_refinement(self) -> None:
        faces = self.examples[self.examples.is_face]
        largest_tiny = self.settings.tiny.largest_face if self.settings.tiny else 0
        say = np.where(boxes.sizes(faces.windows) < largest_tiny, TINY_SAY, 1)
        self.draft.put("refinement", self._refinement(faces, say))

    def _fit_merge(self, method: Method) -> None:
        evidence = self._evidence(self.calibration, method)
        unsettled = evidence[:, VERDICT] >= self.draft.note(f"cascade_{method}", "threshold")
        held = self.calibration[unsettled]
        (offsets,) = self.draft.graph("refinement")(held.vectors)
        self.draft.put(f"merge_{method}", self._merge(held, evidence[unsettled], offsets))

    def _fit_tiny(self) -> None:
        if not self.has_tiny_faces():
            log.info("The photos have too few tiny faces, so all six stages will judge those")
            return
        fit, held = self.tiny_examples, self.tiny_calibration
        known = fit[fit.is_face | fit.is_background]
        svm = linear_svm(known.vectors, known.is_face, TINY_C, known.weights)
        self.draft.put("tiny_svm", exports.linear(svm, "vectors", "outputs"))
        if self.draft.lacks("tiny_refinement"):  # a refit brings its own
            self.draft.put("tiny_refinement", self._refinement(fit[fit.is_face]))

        outputs, offsets = (self.draft.graph(head)(held.vectors)[0] for head in TINY_PARTS[1:])
        evidence = merge_input(held.scan_scores, outputs, 0, boxes.sizes(held.windows))
        self.draft.put("merge_tiny", self._merge(held, evidence, offsets))
        self.draft.put("tiny", exports.tiny(*map(self.draft.proto, TINY_PARTS)))

    def _refinement(self, faces: Examples, say: Floats | float = 1) -> onnx.ModelProto:
        weights = say * faces.weights
        estimator = clone(self.settings.refinement).fit(faces.vectors, faces.offsets, weights)
        return exports.whole(estimator, "vectors", "offsets")

    def _merge(self, held: Examples, evidence: Floats, offsets: Floats) -> onnx.ModelProto:
        suppress = Suppression(self.draft.graph("overlap"))
        estimator = fit_merge(held, evidence, offsets, self.settings, suppress)
        return exports.columns(estimator, "evidence", "odds", "odds_without_scan")

    def _acceptance(self) -> Acceptance | None:
        """An accepted window is worth what the later stages would have said of its like."""
        if (output := self.settings.accepted_output) is None:
            return None
        outputs = self.calibration.scan_scores
        held = self.calibration[np.argsort(-outputs)[: max((outputs > output).sum(), FEWEST_SURE)]]
        odds, _ = self.draft.graph("merge_combined")(self._evidence(held, "combined"))
        slope, intercept = np.polyfit(held.scan_scores, odds, 1, w=held.weights**0.5).tolist()
        return Acceptance(output=output, overlap=SAME_FACE, slope=slope, intercept=intercept)

    def _evidence(self, examples: Examples, method: Method) -> Floats:
        verdicts = _in_batches(self.draft.graph(f"cascade_{method}"), self._cascade_input(examples))
        geometry, _ = self.draft.graph("geometry")(self._peaks(examples))
        return merge_input(examples.scan_scores, verdicts, geometry, boxes.sizes(examples.windows))

    def _poses(self, examples: Examples) -> Floats:
        return _in_batches(self.draft.graph("pose"), examples.vectors)

    def _peaks(self, examples: Examples) -> Floats:
        return _in_batches(self.draft.graph("components"), examples.maps)

    def _cascade_input(self, examples: Examples) -> Floats:
        poses = self._poses(examples)
        return cascade_input(examples.vectors, poses, views_of(poses))

    def _some_rows(self, chosen: Any, most: int = MOST_EXAMPLES) -> Integers:
        return np.random.default_rng(self.settings.seed).permutation(np.flatnonzero(chosen))[:most]


def _in_batches(graph: Graph, x: Floats) -> Floats:
    return np.concatenate([graph(x[rows])[0] for rows in batches(len(x), 256)])
