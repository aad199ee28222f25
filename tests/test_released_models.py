"""A folder that an earlier release trained gives the answers that it gave there."""

import pytest

from faceparts import Detector
from support import ASTRONAUT, ROOT

RELEASED = {
    "format-1": ("7b078a18e0cd", [181.75, 66.75, 88.5, 108.25], [1.7, -4.9, 3.2], (245.5, 104.5)),
    "format-2": (
        "5d7c15c00885",
        [182.75, 68.25, 86.75, 107.25],
        [-0.9, -5.1, 1.6],
        (246.25, 104.25),
    ),
    "format-3": ("f7251fa9a44f", [176, 62.75, 94.25, 113.5], [1.2, -6, 1.8], (247, 102.75)),
    "format-4": ("901936df6bf6", [180.25, 62.25, 89.25, 111.75], [-0.7, -3.6, 2.6], (247.75, 103)),
    "format-5": ("c732e84386c6", [180, 62, 90, 112.75], [0.1, -2.2, 3.6], (247.25, 101.75)),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_format_gives_its_old_answer(name):
    version, box, pose, left_eye = RELEASED[name]
    reply = Detector(ROOT / "tests/models").components(ASTRONAUT, model=name)
    (face,) = reply.faces
    assert reply.model.version == version
    assert list(face.box.model_dump().values()) == pytest.approx(box, abs=1)
    assert list(face.pose.model_dump().values()) == pytest.approx(pose, abs=0.5)
    geometry_score = {"format-4": 0.992, "format-5": 0.998}.get(name, 0.999)
    assert (face.score, face.geometry_score) == pytest.approx((1, geometry_score), abs=0.001)
    eye = face.components[2]
    assert (eye.center.x, eye.center.y) == pytest.approx(left_eye, abs=1)
