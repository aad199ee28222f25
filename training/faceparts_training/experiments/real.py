"""Real faces in windows placed as the rendered ones are, whatever boxes their set draws."""

from collections.abc import Sequence

import numpy as np

from faceparts.arrays import Floats, Pixels
from faceparts_training.classic.grey import SIDE
from faceparts_training.classic.heads import Heads
from faceparts_training.classic.rendering import project
from faceparts_training.classic.windows import cut
from faceparts_training.phi.augment import Source
from faceparts_training.photos import Photo, Sight
from faceparts_training.placement import Placement

FEWEST_POINTS = 5


def framed_faces(
    photos: Sequence[Photo], heads: Heads, farthest: Sequence[float], most: int | None = None
) -> tuple[Pixels, Floats]:
    """The windows and poses of the faces with keypoints, up to the `farthest` yaw and tilt."""
    mean_head, windows, poses = heads.mean_points(), [], []
    for photo in photos:
        visible = (photo.sights == Sight.VISIBLE) & np.isfinite(photo.points[..., 0])
        within = (np.abs(photo.poses[:, :2]) <= farthest).all(axis=1)
        for row in np.flatnonzero(within & (visible.sum(axis=1) >= FEWEST_POINTS)):
            expected = project(mean_head, photo.poses[row, None])[0]
            placement = _placement(expected[visible[row]], photo.points[row, visible[row]])
            windows.append(cut(Source(photo), placement))
            poses.append(photo.poses[row])
        if most is not None and len(windows) >= most:
            break
    return np.array(windows), np.array(poses)


def _placement(expected: Floats, labelled: Floats) -> Placement:
    """The window in which the labelled points lie nearest to where they are expected."""
    spread = expected - expected.mean(axis=0)
    side = float((spread * labelled).sum() / (spread**2).sum())
    x, y = (labelled - side * expected).mean(axis=0).tolist()
    return Placement((x, y), SIDE / side, SIDE)
