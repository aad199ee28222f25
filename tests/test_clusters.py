"""The vote of the scan's cells on a window's box."""

import numpy as np
import pytest

from faceparts import boxes
from faceparts.clusters import voted


def test_a_box_moves_toward_surer_voters_and_ignores_distant_ones():
    voters = np.array([[0, 0, 10, 10], [3, 0, 13, 10], [9, 0, 19, 10], [1, 1, 9, 9]], np.float32)
    outputs = np.array([0, 3, 3, -5], np.float32)
    assert voted(voters[:1], voters, outputs, 0.35)[0] == pytest.approx([2, 0, 12, 10], abs=0.01)


@pytest.mark.parametrize("count", [0, 1, 32, 33, 300])
def test_a_window_in_a_crowd_gets_the_box_that_it_would_alone(count):
    random = np.random.default_rng(count)
    extents = np.exp(random.uniform(2, 5, (1500, 1))) * [1, 1.3]
    voters = boxes.around(random.uniform(0, 400, (1500, 2)), extents).astype(np.float32)
    outputs = random.normal(size=len(voters)).astype(np.float32)
    together = voted(voters[:count], voters, outputs, 0.35)
    assert together.shape == (count, 4)
    for row in range(count):
        alone = voted(voters[row : row + 1], voters, outputs, 0.35)
        assert together[row] == pytest.approx(alone[0], abs=1e-3)
