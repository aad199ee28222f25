"""A folder that an earlier release trained gives the answers that it gave there."""

import pytest

from faceparts import Detector
from support import ASTRONAUT, ROOT


def test_format_1():
    reply = Detector(ROOT / "tests/models").components(ASTRONAUT, model="format-1")
    (face,) = reply.faces
    assert reply.model.version == "7b078a18e0cd"
    assert list(face.box.model_dump().values()) == pytest.approx(
        [181.75, 66.75, 88.5, 108.25], abs=1
    )
    assert list(face.pose.model_dump().values()) == pytest.approx([1.7, -4.9, 3.2], abs=0.5)
    assert (face.score, face.geometry_score) == pytest.approx((1, 0.999), abs=0.001)
    eye = face.components[2]
    assert (eye.center.x, eye.center.y) == pytest.approx((245.5, 104.5), abs=1)
