"""Model folders and the store."""

import json
import shutil

import pytest

from faceparts import Detector
from faceparts.errors import BadModel
from faceparts.store import SHIPPED
from faceparts_training import coco
from faceparts_training.evaluation import evaluate
from support import ASTRONAUT, DATA, needs_data


@pytest.fixture
def mine(tmp_path):
    return shutil.copytree(SHIPPED / "default", tmp_path / "mine")


def test_a_store_adds_to_the_shipped_models(mine):
    detector = Detector(mine.parent)
    assert [model.name for model in detector.models().models] == ["classic", "default", "mine"]
    reply = detector.detect(ASTRONAUT, model="mine")
    assert (reply.model.name, reply.faces) == ("mine", detector.detect(ASTRONAUT).faces)


def test_the_default_model_is_small():
    assert sum(path.stat().st_size for path in (SHIPPED / "default").iterdir()) < 5_000_000


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda folder: (folder / "pose.onnx").write_bytes(b"half"), "pose.onnx.*checksum"),
        (lambda folder: (folder / "scan.onnx").unlink(), "scan.onnx"),
        (lambda folder: (folder / "manifest.json").unlink(), "manifest.json"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "manifest.json"),
        (lambda folder: edit_manifest(folder, lambda m: m.update(format=99)), "version 99"),
        (lambda folder: edit_manifest(folder, lambda m: m.pop("window")), "window"),
        (
            lambda folder: edit_manifest(folder, lambda m: m["thresholds"]["cascade"].pop("svm")),
            "svm",
        ),
    ],
)
def test_damage_is_named(mine, damage, named):
    damage(mine)
    with pytest.raises(BadModel, match=named):
        Detector(mine.parent).models()


def test_the_version_follows_the_thresholds(mine):
    edit_manifest(mine, lambda manifest: manifest["thresholds"].update(scan=0.5))
    versions = {model.name: model.version for model in Detector(mine.parent).models().models}
    assert versions["mine"] != versions["default"]


@needs_data
def test_of_the_faces_that_score_near_four_fifths_so_many_are_real():
    photos = coco.read(DATA / "dev/wider")
    ranking = evaluate(Detector(), photos, min_face=10).rankings["hard"]
    assert ranking.hits[abs(ranking.scores - 0.8) < 0.1].mean() == pytest.approx(0.8, abs=0.05)
