"""Faces that move, cross, hide, come and go, in frames whose truth is known."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from clips import RATE, SIZE, backdrop, compose, face_at, stroll
from faceparts.errors import BadImage, BadQuery
from faceparts.query import METHODS
from support import DATA, needs_data, overlap

HER, HIM = ("astronaut", 80, 100, 56), ("hopper", 230, 130, 64)


@pytest.fixture
def follow(detector):
    def lines(images, **options):
        tracker = detector.tracker(**options)
        return [tracker.update(image, index / RATE) for index, image in enumerate(images)]

    return lines


def ids(lines, places):
    """The person's id in each frame, or None."""
    faces = (face_at(line, place) for line, place in zip(lines, places, strict=True))
    return [face and face.id for face in faces]


def noisy(image, rng):
    pixels = np.asarray(image) + rng.normal(0, 5, (image.height, image.width, 1))
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("speed", [0, 2, 9, 18])
def test_a_moving_face_is_in_every_frame_with_one_id(follow, speed):
    places = [("astronaut", 60 + speed * step, 100 + step, 56) for step in range(12)]
    lines = follow(compose(place) for place in places)
    assert ids(lines, places) == [1] * 12
    assert [(line.frame, len(line.faces)) for line in lines] == [(n, 1) for n in range(12)]


def test_a_face_that_comes_closer_keeps_its_id(follow):
    places = [("hopper", 160, 120, round(24 * 1.06**step)) for step in range(30)]
    assert ids(follow(compose(place) for place in places), places) == [1] * 30


def test_the_first_frame_is_answered_as_a_photo_is(detector, follow):
    image = compose(HER, HIM)
    (line,) = follow([image])
    for tracked, face in zip(line.faces, detector.pose(image).faces, strict=True):
        assert overlap(tracked.box, face.box) > 0.85  # a photo leaves a sure face's box unrefined
        assert (tracked.pose, tracked.view) == (face.pose, face.view)
        assert tracked.score == pytest.approx(face.score, abs=1e-4)


@pytest.mark.parametrize(
    ("front", "back", "speed", "drop"),
    [
        ("hopper", "astronaut", 4, 0),
        ("astronaut", "hopper", 2, 12),
        ("astronaut", "astronaut", 4, 0),  # twins, whom only their courses tell apart
        ("hopper", "hopper", 7, 8),
    ],
)
def test_faces_that_cross_keep_their_ids(follow, front, back, speed, drop):
    steps = range(0, 200, speed)
    near = [(front, 60 + step, 115, 52) for step in steps]
    far = [(back, 260 - step, 115 + drop, 52) for step in steps]
    lines = follow(compose(*pair) for pair in zip(far, near, strict=True))
    in_front, behind = ids(lines, near), ids(lines, far)
    assert in_front[-5:] == [in_front[0]] * 5
    assert behind[-5:] == [behind[0]] * 5
    assert {face.id for line in lines for face in line.faces} == {in_front[0], behind[0]} == {1, 2}


def test_faces_that_meet_and_turn_back_keep_their_ids(follow):
    steps = [*range(0, 100, 4), *range(100, -1, -4)]
    her = [("astronaut", 60 + step, 115, 52) for step in steps]
    him = [("hopper", 260 - step, 115, 52) for step in steps]
    lines = follow(compose(*pair) for pair in zip(her, him, strict=True))
    for places in her, him:
        found = ids(lines, places)
        assert found[0] and found[-1] == found[0]


def test_a_face_behind_a_pillar_is_not_reported_and_comes_out_with_its_id(follow):
    places = [("astronaut", 40 + 4 * step, 110, 48) for step in range(60)]
    images = [compose(place) for place in places]
    for image in images:
        ImageDraw.Draw(image).rectangle((110, 0, 210, 240), "dimgray")
    lines = follow(images)
    for (_, x, _, _), line, found in zip(places, lines, ids(lines, places), strict=True):
        if 140 <= x <= 180:
            assert not line.faces
        elif not 80 < x < 250:
            assert found == 1


@pytest.mark.parametrize("cover", [backdrop(), Image.new("RGB", SIZE)], ids=["gone", "blackout"])
def test_a_face_hidden_for_a_moment_keeps_its_id(follow, cover):
    lines = follow([compose(HER)] * 7 + [cover] * 15 + [compose(HER)] * 3)
    assert [[face.id for face in line.faces] for line in lines] == [[1]] * 7 + [[]] * 15 + [[1]] * 3


def test_a_face_gone_for_long_comes_back_as_a_new_one(detector):
    tracker = detector.tracker()
    for second, image in enumerate([compose(HER), *[backdrop()] * 5, compose(HER)]):
        line = tracker.update(image, second)
    assert [face.id for face in line.faces] == [2]


def test_a_face_is_reported_from_its_entry_to_its_exit_and_the_next_is_new(follow):
    her = [("astronaut", x, 110, 50) for x in range(-60, 400, 6)]
    him = [("hopper", x, 110, 50) for x in range(380, 200, -6)]
    places = her + him
    lines = follow(compose(place) for place in places)
    for (who, x, _, _), line, found in zip(places, lines, ids(lines, places), strict=True):
        if not -25 < x < 345:
            assert not line.faces
        elif 50 < x < 270:
            assert found == (1 if who == "astronaut" else 2)


@pytest.mark.parametrize("size", [20, 70])
@pytest.mark.parametrize(
    ("look", "delay"),
    [
        (lambda image: image, 3),
        (ImageOps.grayscale, 3),
        (lambda image: image.point(lambda level: level * 0.45), 3),
        # No skin is this colour, so it is left to the search of the whole frame.
        (lambda image: ImageOps.colorize(image.convert("L"), "#003", "#8cf"), RATE),
    ],
    ids=["colour", "grey", "dark", "blue"],
)
def test_a_face_that_appears_is_soon_found(follow, look, delay, size):
    newcomer = ("astronaut", 200, 90, size)
    lines = follow([look(backdrop())] * 4 + [look(compose(newcomer))] * (delay + 1))
    assert not lines[3].faces
    assert face_at(lines[-1], newcomer)


def test_a_moving_camera_keeps_its_faces_and_finds_new_ones(follow):
    people = [("astronaut", 220, 100, 56), ("hopper", 420, 150, 26)]
    panorama = compose(*people, behind=backdrop(size=(640, 240)))
    lefts = range(0, 320, 4)
    lines = follow(panorama.crop((left, 0, left + 320, 240)) for left in lefts)
    her, him = (ids(lines, [(w, x - left, y, s) for left in lefts]) for w, x, y, s in people)
    assert her[:45] == [1] * 45
    assert him[55:] == [2] * 25
    assert len(lines[-1].faces) == 1


@pytest.mark.parametrize("newcomer", [HIM, ("hopper", *HER[1:])], ids=["elsewhere", "in her place"])
def test_a_cut_shows_the_new_face_at_once_with_a_new_id(follow, newcomer):
    lines = follow([compose(HER)] * 7 + [compose(newcomer, behind=backdrop("coffee"))] * 3)
    assert ids(lines[7:], [newcomer] * 3) == [2] * 3
    assert not any(face.id == 1 for line in lines[7:] for face in line.faces)


def test_a_cut_that_keeps_the_room_gives_a_new_id_too(follow):
    her, him = ("astronaut", 160, 120, 90), ("hopper", 160, 120, 90)
    assert ids(follow([compose(her)] * 20 + [compose(him)])[-2:], [her, him]) == [1, 2]


def test_a_change_of_scenery_or_light_behind_a_face_keeps_its_id(follow):
    other = compose(HER, behind=backdrop("coffee"))
    images = [compose(HER)] * 3 + [other] * 3 + [other.point(lambda level: level * 0.6)] * 3
    assert ids(follow(images), [HER] * 9) == [1] * 9


def test_boxes_and_angles_are_steadier_than_a_photo_a_frame(detector, follow):
    rng = np.random.default_rng(0)
    images = [noisy(image, rng) for image in stroll(30)[1]]

    def jitter(replies):
        faces = [reply.faces[0] for reply in replies]
        rows = [[*dict(face.box).values(), *dict(face.pose).values()] for face in faces]
        jolts = np.abs(np.diff(rows, 2, axis=0)).mean(axis=0)
        return np.array([jolts[:4].mean(), jolts[4:].mean()])

    photos = jitter(detector.pose(image, min_face=40) for image in images)
    assert (jitter(follow(images)) < 0.6 * photos).all()


def test_pose_follows_a_turning_head_and_is_only_predicted_between_estimates(detector, follow):
    upright = compose(("hopper", 160, 120, 80))
    images = [upright.rotate(-min(step, 20), Image.Resampling.BILINEAR) for step in range(31)]
    rolls = {
        every: [line.faces[0].pose.roll for line in follow(images, pose_every=every)]
        for every in (1, 5, 1000)
    }
    final = detector.pose(images[-1]).faces[0].pose.roll
    assert final - rolls[5][0] > 10
    assert rolls[1][-1] == pytest.approx(final, abs=4)
    assert rolls[5][-1] == pytest.approx(final, abs=4)
    assert rolls[5][14] > rolls[5][11]
    # Later a search may come upon the face again, which gives a pose too.
    assert set(rolls[1000][:8]) == {rolls[5][0]}
    assert rolls[1][7] > rolls[1][0] + 3


def test_max_faces_min_face_and_threshold_apply(follow):
    small = ("hopper", 240, 130, 20)
    images = [compose(HER, small)] * 7
    assert {len(line.faces) for line in follow(images)} == {2}
    assert {len(line.faces) for line in follow(images, max_faces=1)} == {1}
    assert ids(follow(images, min_face=40), [small] * 7) == [None] * 7
    assert not any(line.faces for line in follow(images, threshold=1))
    for line in follow(images, threshold=0):
        scores = [face.score for face in line.faces]
        assert scores == sorted(scores, reverse=True)


@pytest.mark.parametrize(
    ("model", "method"),
    # Eigenfaces on pixels do not find this face in a still photo either.
    [("classic", "combined"), ("classic", "svm"), *(("default", method) for method in METHODS)],
)
def test_both_models_follow_a_face(follow, model, method):
    places = [("astronaut", 130 + 3 * step, 120, 100) for step in range(7)]
    lines = follow(map(compose, places), model=model, method=method)
    assert ids(lines, places) == [1] * 7


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_any_orientation_follows_a_face_on_its_side(detector, follow, quarters):
    images = [image.rotate(90 * quarters, expand=True) for image in stroll(9)[1]]
    lines = follow(images, orientation="any")
    assert [line.faces[0].id for line in lines] == [1] * 9
    tracked, face = lines[-1].faces[0], detector.pose(images[-1], orientation="any").faces[0]
    assert overlap(tracked.box, face.box) > 0.7
    assert abs((tracked.pose.roll - face.pose.roll + 180) % 360 - 180) < 15


def test_live_frames_may_change_size(follow):
    image = compose(HER)
    lines = follow([image, image, image.resize((640, 480)), image.resize((640, 480)), image])
    large = ("astronaut", 160, 200, 112)
    assert ids(lines, [HER, HER, large, large, HER]) == [1] * 5


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (500, 2), (17, 13)])
def test_tiny_and_thin_frames_have_no_faces(follow, size):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 40, (*size, 3), np.uint8) + np.uint8(12 * n) for n in range(9)]
    assert not any(line.faces for line in follow(images))


def test_a_bad_image_or_time_leaves_the_tracker_as_it_was(detector):
    tracker = detector.tracker()
    assert tracker.update(compose(HER)).time == 0
    with pytest.raises(BadImage):
        tracker.update(b"no image")
    with pytest.raises(BadQuery, match="seconds"):
        tracker.update(compose(HER), float("nan"))
    line = tracker.update(compose(HER))
    assert (line.frame, [face.id for face in line.faces]) == (1, [1])
    assert line.time > 0


@needs_data
def test_a_real_clip_is_followed_with_one_id(detector):
    truth = np.loadtxt(DATA / "video/david_boxes.csv", delimiter=",").tolist()
    lines = list(detector.track(DATA / "video/david.mp4"))
    found = [
        face.id
        for box, line in zip(truth, lines, strict=True)
        for face in line.faces
        if overlap(box, face.box) >= 0.3
    ]
    assert len(found) >= 0.99 * len(truth)
    assert len(set(found)) == 1
    assert sum(len(line.faces) for line in lines) - len(found) <= 0.01 * len(truth)
