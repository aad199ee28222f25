"""The contract, in-process, on real photos."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from faceparts import rotation
from faceparts.anatomy import COMPONENTS, MIRRORED
from faceparts.details import detailed
from faceparts.errors import BadQuery
from faceparts.faces import Faces
from faceparts.pyramid import Pyramid
from faceparts.stages import Stages
from support import ASTRONAUT, COFFEE, DATA, HOPPER, needs_data, overlap

FACE = 180, 64, 92, 112  # the astronaut's


@pytest.fixture(scope="module")
def astronaut():
    return Image.open(ASTRONAUT).convert("RGB")


def angles(face):
    return np.array([[face.pose.yaw, face.pose.pitch, face.pose.roll]])


def test_finds_the_face_and_nothing_in_a_cup(detector):
    reply = detector.detect(ASTRONAUT)
    assert (reply.image.width, reply.image.height, reply.min_face) == (512, 512, 10)
    assert overlap(reply.faces[0].box, FACE) > 0.7
    assert reply.faces[0].score > 0.9
    assert detector.detect(COFFEE).faces == []


@pytest.mark.parametrize("method", ["combined", "eigen", "svm"])
def test_each_call_adds_to_the_one_before(detector, method):
    calls = detector.detect, detector.pose, detector.components
    replies = [call(HOPPER, threshold=0, method=method).model_dump()["faces"] for call in calls]
    assert replies[0][0]["score"] > 0.9
    for plain, posed, full in zip(*replies, strict=True):
        assert plain.items() < posed.items() < full.items()


def test_components_lie_where_a_face_has_them(detector):
    face = detector.components(ASTRONAUT).faces[0]
    assert tuple(component.name for component in face.components) == COMPONENTS
    places = {"right_eye": (204, 101), "left_eye": (247, 104), "mouth": (223, 146)}
    for name, place in places.items():
        component = face.component(name)
        assert np.hypot(component.center.x - place[0], component.center.y - place[1]) < 9
        assert component.box.x < component.center.x < component.box.x + component.box.width
        assert component.score > 0.7
    assert face.geometry_score > 0.9


def test_a_mask_lowers_the_scores_of_what_it_covers(detector, astronaut):
    masked = astronaut.copy()
    mask = [(184, 118), (225, 113), (268, 122), (258, 162), (223, 178), (190, 158)]
    ImageDraw.Draw(masked).polygon(mask, fill=(150, 195, 230))
    face = detector.components(masked).faces[0]
    assert overlap(face.box, FACE) > 0.6
    assert max(face.component(n).score for n in ("mouth", "left_nostril", "right_nostril")) < 0.4
    assert min(face.component(n).score for n in ("left_eye", "right_eye")) > 0.6


@pytest.mark.parametrize("size", [11, 14, 20, 33, 60, 150, 400])
def test_finds_faces_of_every_size(detector, astronaut, size):
    scale = size / 101
    image = astronaut.resize((round(512 * scale),) * 2, Image.Resampling.LANCZOS)
    assert overlap(detector.detect(image).faces[0].box, [n * scale for n in FACE]) > 0.5


@pytest.mark.parametrize("darkness", [3, 8, 16])
def test_an_underexposed_photo_is_answered_as_a_bright_one_is(detector, astronaut, darkness):
    small = astronaut.resize((100, 100))
    (bright,) = detector.detect(small).faces
    dark = small.point(lambda value: round(value / darkness))
    for (dim,) in detector.detect(dark).faces, detector.tracker().update(dark).faces:
        assert overlap(dim.box, bright.box) > 0.8
        assert dim.score > 0.99


@pytest.mark.parametrize("offset", range(0, 64, 9))
def test_a_small_lit_face_in_the_dark_is_not_burned_out(detector, astronaut, offset):
    stage = Image.new("RGB", (1280, 720), (12, 12, 12))
    stage.paste(astronaut.crop((166, 54, 286, 186)).resize((30, 33)), (600 + offset, 300 + offset))
    assert detector.store["default"].manifest.scan.pyramid(stage).levels[0][0, 0, 0] == 12
    assert len(detector.detect(stage, min_face=12).faces) == 1


def test_a_lamp_in_a_dark_photo_stays_white(astronaut):
    """It is too small to keep the photo dark, and must not wrap around to black."""
    dark = astronaut.point(lambda value: value // 6)
    dark.putpixel((5, 5), (255, 255, 255))
    finest = Pyramid(dark).brightened(230).levels[0]
    assert finest[5, 5, :3].min() > 245
    assert finest[120, 226, 0] == 4 * dark.getpixel((226, 120))[0]


@pytest.mark.parametrize(
    "frame", [(186, 74, 266, 168), (208, 0, 512, 512), (0, 0, 244, 512), (0, 0, 512, 146)]
)
def test_finds_a_face_that_the_frame_cuts(detector, astronaut, frame):
    box = detector.detect(astronaut.crop(frame)).faces[0].box
    assert overlap((box.x + frame[0], box.y + frame[1], box.width, box.height), FACE) > 0.45


@pytest.mark.parametrize("side", [33, 48, 64, 100, 128, 224, 500, 1024])
def test_finds_a_face_larger_than_a_frame_of_any_size(detector, astronaut, side):
    """The coarsest level that is scanned has a different size for each."""
    (face,) = detector.detect(astronaut.crop((188, 82, 264, 158)).resize((side, side))).faces
    assert overlap(face.box, (0, 0, side, side)) > 0.7


@pytest.mark.parametrize("degrees", [-45, -20, 20, 45])
def test_roll_is_clockwise(detector, astronaut, degrees):
    upright = angles(detector.pose(astronaut).faces[0])
    tilted = astronaut.rotate(-degrees, Image.Resampling.BICUBIC, center=(226, 120))
    expected = rotation.turn(upright, np.array([degrees]))
    assert np.abs(angles(detector.pose(tilted).faces[0]) - expected).max() < 12


def test_a_mirror_swaps_left_and_right(detector, astronaut):
    face, mirrored = (
        detector.components(i).faces[0] for i in (astronaut, ImageOps.mirror(astronaut))
    )
    assert (
        abs(face.component("left_eye").center.x + mirrored.component("right_eye").center.x - 512)
        < 8
    )
    assert np.abs(angles(face) - angles(mirrored) * (-1, 1, -1)).max() < 9


def test_a_large_face_is_described_alike_in_a_mirror(detector, astronaut):
    """One look at each would differ, and a covered eye shows any mix-up of sides."""
    photo = astronaut.copy()
    ImageDraw.Draw(photo).ellipse((230, 86, 264, 120), fill=(20, 20, 20))
    face, other = (
        detailed(
            Faces.bare(np.array([[left, 64.0, left + 92, 176]]), np.zeros(1)),
            Stages(detector.store["default"], Pyramid(image)),
            "components",
        )
        for left, image in ((180, photo), (240, ImageOps.mirror(photo)))
    )
    assert face.component_scores[0, 2] < 0.5 < face.component_scores[0, 3]
    assert face.poses == pytest.approx(other.poses * (-1, 1, -1), abs=1e-3)
    assert face.component_scores == pytest.approx(other.component_scores[:, MIRRORED], abs=1e-4)
    twins = other.component_centres[:, MIRRORED] * (-1, 1) + (512, 0)
    assert face.component_centres == pytest.approx(twins, abs=1e-2)


@pytest.mark.parametrize("quarters", range(4))
def test_any_orientation_gives_the_upright_answer_turned(detector, quarters):
    photo = Image.open(HOPPER)
    upright = detector.components(photo, orientation="any").faces[0]
    assert abs(upright.pose.roll - detector.pose(photo).faces[0].pose.roll) < 3
    turned = photo.rotate(-90 * quarters, expand=True)
    face = detector.components(turned, orientation="any").faces[0]
    assert abs((face.pose.roll - upright.pose.roll - 90 * quarters + 180) % 360 - 180) < 1
    assert face.score == upright.score
    eye, was = face.component("left_eye").center, upright.component("left_eye").center
    x, y, (width, height) = was.x, was.y, photo.size
    expected = [(x, y), (height - y, x), (width - x, height - y), (y, width - x)][quarters]
    assert (eye.x, eye.y) == pytest.approx(expected, abs=0.3)
    given = detector.pose(turned, orientation="any", box=[list(dict(face.box).values())]).faces[0]
    assert abs((given.pose.roll - face.pose.roll + 180) % 360 - 180) < 8


@needs_data
def test_any_orientation_turns_no_plain_face_upside_down(detector):
    for photo in sorted((DATA / "dev/fddb").glob("*.jpg")):
        upright = detector.pose(photo, threshold=0.999).faces
        for face in detector.pose(photo, orientation="any", threshold=0.999).faces:
            same = [other for other in upright if overlap(face.box, other.box) > 0.5]
            assert all(abs(face.pose.roll - other.pose.roll) < 45 for other in same), photo.name


@needs_data
def test_any_orientation_adds_hardly_a_face_to_upright_photos(detector):
    photos = sorted((DATA / "dev/fddb").glob("*.jpg"))[::2]
    upright, any_way = (
        sum(len(detector.detect(photo, orientation=way).faces) for photo in photos)
        for way in ("upright", "any")
    )
    assert any_way == pytest.approx(upright, rel=0.03)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_any_orientation_finds_a_face_that_lies_unlike_the_others(detector, astronaut, quarters):
    collage, person = Image.new("RGB", (768, 256)), astronaut.resize((256, 256))
    for place, turn in enumerate((0, 0, quarters)):
        collage.paste(person.rotate(-90 * turn), (256 * place, 0))
    faces = detector.components(collage, orientation="any", threshold=0.9).faces
    faces.sort(key=lambda face: face.box.x)
    assert [round(face.pose.roll / 90) % 4 for face in faces] == [0, 0, quarters]
    assert all(face.component("nose").score > 0.5 for face in faces)


def test_given_boxes_are_answered_in_order_and_unfiltered(detector):
    boxes = [(20, 380, 80, 90), FACE, FACE]
    faces = detector.components(ASTRONAUT, box=boxes, threshold=0.9, max_faces=1).faces
    assert [tuple(dict(face.box).values()) for face in faces] == boxes
    assert faces[0].score < 0.2 and faces[1].score > 0.9
    assert faces[1] == faces[2]


def test_threshold_and_max_faces_only_cut_the_list_short(detector, astronaut):
    crowd = Image.new("RGB", (512, 256))
    for number, side in enumerate((256, 128, 64)):
        crowd.paste(astronaut.resize((side, side)), (512 - 512 // 2**number, 0))
    every = detector.detect(crowd, threshold=0).faces
    assert [face.score for face in every] == sorted((face.score for face in every), reverse=True)
    assert detector.detect(crowd).faces == every[:3]
    assert detector.detect(crowd, max_faces=2).faces == every[:2]
    assert len(detector.detect(crowd, min_face=45).faces) == 1


@pytest.mark.parametrize("size", [12, 17, 24, 36])
@pytest.mark.parametrize("backdrop", ["plain", "photo"])
def test_a_lone_small_face_in_a_large_photo_is_found(detector, astronaut, size, backdrop):
    """Only the cues of two coarser levels lead the scan to it."""
    person = astronaut.crop((76, 0, 376, 400)).resize(
        (3 * size, 4 * size), Image.Resampling.LANCZOS
    )
    found = []
    for x, y in np.random.default_rng(size).integers(0, 600, (10, 2)).tolist():
        photo = Image.open(COFFEE).resize((1000, 750))
        if backdrop == "plain":
            photo.paste("grey", (0, 0, *photo.size))
        photo.paste(person, (x, y))
        box = list(np.array([x, y, 0, 0]) + np.subtract(FACE, (76, 0, 0, 0)) * size / 100)
        faces = detector.detect(photo, min_face=10).faces
        found.append(any(overlap(face.box, box) > 0.4 for face in faces))
    # At a quarter of the size the smallest is 3 pixels, which clutter can hide.
    assert sum(found) >= (9 if (size, backdrop) == (12, "photo") else 10)


@pytest.mark.parametrize("size", [14, 22, 28, 34])
def test_every_face_of_a_crowd_is_found_once_and_described(detector, astronaut, size):
    """On both sides of the size at which another Φ takes over, and in more than one batch."""
    scale, side = size / 101, 3 * size
    person = astronaut.crop((74, 0, 377, 303)).resize((side, side), Image.Resampling.LANCZOS)
    crowd = Image.fromarray(np.tile(person, (12, 13, 1)))
    faces = detector.components(crowd, min_face=10).faces
    places = [(int(face.box.x // side), int(face.box.y // side)) for face in faces]
    assert sorted(places) == list(np.ndindex(13, 12))
    for face, (column, row) in zip(faces, places, strict=True):
        left, top = column * side - 74 * scale, row * side
        assert (
            overlap(face.box, tuple(np.multiply(FACE, scale) + np.array([left, top, 0, 0]))) > 0.6
        )
        nose = face.component("nose").center
        assert np.hypot(nose.x - left - 224 * scale, nose.y - top - 124 * scale) < size / 5


def test_a_large_level_is_scanned_in_tiles_without_seams(detector, astronaut):
    scan = detector.store["default"].scan
    scan = replace(scan, layout=scan.layout.model_copy(update={"least_cues": ()}))
    pyramid = Pyramid(astronaut.resize((1400, 1250)))
    *_, finest = scan.patches(pyramid, 10)
    assert finest.cells == pytest.approx(scan.score_cells(pyramid.levels[0]), abs=1e-4)


def test_sure_and_doubtful_faces_are_the_same_on_every_call(detector, astronaut):
    crowd = Image.new("RGB", (512, 256))
    for number, side in enumerate((256, 128, 64, 48)):
        crowd.paste(astronaut.resize((side, side)), (512 - 512 // 2**number, 64 * (number // 3)))
    found, detailed = (c(crowd, threshold=0).faces for c in (detector.detect, detector.components))
    assert [(f.box, f.score) for f in found] == [(f.box, f.score) for f in detailed]
    assert all(face.geometry_score > 0.5 for face in detailed[:2])


def test_min_face_follows_the_area_and_the_model(detector):
    assert detector.detect(Image.new("RGB", (3200, 1800))).min_face == 30
    assert detector.detect(ASTRONAUT, min_face=2).min_face == 10


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"treshold": 0.5}, "treshold"),
        ({"threshold": 2}, "threshold"),
        ({"min_face": float("nan")}, "min_face"),
        ({"method": "best"}, "method"),
        ({"model": "../default"}, "default"),
        ({"box": [(1, 2, 3)]}, "four numbers"),
        ({"box": [(600, 0, 10, 10)]}, "outside"),
    ],
)
def test_a_bad_option_is_named(detector, options, named):
    with pytest.raises(BadQuery, match=named):
        detector.pose(ASTRONAUT, **options)


@given(
    corner=st.tuples(st.integers(150, 250), st.integers(30, 150)),
    size=st.tuples(st.integers(1, 150), st.integers(1, 150)),
    orientation=st.sampled_from(["upright", "any"]),
    min_face=st.sampled_from([None, 25, 1000]),
)
def test_boxes_stay_inside_any_crop(detector, astronaut, corner, size, orientation, min_face):
    crop = astronaut.crop((*corner, corner[0] + size[0], corner[1] + size[1]))
    options = {"threshold": 0, "orientation": orientation, "min_face": min_face}
    faces = detector.components(crop, **options).faces
    faces += detector.components(crop, box=[(-5, -5, 300, 20)], **options).faces
    for part in [*faces, *(component for face in faces for component in face.components)]:
        box = part.box
        assert 0 <= box.x <= box.x + box.width <= size[0]
        assert 0 <= box.y <= box.y + box.height <= size[1]
        assert 0 <= part.score <= 1
