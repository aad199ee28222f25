"""The names of a face's parts and views. Left and right are the subject's."""

from typing import Literal, get_args

import numpy as np

from faceparts.arrays import Floats, Integers

ComponentName = Literal[
    "left_eyebrow",
    "right_eyebrow",
    "left_eye",
    "right_eye",
    "between_eyes",
    "nose",
    "left_nostril",
    "right_nostril",
    "left_cheek",
    "right_cheek",
    "mouth",
    "lip",
    "left_mouth_corner",
    "right_mouth_corner",
]
View = Literal["up-frontal", "up-profile", "down-frontal", "down-profile"]

COMPONENTS: tuple[ComponentName, ...] = get_args(ComponentName)
VIEWS: tuple[View, ...] = get_args(View)

OTHER_SIDE = {"left": "right", "right": "left"}
# In a mirror: where each component is in the list, and the sign of each angle.
MIRRORED = [
    COMPONENTS.index("_".join(OTHER_SIDE.get(word, word) for word in name.split("_")))
    for name in COMPONENTS
]
MIRRORED_POSE = np.array([-1, 1, -1], np.float32)

PROFILE_FROM = 45  # degrees of yaw


def views_of(poses: Floats) -> Integers:
    """Li's view of each pose, as an index into `VIEWS`."""
    return np.asarray(2 * (poses[:, 1] < 0) + (np.abs(poses[:, 0]) >= PROFILE_FROM))
