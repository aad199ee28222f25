"""What a recipe chooses about its stages."""

from dataclasses import dataclass, field

from faceparts.anatomy import ComponentName
from faceparts.arrays import Integers
from faceparts.layout import ScanLayout, TinyLayout, WindowLayout
from faceparts_training.stages.cascade import LinearViewDetector, ViewDetector
from faceparts_training.stages.merge import Merge, Refinement
from faceparts_training.stages.pose import LinearPose, PoseEstimator
from faceparts_training.stages.visibility import Visibility


@dataclass(frozen=True)
class Settings:
    description: str
    scan: ScanLayout
    window: WindowLayout
    components: dict[ComponentName, tuple[float, float, float, float]]
    tiny: TinyLayout | None = None
    false_windows: float = 50  # a megapixel: what the scan may pass on to the later stages
    fitting_reach: float = 0  # under that threshold: the stages learn from more than they will see
    scan_overlap: float = 0.4
    merge_overlap: float = 0.3
    doubt: tuple[float, float] = (0, 0)
    least_doubted: float = 0
    accepted_output: float | None = None  # of the scan, above which a window needs no other judge
    scan_box_share: float = 0
    nested_odds: float = 0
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
