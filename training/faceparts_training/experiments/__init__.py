"""Both papers' experiments, on our data. `docs/papers.md` sets the results beside their claims."""

import json
import logging
from pathlib import Path

from faceparts.anatomy import COMPONENTS
from faceparts.detector import Detector
from faceparts_training import coco
from faceparts_training.classic.material import Material, Sizes
from faceparts_training.experiments import figures, heisele, li
from faceparts_training.files import written_whole

log = logging.getLogger(__name__)

FALSE_RATES = 0.001, 0.01


def run(data: Path, work: Path, output: Path, sizes: Sizes | None = None) -> None:
    """Write four figures and `results.json`. `data` holds `train/`, `dev/` and `heads/`."""
    portraits, scenes = (coco.load([data / "dev" / name]).photos for name in ("aflw2000", "fddb"))
    folders = sorted(path for path in (data / "train").iterdir() if path.is_dir())
    material, detector = Material(folders, data / "heads", work, sizes or Sizes(), 0), Detector()

    extents = (material.shapes[:, 2:] - material.shapes[:, :2]).tolist()
    outputs = heisele.outputs(material, detector.store["classic"], portraits, scenes)
    log.info("Estimating pose")
    pose_errors = li.pose_errors(material, portraits)
    log.info("Comparing the three methods")
    methods = li.compare_methods(detector, scenes)

    drawn = {
        "grown-components": figures.grown_components(material),
        "components-roc": figures.roc_curves(outputs),
        "pose-dimensions": figures.pose_errors(pose_errors),
        "cascade-methods": figures.methods(methods),
    }
    for name, figure in drawn.items():
        with written_whole(output / f"{name}.png") as path:
            figure.savefig(path, dpi=100)
    results = {
        "component_sizes": dict(zip(COMPONENTS, extents, strict=True)),
        "detection_rates": {rate: heisele.detection_rates(outputs, rate) for rate in FALSE_RATES},
        "pose_errors": pose_errors,
        "methods": methods,
    }
    with written_whole(output / "results.json") as path:
        path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    log.info("Wrote %s", output)
