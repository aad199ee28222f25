"""The recipe of the `classic` model: both papers' classifiers, on grey pixels."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

from faceparts.anatomy import COMPONENTS
from faceparts_training.classic import grey
from faceparts_training.classic.fitting import ClassicFitting
from faceparts_training.classic.material import Material, Sizes
from faceparts_training.classic.scan import SCAN
from faceparts_training.classic.views import PatchDetector
from faceparts_training.draft import Draft
from faceparts_training.settings import Settings
from faceparts_training.stages.merge import Refinement
from faceparts_training.stages.pose import SharedPose
from faceparts_training.stages.visibility import Visibility

POSE = SharedPose(dimensions=160, gamma=1, c=100, epsilon=4, most_vectors=3000)
DETECTOR = PatchDetector(
    eigenfaces=16, dimensions=128, gamma=2, c=1, caution=0.14, most_vectors=3000
)


@dataclass(frozen=True)
class Recipe:
    seed: int = 0
    sizes: Sizes = field(default_factory=Sizes)

    def train(self, folders: list[Path], heads: Path, work: Path, destination: Path) -> None:
        """Carries on from whatever `work` holds."""
        material = Material(folders, heads, work, self.sizes, self.seed)
        material.check()
        draft = Draft(work / "draft")
        draft.put("window", grey.window_graph())
        photos = material.fitting_photos, material.calibration_photos
        fitting = ClassicFitting(draft, self._settings(material), *photos, material)
        data = [folder.name for folder in folders]
        fitting.run(destination, {"name": "classic", "data": data, **asdict(self)})

    def _settings(self, material: Material) -> Settings:
        outlines = ((material.shapes - 0.5) / grey.SIDE).round(4).tolist()
        return Settings(
            description="Both papers' classifiers on grey pixels: the baseline.",
            scan=SCAN,
            window=grey.WINDOW,
            components=dict(zip(COMPONENTS, map(tuple, outlines), strict=True)),
            false_windows=14_000,
            scan_overlap=0.65,
            merge_overlap=0.25,
            seed=self.seed,
            pose=POSE,
            detector=DETECTOR,
            refinement=Refinement(alpha=1000),
            visibility=Visibility(alpha=1000),
            mirror=grey.MIRROR,
        )
