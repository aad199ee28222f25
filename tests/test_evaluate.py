"""`faceparts evaluate`, and its measures on cases worked out by hand."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from faceparts.anatomy import COMPONENTS
from faceparts_training import coco
from faceparts_training.evaluation import Evaluation, evaluate, tables
from faceparts_training.evaluation.measures import Found, calibration_error
from support import ASTRONAUT, COFFEE, FACEPARTS

A, B, C, NOWHERE = ([x, 0, x + 10, 10] for x in (0, 20, 40, 60))


def labelled(*faces, ignored=(), **labels):
    photo = coco.LabelledPhoto(
        Path("a.jpg"),
        np.reshape(faces, (-1, 4)),
        np.full((len(faces), 3), np.nan),
        np.full((len(faces), 14, 2), np.nan),
        np.zeros((len(faces), 14), int),
        np.reshape(ignored, (-1, 4)),
        turned_away=np.zeros((len(faces), 14), bool),
        subsets=[{"all"}] * len(faces),
        match_overlap=0.5,
    )
    return replace(photo, **labels)


def figures(photo, *scored, **more):
    scores, corners = np.array([s for s, _ in scored]), np.reshape([b for _, b in scored], (-1, 4))
    found = Found(corners, scores, np.zeros((len(scored), 3)), np.zeros((len(scored), 14, 3)))
    return Evaluation({"name": "m", "version": "1"}, [photo], [replace(found, **more)]).figures


def test_ap_counts_a_second_box_on_a_face_as_false():
    found = (0.9, A), (0.8, A), (0.7, NOWHERE), (0.6, B), (0.3, C)
    detection = figures(labelled(A, B, C, [80, 0, 90, 10]), *found)["detection"]["all"]
    assert detection["ap"] == pytest.approx((1 + 3 / 5 + 3 / 5) / 4)
    assert detection["recall_at_0.1_false_per_image"] == 1 / 4
    assert detection["recall_at_score_0.5"] == 2 / 4
    assert detection["false_per_image_at_score_0.5"] == 2


def test_crowds_and_faces_outside_a_subset_count_neither_way():
    photo = labelled(A, B, ignored=[C], subsets=[{"easy", "hard"}, {"hard"}])
    detection = figures(photo, (0.9, C), (0.8, B), (0.7, NOWHERE), (0.6, A))["detection"]
    assert detection["easy"]["ap"] == pytest.approx(1 / 2)
    assert detection["hard"]["ap"] == pytest.approx((1 + 2 / 3) / 2)


def test_no_faces_have_no_ap_and_no_finds_have_none_right():
    faceless = figures(labelled(), (0.9, A))
    assert faceless["detection"]["all"]["ap"] is None
    assert faceless["detection"]["all"]["false_per_image_at_score_0.5"] == 1
    assert "no labels" in tables.report(faceless)
    nothing = figures(labelled(A, poses=np.ones((1, 3)), points=np.ones((1, 14, 2))))
    assert nothing["detection"]["all"]["ap"] == 0
    assert (nothing["pose"]["found"], nothing["pose"]["mae"]) == (0, None)
    json.dumps(nothing, allow_nan=False)


def test_pose_errors_go_the_short_way_round_and_only_over_sure_faces():
    photo = labelled(A, B, poses=np.array([[10, 0, 175], [0, 0, 0]]))
    pose = figures(photo, (0.9, A), (0.4, B), poses=np.array([[16, -2, -175], [90, 0, 0]]))["pose"]
    assert pose == {"faces": 2, "found": 0.5, "yaw": 6, "pitch": 2, "roll": 10, "mae": 6}


def test_components_are_measured_where_visible_and_ranked_where_hidden():
    sights, away = np.array([[2, 2, 1, 1] + [0] * 10]), np.arange(14)[None] == 3
    photo = labelled(A, points=np.zeros((1, 14, 2)), sights=sights, turned_away=away)
    components = np.full((1, 14, 3), 9.0)
    components[0, :4] = [[0.3, 0.4, 0.9], [0, 1.5, 0.6], [9, 9, 0.7], [9, 9, 0.1]]
    parts = figures(photo, (0.9, A), components=components)["components"]
    assert parts["error_percent_of_face"] == pytest.approx(10)
    assert (parts["covered_auc"], parts["turned_away_auc"]) == (0.5, 1)


def test_calibration_error_is_the_gap_between_promise_and_outcome():
    assert calibration_error(np.full(4, 0.75), np.array([1, 1, 1, 0], bool)) == 0
    assert calibration_error(np.array([1, 1, 0, 0.0]), np.array([1, 0, 0, 0], bool)) == 0.25


@pytest.fixture
def folder(tmp_path, detector):
    """Labels that are the model's own answers, moved by known amounts."""
    face = detector.components(ASTRONAUT).faces[0]
    step = 0.03 * (face.box.width * face.box.height) ** 0.5
    label = {
        "image_id": 1,
        "bbox": list(dict(face.box).values()),
        "pose": {**dict(face.pose), "yaw": face.pose.yaw + 6},
        "keypoints": [n for c in face.components for n in (c.center.x + step, c.center.y, 2)],
    }
    images = [{"id": n, "file_name": path.name} for n, path in enumerate([COFFEE, ASTRONAUT])]
    for path in COFFEE, ASTRONAUT:
        shutil.copy(path, tmp_path)
    labels = {"info": {"subsets": ["$\\all$"]}, "images": images, "annotations": [label]}
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    return tmp_path


def test_the_command_reports_and_plots(folder):
    command = [*FACEPARTS, "evaluate", folder, "--output", folder / "out"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    report = json.loads((folder / "out/report.json").read_text())
    assert report["detection"]["$\\all$"]["ap"] == 1
    assert (report["pose"]["yaw"], report["pose"]["mae"]) == pytest.approx((6, 2), abs=0.01)
    assert report["components"]["errors"] == pytest.approx(dict.fromkeys(COMPONENTS, 3), abs=0.01)
    assert printed.strip() == tables.report(report)
    plots = sorted((folder / "out").glob("*.png"))
    assert len(plots) == 5
    assert all(np.asarray(Image.open(plot)).std() > 10 for plot in plots)


def test_a_report_leaves_no_plot_of_an_earlier_one(folder, detector):
    (folder / "pose-errors.png").touch()
    coffee, _ = coco.load([folder]).photos
    evaluate(detector, [coffee]).save(folder)
    assert not (folder / "pose-errors.png").exists()
