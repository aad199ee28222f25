"""Measures a model on labelled photos, through the same calls that the service makes."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tqdm import tqdm

from faceparts.detector import Detector
from faceparts.query import Query
from faceparts_training.coco import LabelledPhoto
from faceparts_training.errors import naming
from faceparts_training.evaluation import measures
from faceparts_training.evaluation.measures import Found, Parts, Ranking
from faceparts_training.files import written_whole

CURVE_THRESHOLD = 0.05  # low enough to trace the whole precision-recall curve


@dataclass(frozen=True)
class Evaluation:
    model: dict[str, str]
    photos: Sequence[LabelledPhoto]
    found: Sequence[Found]

    @cached_property
    def rankings(self) -> dict[str, Ranking]:
        """By subset. Photos without faces still have their false faces to count."""
        subsets = {name for photo in self.photos for own in photo.subsets for name in own}
        return {s: Ranking.of(self.photos, self.found, s) for s in sorted(subsets) or ["all"]}

    @cached_property
    def parts(self) -> Parts:
        return Parts.of(self.photos, self.found)

    @cached_property
    def figures(self) -> dict[str, Any]:
        """A measure that the labels give no means to take is None."""
        return {
            "model": self.model,
            "photos": len(self.photos),
            "detection": {name: ranking.figures() for name, ranking in self.rankings.items()},
            "pose": measures.pose(self.photos, self.found),
            "components": self.parts.figures(),
        }

    def save(self, folder: Path) -> list[Path]:
        """Write the figures and the plots that the labels allow."""
        from faceparts_training.evaluation import plots  # Matplotlib is slow to load

        with written_whole(folder / "report.json") as path:
            path.write_text(json.dumps(self.figures, indent=2) + "\n", encoding="utf-8")
        written = [folder / "report.json"]
        for name, figure in plots.draw(self).items():
            if figure is None:  # one from other labels would pass for this report's
                (folder / name).unlink(missing_ok=True)
                continue
            with written_whole(folder / name) as path:
                figure.savefig(path, dpi=120)
            written.append(folder / name)
        return written


def evaluate(detector: Detector, photos: Sequence[LabelledPhoto], **options: Any) -> Evaluation:
    """`options` are the HTTP queries, such as `model` and `min_face`."""
    query = Query.parse({"threshold": CURVE_THRESHOLD, **options})
    model, found = detector.store[query.model], []
    for photo in tqdm(photos, "evaluate", delay=2, disable=None):
        with_points = measures.has_points(photo).any()
        with naming(photo.path):
            reply = detector.prepare(
                photo.path, query, "components" if with_points else "pose"
            ).run()
        found.append(Found.of(reply["faces"]))
    return Evaluation({"name": model.name, "version": model.manifest.version}, photos, found)
