"""How the other faces of a photo bear on a face's score and box."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from faceparts import boxes, neighbours
from faceparts.faces import Faces
from faceparts.stages import Stages
from support import ASTRONAUT, DATA, HOPPER, needs_data

SURE, DOUBTFUL = 5, 0


def face(x, y, height, odds):
    return [x - 0.4 * height, y - height / 2, x + 0.4 * height, y + height / 2, odds]


def row(height, y=200, odds=SURE):
    return [face(500 + 2.5 * height * place, y, height, odds) for place in (-3, -2, -1, 1, 2, 3)]


def weigh(detector, rows, scale=1):
    rows = np.array(rows, np.float32)
    faces = Faces.bare(rows[:, :4], rows[:, 4])
    return neighbours.weighed(
        faces, np.arange(len(rows)), scale, detector.store["default"].neighbours
    )


@pytest.mark.parametrize("height", [14, 24, 50])
def test_a_doubtful_face_gains_in_a_row_of_its_size_and_loses_among_others(detector, height):
    doubtful = face(500, 200, height, DOUBTFUL)
    fitting, misfit, alone = (
        weigh(detector, [doubtful, *others]).odds[0]
        for others in (row(height), row(4 * height), [])
    )
    assert fitting > alone + 0.5
    assert fitting > misfit + 1


@pytest.mark.parametrize("height", [9, 12, 16, 30, 300])
def test_a_clear_face_is_found_in_any_company(detector, height):
    large = [[face(100, 200, size, 9)] for size in (100, 300, 3000)]
    for others in ([], row(8), row(200), row(height, y=3000), *large):
        likely, sure = (
            weigh(detector, [face(500, 200, height, odds), *others]).scores[0] for odds in (2, SURE)
        )
        assert likely > 0.6 and sure > 0.95


@pytest.mark.parametrize("size", [12, 13, 16])
def test_a_portrait_does_not_hide_a_clear_bystander(detector, size):
    head = Image.open(ASTRONAUT).crop((125, 18, 325, 218))
    head = head.resize((2 * size, 2 * size), Image.Resampling.LANCZOS)
    model, found = detector.store["default"], []
    for x in range(10, 25):
        photo = Image.open(HOPPER)
        photo.paste(head, (x, 500))
        alone = Stages(model, model.manifest.scan.pyramid(photo)).candidates(10, 0)
        if (alone.scores[alone.boxes[:, 1] > 490] > 0.85).any():
            found.append(len(detector.detect(photo, min_face=10).faces))
    assert len(found) >= 8 and set(found) == {2}


def test_a_box_is_drawn_toward_the_size_of_its_neighbours(detector):
    among_smaller, among_larger = (
        boxes.sizes(weigh(detector, [face(500, 200, 20, 1), *row(height)]).boxes)[0]
        for height in (15, 27)
    )
    assert among_larger > 1.05 * among_smaller


def test_unlikely_faces_are_no_neighbours(detector):
    doubtful = face(500, 200, 20, DOUBTFUL)
    among, alone = (weigh(detector, [doubtful, *others]) for others in (row(20, odds=-1), []))
    assert among.odds[0] == pytest.approx(alone.odds[0], abs=1e-5)


@given(st.integers(0, 999), st.integers(1, 40), st.sampled_from([1, 0.5, 0.125]))
def test_order_place_and_reduction_change_nothing(detector, seed, count, scale):
    random = np.random.default_rng(seed)
    rows = np.array(
        [face(*x) for x in random.uniform((0, 0, 7, -4), (900, 600, 90, 9), (count, 4))]
    )
    order, plain = random.permutation(count), weigh(detector, rows)
    moved = weigh(
        detector, ((rows + np.array([70, 30, 70, 30, 0])) / [*[scale] * 4, 1])[order], scale
    )
    assert moved.odds == pytest.approx(plain.odds[order], abs=0.01)
    assert moved.boxes * scale - [70, 30, 70, 30] == pytest.approx(plain.boxes[order], abs=0.05)


@pytest.mark.parametrize("height", [8, 200, 5000])
@pytest.mark.parametrize("odds", [-3, 3, 40])
def test_a_lone_box_of_any_size_stays_on_its_face(detector, height, odds):
    lone = face(0, 0, height, odds)
    assert boxes.overlaps(weigh(detector, [lone]).boxes, np.array([lone[:4]])).item() > 0.6


def test_a_scattered_crowd_is_weighed_in_bands_as_it_would_be_whole(detector):
    random = np.random.default_rng(0)
    drawn = random.uniform((0, 0, 12, -2), (900, 3000, 20, 6), (5 * neighbours.BAND + 3, 4))
    rows = np.array([face(*x) for x in drawn], np.float32)
    (whole,) = detector.store["default"].neighbours(rows, neighbours.sure_of(rows))
    assert weigh(detector, rows).odds == pytest.approx(whole[:, 4], abs=1e-4)


@needs_data
@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.9])
def test_the_threshold_changes_no_score_or_box(detector, threshold):
    for path in sorted((DATA / "dev/wider").rglob("*.webp"))[::12]:
        every, some = (detector.detect(path, threshold=t).faces for t in (0, threshold))
        assert some == [face for face in every if face.score >= threshold]
