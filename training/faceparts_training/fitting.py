"""Fits whichever of the six stages a draft still lacks, in order, and writes the model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from faceparts import boxes
from faceparts.anatomy import ComponentName, views_of
from faceparts.arrays import Floats, Integers
from faceparts.clusters import Suppression
from faceparts.layout import ScanLayout, WindowLayout
from faceparts.manifest import Acceptance, Thresholds
from faceparts.pyramid import Pyramid
from faceparts.query import METHODS, Method
from faceparts.runtime import Graph
from faceparts.scan import Scan
from faceparts.stages import cascade_input, merge_input
from faceparts_training import exports, graphs
from faceparts_training.draft import Draft
from faceparts_training.examples import ON_FACE, Examples, around_labels, collect
from faceparts_training.photos import Photo, Sight
from faceparts_training.stages import cascade, scan
from faceparts_training.stages.cascade import Cascade, LinearViewDetector, ViewDetector
from faceparts_training.stages.components import ComponentSVMs
from faceparts_training.stages.geometry import GeometrySVM
from faceparts_training.stages.linear_cascade import LinearCascade
from faceparts_training.stages.merge import VERDICT, Merge, Refinement
from faceparts_training.stages.pose import LinearPose, PoseEstimator
from faceparts_training.stages.visibility import Visibility
from faceparts_training.variants import variants

log = logging.getLogger(__name__)

LOWEST_SCAN_OUTPUT = -1.2  # far below the margin, every cell would pass
SAME_FACE = 0.33  # the overlap with an accepted face above which a window is not examined
FEWEST_SURE = 50  # windows to draw a line through, however few the scan accepts
SMALL_FACE = 20  # pixels
MOST_EXAMPLES = 6000  # for a fit whose time grows faster than its examples
LOST_TO_CASCADE = 0.003  # the share of faces that the SVM's verdict may settle as no face


@dataclass(frozen=True)
class Settings:
    description: str
    scan: ScanLayout
    window: WindowLayout
    components: dict[ComponentName, tuple[float, float, float, float]]
    false_windows: float = 50  # a megapixel: what the scan may pass on to the later stages
    fitting_reach: float = 0  # under that threshold: the stages learn from more than they will see
    scan_overlap: float = 0.4
    merge_overlap: float = 0.3
    doubt: tuple[float, float] = (0, 0)
    accepted_output: float | None = None  # of the scan, above which a window needs no other judge
    scan_box_share: float = 0
    white: int = 0
    copies: int = 4  # of each photo, varied
    seed: int = 0
    pose: LinearPose | PoseEstimator = field(default_factory=LinearPose)
    detector: ViewDetector = field(
        default_factory=lambda: LinearViewDetector(c=0.005, caution=0.003)
    )
    refinement: Refinement = field(default_factory=Refinement)
    visibility: Visibility = field(default_factory=Visibility)
    merge: Merge = field(default_factory=Merge)
    # The least and most that a face counts, by its size: photos that were scaled down have too
    # many small ones.
    size_weights: tuple[float, float] = (1, 1)
    mirror: Integers | None = None


@dataclass
class Fitting:
    """The draft must hold `window`, and either `scan_map` or a fitted `cells`.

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
            acceptance=self._acceptance(),
            scan_box_share=self.settings.scan_box_share,
            white=self.settings.white,
        )
        entries = {
            k: getattr(self.settings, k) for k in ("description", "scan", "window", "components")
        }
        self.draft.publish(destination, thresholds=thresholds, recipe=recipe, **entries)

    @cached_property
    def examples(self) -> Examples:
        return self._collect(self.fitting_photos, self.settings.copies)

    @cached_property
    def calibration(self) -> Examples:
        return self._collect(self.calibration_photos, min(self.settings.copies, 2))

    @cached_property
    def _faces(self) -> Examples:
        """What pose and components learn from."""
        if not self.portraits:
            return self.examples[self.examples.is_face]
        varied = variants(self.portraits, 2, self.settings.seed, "portraits")
        found = around_labels(
            varied, self.draft.graph("window"), self.settings.window, self.settings.seed
        )
        return found[found.is_face]

    def _collect(self, photos: Sequence[Photo], copies: int) -> Examples:
        varied = variants(photos, copies, self.settings.seed, "windows")
        threshold = self.draft.note("scan", "threshold") - self.settings.fitting_reach
        limits = threshold, self.settings.scan_overlap
        return collect(
            varied, self._scan(), *limits, self.draft.graph("window"), self.settings.window
        )

    def _scan(self) -> Scan:
        cells, suppress = self.draft.graph("cells"), Suppression(self.draft.graph("overlap"))
        return Scan(self.settings.scan, lambda level: cells(level)[0], suppress)

    def _fit_cells(self) -> None:
        phi, copies = self.draft.proto("scan_map"), min(self.settings.copies, 2)
        varied = variants(self.fitting_photos, copies, self.settings.seed, "cells")
        self.draft.put("cells", scan.graph(phi, scan.fit_cells(phi, self.settings.scan, varied)))

    def _set_scan_threshold(self) -> None:
        """The time a photo takes follows its false windows, so their number sets the threshold."""
        propose, pixels, false = self._scan(), 0, [np.array([LOWEST_SCAN_OUTPUT])]
        for variant in variants(self.calibration_photos, 1, self.settings.seed, "threshold"):
            pyramid = Pyramid(variant.image, 1, self.settings.scan.levels_per_octave)
            windows, scores = propose(pyramid, 0, LOWEST_SCAN_OUTPUT, self.settings.scan_overlap)
            false.append(scores[variant.photo.is_background(windows)])
            pixels += variant.image.width * variant.image.height
        allowed = np.sort(np.concatenate(false))[
            -1 - int(self.settings.false_windows * pixels / 1e6) :
        ]
        self.draft.put("scan", self.draft.proto("cells"), threshold=float(allowed[0]))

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
        faces = self._faces[(self._faces.sights != Sight.UNKNOWN).any(axis=1)]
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
        offsets = boxes.encode(faces.faces, boxes.centres(faces.windows), faces.sides)
        estimator = clone(self.settings.refinement).fit(faces.vectors, offsets, faces.weights)
        self.draft.put("refinement", exports.whole(estimator, "vectors", "offsets"))

    def _fit_merge(self, method: Method) -> None:
        """Twice: the first fit picks the window that each face keeps, and only those are scored.

        A box that ends beside its face counts as false, as it does for whoever uses it.
        """
        evidence = self._evidence(self.calibration, method)
        unsettled = evidence[:, VERDICT] >= self.draft.note(f"cascade_{method}", "threshold")
        held, evidence = self.calibration[unsettled], evidence[unsettled]
        refined = self._refined(held)
        known = np.isfinite(held.faces[:, 0]) | held.is_background
        found = held.overlaps(refined) >= ON_FACE
        rarity = (boxes.sizes(held.windows) / SMALL_FACE).clip(*self.settings.size_weights)
        weights = held.weights * np.where(found, rarity, 1)
        estimator = clone(self.settings.merge).fit(evidence[known], found[known], weights[known])
        kept = self._survivors(refined, estimator.predict(evidence)[:, 0], held.images)
        kept = kept[known[kept]]
        estimator.fit(evidence[kept], found[kept], weights[kept])
        graph = exports.columns(estimator, "evidence", "odds", "odds_without_scan")
        self.draft.put(f"merge_{method}", graph)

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

    def _refined(self, examples: Examples) -> Floats:
        (offsets,) = self.draft.graph("refinement")(examples.vectors)
        refined = boxes.decode(offsets, boxes.centres(examples.windows), examples.sides)
        return boxes.toward(refined, examples.windows, self.settings.scan_box_share)

    def _survivors(self, faces: Floats, odds: Floats, images: Integers) -> Integers:
        suppress, overlap = Suppression(self.draft.graph("overlap")), self.settings.merge_overlap
        groups = np.split(np.arange(len(odds)), np.flatnonzero(np.diff(images)) + 1)
        return np.concatenate([rows[suppress(faces[rows], odds[rows], overlap)] for rows in groups])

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
    return np.concatenate([graph(x[start : start + 256])[0] for start in range(0, len(x), 256)])
