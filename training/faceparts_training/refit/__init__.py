"""The recipe for a user's own photos: keep a model's Φ, and refit the stages over it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from faceparts.detector import Detector
from faceparts.errors import BadModel
from faceparts.model import Model
from faceparts.query import Query
from faceparts_training import default, files
from faceparts_training.coco import LabelledPhoto
from faceparts_training.draft import Draft
from faceparts_training.errors import BadLabels, TooLittleData, naming
from faceparts_training.evaluation import evaluate
from faceparts_training.fitting import Fitting
from faceparts_training.refit import cells, windows
from faceparts_training.refit.blend import BlendedDraft, share_for
from faceparts_training.refit.comparison import Comparison
from faceparts_training.refit.split import Split
from faceparts_training.refit.survey import BoxStyle, Survey
from faceparts_training.settings import Settings
from faceparts_training.variants import variants

log = logging.getLogger(__name__)

# These bound time and memory, at about 13 kB a window.
MOST_WINDOWS, MOST_PHOTOS, MOST_HELD_OUT = 18_000, 1800, 600
MOST_SCANNED = 400  # photos with faces: the scan's SVM has few weights to fit
LEAST_FOUND = 0.25  # the share of the labelled faces that the base's scan must come near
MOST_GROWTH = 2
MOST_SUSPECTS = 200  # photos without labels, in which faces are looked for
SURE = 0.95
BOX_ADVICE = "Check that each is [x, y, width, height] around a face, as a viewer shows the photo."


@dataclass(frozen=True)
class Recipe:
    base: Model
    min_face: float | None = None  # as the model will be asked
    seed: int = 0

    def train(self, photos: Sequence[LabelledPhoto], destination: Path) -> Comparison:
        """Starts afresh each time, so that nothing of an earlier run can be mixed in."""
        self._check_base()
        files.check_destination(destination)
        split = Split.of(photos, self.seed)
        held_out = split.held_out[:MOST_HELD_OUT]
        fit = self._survey(split.fitting[:MOST_PHOTOS], MOST_WINDOWS)
        calibration = self._survey(split.calibration[: MOST_PHOTOS // 3], MOST_WINDOWS // 3)
        _check(fit, calibration)
        self._warn_of_unlabelled(photos)
        counts = {
            "labelled": len(photos),
            "fitting": len(fit.photos),
            "calibration": len(calibration.photos),
            "held_out": len(held_out),
        }
        log.info("Of %d photos, %d fit, %d calibrate and %d are held out", *counts.values())
        before = self._figures(self.base.folder, held_out)
        with TemporaryDirectory(prefix="faceparts-") as work:
            trial = Path(work, "store", "trial")
            shares = self._fit(fit, calibration, Path(work, "draft"), trial)
            comparison = Comparison(before, self._figures(trial, held_out), shares)
            recipe = {
                "name": "refit",
                "base": before["model"],
                "min_face": self.min_face,
                "seed": self.seed,
                "photos": counts,
                "shares": shares,
                "held_out": comparison.rows,
                "worse_than_base": comparison.worse,
            }
            Draft(trial).extend(Model(trial), destination, recipe=recipe)
        return comparison

    @property
    def _query(self) -> Query:
        return Query.parse({"model": self.base.name, "min_face": self.min_face})

    def _check_base(self) -> None:
        if self.base.manifest.recipe.get("name") != "default":
            raise BadModel(
                f"{self.base.name!r} was not made by the default recipe, so it cannot be a base. "
                "Refit `default` on all of your folders at once."
            )

    def _survey(self, photos: Sequence[LabelledPhoto], most_windows: int) -> Survey:
        return Survey.take(self.base, self._query, photos, most_windows)

    def _warn_of_unlabelled(self, photos: Sequence[LabelledPhoto]) -> None:
        """Tools export the photos that nobody has labelled yet, too."""
        detector, suspects = Detector(self.base.folder.parent), []
        for photo in [p for p in photos if not len(p.boxes) + len(p.ignored)][-MOST_SUSPECTS:]:
            with naming(photo.path):
                if detector.detect(photo.path, model=self.base.name, threshold=SURE).faces:
                    suspects.append(photo.path.name)
        if suspects:
            log.warning(
                "%d photos without labels seem to hold faces, such as %r. They teach that those "
                "are no faces: label or remove them, unless that is meant.",
                len(suspects),
                suspects[0],
            )

    def _fit(self, fit: Survey, calibration: Survey, work: Path, trial: Path) -> dict[str, float]:
        """Write the model to `trial`, and give the share of each stage that is new."""
        style, draft = BoxStyle.of(fit), BlendedDraft(work, self.base)
        scanned = [p for p in fit.photos if len(p.boxes)][:MOST_SCANNED]
        scanned += [p for p in fit.photos if not len(p.boxes)][: MOST_SCANNED // 2]
        share = share_for(fit.worth)
        log.info("Fitting the scan")
        graph = cells.refit(self.base, variants(scanned, 2, self.seed, "cells"), style, share)
        draft.put("cells", graph)
        draft.put("scan", graph, threshold=self.base.manifest.thresholds.scan)
        draft.keep("window")
        draft.keep("overlap")
        if self.base.manifest.tiny:
            draft.keep("tiny_vector")

        copies = int(np.clip(MOST_WINDOWS // max(fit.windows, len(fit.photos) * 5), 1, 4))
        fitting = Fitting(draft, self._settings(style, copies), fit.photos, calibration.photos)
        if fitting.examples.is_face.sum() < windows.FEWEST_FACES:
            raise TooLittleData("The scan finds too few of the labelled faces. Label more photos.")
        shares = windows.prepare(fitting, draft, self.base, share)
        fitting.run(trial, {})
        if weighing := self.base.manifest.neighbours:
            draft.extend(Model(trial), trial, neighbours=weighing)
        return {name: round(x, 2) for name, x in {"scan": share, **shares}.items()}

    def _settings(self, style: BoxStyle, copies: int) -> Settings:
        base = self.base.manifest
        return replace(
            default.SETTINGS,
            description=f"`{self.base.name}`, refitted on other photos.",
            scan=base.scan,
            window=style.framing(base.window),
            tiny=base.tiny and style.framing(base.tiny),
            components=base.components,
            scan_overlap=base.thresholds.scan_overlap,
            merge_overlap=base.thresholds.merge_overlap,
            doubt=base.thresholds.doubt,
            least_doubted=base.thresholds.least_doubted,
            nested_odds=base.thresholds.nested_odds,
            # The scan's boxes follow a user's labels only in size.
            accepted_output=None,
            scan_box_share=0,
            # The neighbours learned from scores that favour large faces, and take that back.
            size_weights=default.SETTINGS.size_weights if base.neighbours else (1, 1),
            fitting_reach=0,
            copies=copies,
            seed=self.seed,
        )

    def _figures(self, model: Path, photos: Sequence[LabelledPhoto]) -> dict[str, Any]:
        # One figure for all faces, whatever subsets the labels name.
        whole = [replace(p, subsets=[frozenset({"all"})] * len(p.boxes)) for p in photos]
        options = {"model": model.name, "min_face": self.min_face}
        return evaluate(Detector(model.parent), whole, **options).figures


def _check(fit: Survey, calibration: Survey) -> None:
    """Refuse labels that the scan cannot recognise as faces."""
    faces, small = fit.faces + calibration.faces, fit.too_small + calibration.too_small
    found = len(fit.offsets) + len(calibration.offsets)
    hint = f"{small} of {faces} labelled faces are smaller than the search looks for."
    hint += " Lower --min-face, and ask the model with the same `min_face`."
    if found < LEAST_FOUND * faces or not (len(fit.offsets) and len(calibration.offsets)):
        raise BadLabels(
            f"The base model sees a face near only {found} of {faces} labelled boxes. "
            + (hint if small > faces / 2 else BOX_ADVICE)
        )
    growth = BoxStyle.of(fit).growth
    if not 1 / MOST_GROWTH < growth < MOST_GROWTH:
        raise BadLabels(
            f"The labelled boxes are {growth:.1f} times the size of their faces. {BOX_ADVICE}"
        )
    if small > faces / 5:
        log.warning(hint)
