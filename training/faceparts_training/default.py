"""The `default` model's recipe: learn Φ, then fit the six stages over it."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from random import Random

import numpy as np

from faceparts.anatomy import COMPONENTS
from faceparts.manifest import Neighbours
from faceparts.model import Model
from faceparts_training import coco, landmarks
from faceparts_training.draft import Draft
from faceparts_training.fitting import Fitting
from faceparts_training.phi.layouts import SCAN, TINY, WINDOW
from faceparts_training.photos import Photo, Share, is_held_out, share
from faceparts_training.settings import Settings
from faceparts_training.stages.merge import Merge
from faceparts_training.variants import variants

# Width and height in sides of the window, by a word of the component's name. The first fit wins.
EXTENTS = {
    "eyebrow": (0.2, 0.1),
    "between": (0.12, 0.12),
    "eye": (0.16, 0.12),
    "nostril": (0.08, 0.08),
    "nose": (0.14, 0.2),
    "cheek": (0.15, 0.15),
    "corner": (0.1, 0.1),
    "mouth": (0.28, 0.14),
    "lip": (0.16, 0.08),
}


def _component_box(name: str) -> tuple[float, float, float, float]:
    width, height = next(extent for word, extent in EXTENTS.items() if word in name)
    return -width / 2, -height / 2, width / 2, height / 2


def read(folders: list[Path]) -> list[Photo]:
    photos = [photo for folder in folders for photo in coco.read(folder) if not is_held_out(photo)]
    return [_weighed(photo) for photo in landmarks.complete(photos)]


def portraits(photos: list[Photo]) -> list[Photo]:
    """Those of Φ's own photos that have a pose or components."""
    own = share(photos, Share.FEATURES)
    return [photo for photo in own if photo.sights.any() or _is_posed(photo)]


def _is_posed(photo: Photo) -> bool:
    return bool(np.isfinite(photo.poses).any())


def _weighed(photo: Photo) -> Photo:
    """The many portraits are all faces: in full, they would make every large window seem one."""
    return replace(photo, weight=0.2) if _is_posed(photo) else photo


SETTINGS = Settings(
    description="A small learned Φ under the papers' classifiers: the fast and accurate one.",
    scan=SCAN,
    window=WINDOW,
    tiny=TINY,
    components={name: _component_box(name) for name in COMPONENTS},
    false_windows=16,
    fitting_reach=0.35,
    scan_overlap=0.45,
    merge_overlap=0.35,
    doubt=(0.3, 0.95),
    least_doubted=12,
    accepted_output=1.2,
    scan_box_share=0.3,
    nested_odds=-3,
    merge=Merge(by_size=True),
    size_weights=(0.5, 4),
)
NEIGHBOURS = Neighbours(least_score=0.02, plain_score=0.995)
ENLARGED = 1.1, 1.8  # the scales of the photos that they learn from, which were scaled down


@dataclass(frozen=True)
class Recipe:
    scan_steps: int = 150_000
    window_steps: int = 80_000
    seed: int = 0
    start: str | None = None  # the folder with the networks of an earlier run, to learn on from

    def train(self, folders: list[Path], work: Path, destination: Path) -> None:
        """Carries on from whatever `work` holds."""
        photos = read(folders)
        draft = Draft(work / "draft")
        if draft.lacks("window"):
            self._learn_phi(share(photos, Share.FEATURES), work, draft)
        settings = replace(SETTINGS, seed=self.seed)
        held = share(photos, Share.STAGES), share(photos, Share.CALIBRATION)
        fitting = Fitting(draft, settings, *held, portraits=portraits(photos))
        data = [folder.name for folder in folders]
        fitting.run(work / "alone", {"name": "default", "data": data, **asdict(self)})
        alone = Model(work / "alone")
        if draft.lacks("neighbours"):
            self._learn_neighbours(alone, photos, draft)
        draft.extend(alone, destination, neighbours=NEIGHBOURS)

    def _learn_neighbours(self, model: Model, photos: list[Photo], draft: Draft) -> None:
        """From Φ's own photos too: the others are too few, and it never saw how faces stand."""
        from faceparts_training import neighbours

        scenes = [photo for photo in photos if not _is_posed(photo)]
        varied = variants(scenes, 3, self.seed, "neighbours", ENLARGED)
        draft.put("neighbours", neighbours.fit(model, varied, NEIGHBOURS, self.seed))

    def _learn_phi(self, photos: list[Photo], work: Path, draft: Draft) -> None:
        # Imported here, since the other recipes do without PyTorch.
        from faceparts_training.phi import quantise
        from faceparts_training.phi.learn import Course
        from faceparts_training.phi.lesson import sample
        from faceparts_training.phi.scan_lesson import ScanLesson
        from faceparts_training.phi.sources import Sources
        from faceparts_training.phi.tiny_lesson import TinyLesson
        from faceparts_training.phi.window_lesson import WindowLesson

        start = Path(self.start) if self.start else None
        course = Course(work, self.scan_steps, self.window_steps, self.seed, start)
        sources = Sources(photos)
        course.complete(sources)
        crops = sample(ScanLesson(sources), Random(self.seed), 16)
        draft.put("scan_map", quantise.scan_map(course.scan().network, crops))
        windows = sample(TinyLesson(sources), Random(self.seed), 32)
        draft.put("tiny_vector", quantise.tiny(course.tiny().network, windows))
        windows = sample(WindowLesson(sources), Random(self.seed), 48)
        draft.put("window", quantise.window(course.window().network, windows))
