"""Many boxes on one face: the vote of the scan's cells, and faces within faces."""

import numpy as np
import pytest
from PIL import Image

from faceparts import boxes
from faceparts.clusters import apart, nested, voted
from faceparts.faces import Faces
from faceparts.pyramid import Pyramid
from faceparts.stages import Stages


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


def crowd(seed, count):
    """Clusters of rough boxes, of many sizes and shapes."""
    random = np.random.default_rng(seed)
    face = random.integers(count // 6, size=count)
    centres = random.uniform(0, 900, (count, 2))[face]
    extents = np.exp(random.normal(3, 0.6, (count, 1)))[face] * random.lognormal(0, 0.3, (count, 2))
    centres += random.normal(0, 0.2, (count, 2)) * extents
    return boxes.around(centres, extents).astype("f"), random.normal(size=count).astype("f")


@pytest.mark.parametrize(("count", "overlap"), [(60, 0.35), (2000, 0.3), (5000, 0.45), (3000, 0.7)])
def test_a_crowd_is_suppressed_as_if_every_pair_were_compared(detector, count, overlap):
    faces, scores = crowd(count, count)
    expected = []
    for row in np.argsort(-scores):
        if (boxes.overlaps(faces[[row]], faces[expected]) <= overlap).all():
            expected.append(row)
    assert detector.store["default"].suppress(faces, scores, overlap).tolist() == expected


@pytest.mark.parametrize("overlap", [0, 0.1, 0.33, 0.7])
@pytest.mark.parametrize("count", [60, 2000])
def test_windows_are_apart_from_faces_as_if_every_pair_were_compared(count, overlap):
    windows, faces = np.split(crowd(count, count)[0], [count * 9 // 10])
    expected = (boxes.overlaps(windows, faces) <= overlap).all(axis=1)
    assert (apart(windows, faces, overlap) == expected).all()


@pytest.mark.parametrize("count", [60, 2000])
def test_faces_are_nested_as_if_every_pair_were_compared(count):
    faces = crowd(count, count)[0]
    outer = np.flatnonzero(boxes.sizes(faces) > 25)
    within = boxes.shared_areas(faces[outer], faces) > 0.6 * boxes.areas(faces)
    expected = [within[outer < row, row].any() for row in range(count)]
    assert any(expected) and nested(faces, outer).tolist() == expected


def test_a_face_within_a_large_surer_one_is_doubted(detector):
    stages = Stages(detector.store["default"], Pyramid(Image.new("RGB", (600, 600))))
    odds_by_box = {
        (100, 100, 300, 300): 9,
        (200, 200, 240, 240): 8,  # sure enough to stay
        (400, 400, 430, 430): 7,
        (130, 130, 170, 170): 2,  # an eye
        (280, 100, 340, 160): 1.5,  # a neighbour
        (405, 405, 417, 417): 1,  # within a face too small to show an eye
        (380, 380, 500, 500): 0.5,  # around a surer one
    }
    faces = Faces.bare(np.float32(list(odds_by_box)), np.float32(list(odds_by_box.values())))
    assert stages.distinct(faces, 10, 0.5).odds.tolist() == [9, 7, 5, 1.5, 1, 0.5]
    assert stages.distinct(faces, 10, 0.1).odds.tolist() == [9, 7, 5, 1.5, 1, 0.5, -1]
