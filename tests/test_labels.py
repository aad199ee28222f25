"""COCO labels as the labelling tools export them, and as people get them wrong."""

import json
import unicodedata

import numpy as np
import pytest
from PIL import ExifTags, Image

from faceparts.anatomy import COMPONENTS
from faceparts.errors import BadImage
from faceparts_training import coco
from faceparts_training.errors import BadLabels
from faceparts_training.photos import Sight

BOX, CORNERS = [10, 20, 30, 40], [[10, 20, 40, 60]]
LEFT_EYE, RIGHT_EYE, MOUTH = map(COMPONENTS.index, ("left_eye", "right_eye", "mouth"))


def photo(path, size=(100, 80), orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", size).save(path, "JPEG", exif=exif)
    return path


def document(name="a.jpg", **face):
    return {
        "categories": [{"id": 1, "name": "face"}],
        "images": [{"id": 7, "file_name": name, "width": 100, "height": 80}],
        "annotations": [{"id": 42, "image_id": 7, "category_id": 1, "bbox": BOX, **face}],
    }


def write(path, labels, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(labels, ensure_ascii=False), encoding)
    return path


@pytest.fixture
def load(tmp_path):
    photo(tmp_path / "a.jpg")

    def load(labels, *categories):
        write(tmp_path / "labels.json", labels)
        return coco.load([tmp_path], categories).photos

    return load


@pytest.mark.parametrize(
    ("label_file", "name", "place"),
    [
        ("labels.json", "a.jpg", "a.jpg"),
        ("my faces.json", "a.jpg", "images/a.jpg"),
        ("annotations/instances_default.json", "a.jpg", "images/default/a.jpg"),
        ("annotations/instances_default.json", "day 1/a.jpg", "images/day 1/a.jpg"),
        ("job_3/annotations/person_keypoints_Train.json", "a.jpg", "job_3/images/Train/a.jpg"),
        ("annotations/instances_val2017.json", "a.jpg", "val2017/a.jpg"),
        ("train/_annotations.coco.json", "a_jpg.rf.0f.jpg", "train/a_jpg.rf.0f.jpg"),
        ("result.json", "images\\90fbb0c7-a.jpg", "images/90fbb0c7-a.jpg"),
        ("result.json", "images\\1/90fbb0c7-a.jpg", "images/90fbb0c7-a.jpg"),
        ("result.json", "..\\..\\media\\upload\\4\\cb0618f6-a.jpg", "images/cb0618f6-a.jpg"),
        ("result.json", "/data/upload/1/cb0618f6-a.jpg", "images/a.jpg"),
        ("result.json", "/data/local-files/?d=my%20photos/a.jpg", "my photos/a.jpg"),
        ("labels.json", "100%20.jpg", "100%20.jpg"),
        ("labels.json", "café.jpg", unicodedata.normalize("NFD", "café.jpg")),
    ],
)
def test_finds_labels_and_photos_where_tools_put_them(tmp_path, label_file, name, place):
    path = photo(tmp_path / place)
    labels = write(tmp_path / label_file, document(name))
    labels.with_name(f"._{labels.name}").write_bytes(b"\0\5")  # as macOS adds to archives
    for source in tmp_path, labels:
        (found,) = coco.read(source)
        assert found.path.samefile(path)
        assert found.boxes.tolist() == CORNERS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reads_files_saved_on_windows(tmp_path, encoding):
    photo(tmp_path / "é.jpg")
    write(tmp_path / "labels.json", document("é.jpg"), encoding)
    assert coco.read(tmp_path)[0].boxes.tolist() == CORNERS


def test_roboflow_splits_repeat_ids_and_add_a_parent_category(tmp_path):
    for split in "train", "valid", "test":
        labels = document(bbox=["10", "20.0", 30, 40], segmentation=[])
        labels["categories"].insert(0, {"id": 0, "name": "my-faces", "supercategory": "none"})
        photo(tmp_path / split / "a.jpg")
        write(tmp_path / split / "_annotations.coco.json", labels)
    photos = coco.load([tmp_path, tmp_path / "train"]).photos
    assert [p.path.parent.name for p in photos] == ["test", "train", "valid"]
    assert all(p.boxes.tolist() == CORNERS for p in photos)


def test_cvat_attributes_give_pose_mask_and_rotation(load):
    attributes = {"occluded": False, "rotation": 90.0, "yaw": 30, "pitch": "-5", "roll": 350}
    (found,) = load(document(attributes={**attributes, "masked": True}))
    assert np.allclose(found.boxes, [[5, 25, 45, 55]])
    assert found.poses.tolist() == [[30, -5, -10]]
    assert found.sights[0, MOUTH] == Sight.HIDDEN
    (unset,) = load(document(attributes={"yaw": 0, "pitch": 0, "roll": 0}))
    assert np.isnan(unset.poses).all()


def test_cvat_boxes_and_keypoints_come_in_two_files(tmp_path):
    photo(tmp_path / "images/default/a.jpg")
    write(tmp_path / "annotations/instances_default.json", document())
    skeletons = document(bbox=[15, 30, 20, 2], keypoints=[15, 30, 2, 35, 32, 1])
    skeletons["categories"][0]["keypoints"] = ["Right Eye", "left-eye"]
    write(tmp_path / "annotations/person_keypoints_default.json", skeletons)
    (found,) = coco.load([tmp_path]).photos
    assert found.boxes.tolist() == CORNERS
    assert found.points[0, [RIGHT_EYE, LEFT_EYE]].tolist() == [[15, 30], [35, 32]]
    assert found.sights[0, [RIGHT_EYE, LEFT_EYE, MOUTH]].tolist() == [2, 1, 0]


def test_label_studio_counts_from_zero_and_keeps_keypoints_apart(load):
    face = {"id": 0, "image_id": 0, "category_id": 0, "bbox": BOX, "ignore": 0, "iscrowd": 0}
    points = {**face, "id": 1, "category_id": 1, "bbox": [25, 50, 0, 0], "keypoints": [25, 50, 2]}
    labels = {
        "images": [{"id": 0, "file_name": "a.jpg", "width": None, "height": None}],
        "categories": [
            {"id": 0, "name": "Gesicht"},
            {"id": 1, "name": "default", "keypoints": ["mouth"]},
        ],
        "annotations": [face, points],
    }
    (found,) = load(labels)
    assert found.boxes.tolist() == CORNERS
    assert found.points[0, MOUTH].tolist() == [25, 50]
    points["keypoints"] = [90, 70, 2]
    with pytest.raises(BadLabels, match=r"annotations\[1\].*no one face's box"):
        load(labels)


def test_a_turned_photo_is_labelled_as_a_viewer_shows_it(tmp_path, load):
    photo(tmp_path / "b.jpg", (80, 100), orientation=6)
    labels = document("b.jpg")
    assert load(labels)[0].boxes.tolist() == CORNERS
    labels["images"][0].update(width=80, height=100)
    with pytest.raises(BadLabels, match=r"b\.jpg.*EXIF"):
        load(labels)
    assert load({**labels, "info": {"contributor": "Label Studio"}})[0].boxes.tolist() == CORNERS


def test_other_categories_are_not_faces_and_doubtful_ones_are_asked_about(load):
    labels = document()
    labels["categories"].append({"id": 2, "name": "person"})
    labels["annotations"].append({"image_id": 7, "category_id": 2, "bbox": [0, 0, 50, 80]})
    assert load(labels)[0].boxes.tolist() == CORNERS
    labels["categories"][1]["name"] = "with_mask"
    with pytest.raises(BadLabels, match=r"'face', 'with_mask'.*--category"):
        load(labels)
    assert len(load(labels, "face", "with_mask")[0].boxes) == 2
    with pytest.raises(BadLabels, match="no category 'fase'"):
        load(labels, "fase")


@pytest.mark.parametrize("mark", [{"iscrowd": 1}, {"ignore": 1}, {"attributes": {"ignore": True}}])
def test_a_crowd_is_neither_face_nor_background(load, mark):
    (found,) = load(document(**mark))
    assert (len(found.boxes), found.ignored.tolist()) == (0, CORNERS)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({"bbox": None}, "bbox: Field required"),
        ({"bbox": [1, 2, "wide", 4]}, "'wide'"),
        ({"bbox": [1, 2, float("nan"), 4]}, "nan"),
        ({"bbox": [10, 20, -5, 40]}, "empty"),
        ({"bbox": [10, 20, 30, 0]}, "empty"),
        ({"bbox": [0.1, 0.2, 0.3, 0.4]}, "fractions"),
        ({"bbox": [70, 50, 95, 78]}, "outside its 100×80"),
        ({"bbox": [-90, -90, 20, 20]}, "outside"),
        ({"image_id": 8}, "image_id '8'"),
        ({"category_id": 3}, "category_id '3'"),
        ({"keypoints": [1, 2, 2]}, "42 numbers"),
        ({"keypoints": [1, 2, 5] * 14}, "visibility"),
        ({"pose": {"yaw": 10}}, "pitch"),
        ({"pose": {"yaw": 1000, "pitch": 0, "roll": 0}}, "yaw"),
        ({"turned_away": ["ear"]}, "'ear'"),
    ],
)
def test_a_wrong_annotation_is_refused_by_name(load, fault, cause):
    with pytest.raises(BadLabels, match=rf"labels.json: annotations\[0\] \(id 42\).*{cause}"):
        load(document(**fault))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"file_name": "gone.jpg"}, "no file 'gone.jpg'"),
        ({"file_name": "x" * 5000}, "no file"),
        ({"id": 7}, "Another image has this id"),
        ({"file_name": "elsewhere/a.jpg"}, "Both 'a.jpg' and 'elsewhere/a.jpg'"),
        ({"width": 400, "height": 320}, "400×320, but a viewer shows 100×80"),
    ],
)
def test_a_wrong_image_is_refused_by_name(tmp_path, load, fault, cause):
    photo(tmp_path / "b.jpg")
    labels = document()
    labels["images"].append({"id": 8, "file_name": "b.jpg", **fault})
    with pytest.raises(BadLabels, match=rf"images\[1\].*{cause}"):
        load(labels)


def test_a_file_that_is_no_photo_is_named(tmp_path, load):
    (tmp_path / "b.jpg").write_text("<html>")
    with pytest.raises(BadImage, match=r"b\.jpg"):
        load(document("b.jpg"))


def test_radians_and_swapped_sides_are_refused(load):
    labels = document(pose={"yaw": 0.5, "pitch": 0.1, "roll": -1.2})
    with pytest.raises(BadLabels, match="radians"):
        load({**labels, "annotations": labels["annotations"] * 10})
    labels = document(keypoints=[15, 30, 2, 35, 30, 2])
    labels["categories"][0]["keypoints"] = ["left_eye", "right_eye"]
    with pytest.raises(BadLabels, match="subject's"):
        load({**labels, "annotations": labels["annotations"] * 10})


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no label file"),
        ({"labels.json": '{"images": ['}, "not JSON.*line 1"),
        ({"result.json": '[{"data": {}}]'}, "not COCO"),
        ({"labels.json": '{"images": [], "annotations": []}'}, "no images"),
        ({"labels.json": '{"images": [3], "annotations": []}'}, r"images\[0\]"),
        ({"a.json": "{}", "b.json": "{}"}, "Name the COCO file"),
    ],
)
def test_a_folder_without_coco_labels_is_refused(tmp_path, files, cause):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(BadLabels, match=cause):
        coco.read(tmp_path)
