"""`faceparts train` on a user's photos, and what it must never damage."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from PIL import ExifTags, Image

import faceparts
from faceparts import boxes
from faceparts.cli import main
from faceparts.runtime import Graph
from faceparts.store import SHIPPED
from faceparts_training import coco, files, refit, runs
from faceparts_training.errors import BadLabels, Occupied
from faceparts_training.evaluation import evaluate
from faceparts_training.refit import cells
from faceparts_training.refit.comparison import Comparison
from faceparts_training.refit.split import Split
from faceparts_training.refit.survey import BoxStyle
from faceparts_training.variants import variants
from support import ASTRONAUT, DATA, FACEPARTS, HOPPER, ROOT, needs_data, overlap

WITHOUT_TORCH = "import sys, faceparts.cli as cli; cli.main(); assert 'torch' not in sys.modules"


def head_box(box):
    """A style of box with the hair in it."""
    x, y, width, height = dict(box).values()
    return [x - 0.25 * width, y - 0.4 * height, 1.5 * width, 1.5 * height]


@pytest.fixture(scope="module")
def folders(tmp_path_factory, detector):
    """Two cameras' photos, stored sideways and under the same names."""
    root, random, exif = tmp_path_factory.mktemp("photos"), Random(0), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for source in ASTRONAUT, HOPPER:
        (folder := root / source.stem).mkdir()
        box, labels = head_box(detector.detect(source).faces[0].box), []
        for number in range(13):
            image = Image.open(source).convert("RGB")
            size = [round(side * (0.5 + number / 26)) for side in image.size]
            labels.append({"image_id": number, "bbox": [n * size[0] / image.width for n in box]})
            image = image.resize(size).transpose(Image.Transpose.ROTATE_90)
            image.save(folder / f"{number}.jpg", exif=exif, quality=random.randint(60, 95))
        images = [{"id": n, "file_name": f"{n}.jpg"} for n in range(13)]
        (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": labels}))
    return sorted(root.iterdir())


@pytest.fixture(scope="module")
def trained(tmp_path_factory, folders):
    store = tmp_path_factory.mktemp("trained") / "store"
    command = [sys.executable, "-c", WITHOUT_TORCH, "train", *folders, "--name", "heads"]
    result = subprocess.run([*command, "--model-store", store], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "site-packages" not in result.stderr  # as in a library's warning
    return store, result.stdout


@pytest.fixture
def refusal(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FACEPARTS_MODEL_STORE", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["faceparts", "train", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return str(stop.value)

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_boxes_alone_keep_phi_pose_and_components_and_need_no_torch(trained):
    store, printed = trained
    ours, shipped = contents(store / "heads"), contents(SHIPPED / "default")
    for name in "window", "pose", "components", "visibility":
        assert ours[f"{name}.onnx"] == shipped[f"{name}.onnx"]
    held_out = json.loads(ours["manifest.json"])["recipe"]["held_out"]
    assert held_out["AP"]["refit"] > 0.9 > held_out["AP"]["base"]
    assert "6 held-out photos" in printed
    assert [path.name for path in store.iterdir()] == ["heads"]


@pytest.mark.parametrize("method", ["combined", "eigen", "svm"])
def test_the_refit_draws_the_users_boxes_around_the_same_face(trained, method):
    detector = faceparts.Detector(trained[0])
    base = detector.components(ASTRONAUT).faces[0]
    ours = detector.components(ASTRONAUT, model="heads", method=method).faces[0]
    assert overlap(ours.box, head_box(base.box)) > 0.8
    assert dict(ours.pose) == pytest.approx(dict(base.pose), abs=5)
    eyes = (dict(face.component("left_eye").center) for face in (ours, base))
    assert next(eyes) == pytest.approx(next(eyes), abs=0.05 * base.box.width)


@needs_data
def test_ordinary_photos_refit_every_stage_that_judges_and_forget_nothing(tmp_path, detector):
    photos = coco.load([DATA / "train/people"], open_photos=False).photos[:50]
    refit.Recipe(detector.store["default"]).train(photos, tmp_path / "people")
    ours, shipped = contents(tmp_path / "people"), contents(SHIPPED / "default")
    kept = {name.removesuffix(".onnx") for name in ours if ours[name] == shipped[name]}
    assert kept == {"window", "overlap", "pose", "components", "visibility"}
    others, both = coco.load([DATA / "dev/fddb"]).photos[:60], faceparts.Detector(tmp_path)
    before, after = (evaluate(both, others, model=m).figures for m in ("default", "people"))
    assert after["detection"]["all"]["ap"] > before["detection"]["all"]["ap"] - 0.03


def as_heads(faces):
    return faces + np.tile(boxes.extents(faces), 2) * np.float32([-0.25, -0.4, 0.25, 0.1])


@pytest.fixture(scope="module")
def crowd_refit(tmp_path_factory, detector):
    """On groups and crowds, labelled with the hair."""
    photos = coco.load([DATA / "train/wider"], open_photos=False).photos[:250]
    heads = [replace(photo, boxes=as_heads(photo.boxes)) for photo in photos]
    store = tmp_path_factory.mktemp("crowds")
    refit.Recipe(detector.store["default"], min_face=10).train(heads, store / "heads")
    return faceparts.Detector(store)


@pytest.fixture(scope="module")
def crowds():
    return coco.load([DATA / "dev/wider"], open_photos=False).photos[::3]


@needs_data
def test_a_refit_finds_tiny_faces_as_well_as_its_base(crowd_refit, crowds):
    assert crowd_refit.store["heads"].manifest.tiny
    heads = [
        replace(photo, boxes=as_heads(photo.boxes), ignored=as_heads(photo.ignored))
        for photo in crowds
    ]
    before, after = (
        evaluate(crowd_refit, photos, model=model, min_face=10).figures["detection"]["hard"]["ap"]
        for photos, model in ((crowds, "default"), (heads, "heads"))
    )
    assert after > before - 0.02


@needs_data
def test_a_few_crowds_labelled_loosely_do_not_enlarge_every_tiny_box(tmp_path, detector, crowds):
    photos = coco.load([DATA / "train/wider"], open_photos=False).photos[:600]
    plain = [photo for photo in photos if len(photo.boxes) < 25][:120]
    loose = [
        replace(photo, boxes=boxes.around(boxes.centres(b), 1.3 * boxes.extents(b)))
        for photo in photos
        if len(b := photo.boxes) > 60 and 10 < np.median(boxes.sizes(b)) < 18
    ][:4]
    refit.Recipe(detector.store["default"], min_face=10).train(plain + loose, tmp_path / "mixed")
    both, crowd = faceparts.Detector(tmp_path), max(crowds, key=lambda photo: len(photo.boxes))
    assert both.store["mixed"].manifest.tiny
    before, after = (
        np.median([face.box.height for face in both.detect(crowd.path, model=model).faces])
        for model in ("default", "mixed")
    )
    assert before < 30 and after == pytest.approx(before, rel=0.05)


@needs_data
def test_a_scan_that_is_mostly_new_proposes_about_as_many_windows(detector, crowds):
    base, photos = detector.store["default"], coco.read(DATA / "train/wider")[:200]
    graph = cells.refit(base, variants(photos, 1, 0, ""), BoxStyle(np.zeros(2), 1), share=0.85)
    refitted = Graph(graph.SerializeToString())
    pyramids = [base.manifest.scan.pyramid(photo.open()) for photo in crowds]
    limits = base.manifest.thresholds.scan, base.manifest.thresholds.scan_overlap
    before, after = (
        sum(len(scan(pyramid, 10, *limits)[0]) for pyramid in pyramids)
        for scan in (base.scan, replace(base.scan, score_cells=lambda level: refitted(level)[0]))
    )
    assert after == pytest.approx(before, rel=0.25)


@needs_data
def test_a_refit_weighs_heads_as_its_base_weighs_faces(crowd_refit):
    faces = np.float32([[60 * n, 100, 60 * n + 20, 125] for n in range(7)])
    faces[3, 2:] += 8  # too large for its row, and doubtful
    odds = np.float32([5, 5, 5, 0, 5, 5, 5])[:, None]
    base, ours = (
        crowd_refit.store[name].neighbours(*[np.hstack([given, odds])] * 2)[0][3]
        for name, given in (("default", faces), ("heads", as_heads(faces)))
    )
    assert boxes.sizes(base[:4]) < boxes.sizes(faces[3]) - 1
    assert ours[:4] == pytest.approx(as_heads(base[:4]), abs=0.5)
    assert ours[4] == pytest.approx(base[4], abs=0.2)


@needs_data
def test_poses_and_a_few_keypoints_refit_their_stages(tmp_path, detector):
    """The labels differ from the model's by habit: a higher pitch, and the nose further down."""
    photos = coco.load([DATA / "train/aflw"], open_photos=False).photos
    photos = [p for p in photos if p.sights.any()][:180]
    only_nose = np.arange(14)[:, None] == 5
    photos = [
        replace(
            photo,
            poses=photo.poses + np.array([0, 20, 0]),
            points=np.where(only_nose, photo.points + np.array([0, 8]), np.nan),
            sights=photo.sights * only_nose[:, 0],
        )
        for photo in photos
    ]
    comparison = refit.Recipe(detector.store["default"]).train(photos, tmp_path / "habit")
    for measure in "pose error", "component error":
        assert comparison.rows[measure]["refit"] < 0.95 * comparison.rows[measure]["base"]
    base = detector.components(ASTRONAUT).faces[0]
    ours = faceparts.Detector(tmp_path).components(ASTRONAUT, model="habit").faces[0]
    assert ours.component("mouth").center.y == pytest.approx(
        base.component("mouth").center.y, abs=3
    )

    mirrored = [replace(photo, poses=photo.poses * [-1, 1, 1]) for photo in photos[:120]]
    with pytest.raises(BadLabels, match="yaw runs against"):
        refit.Recipe(detector.store["default"]).train(mirrored, tmp_path / "habit")


def test_a_worse_refit_is_called_worse():
    def figures(ap, yaw):
        detection = {"faces": 10, "ap": ap, "recall_at_score_0.5": 0.9}
        detection["false_per_image_at_score_0.5"] = 0.2
        return {
            "photos": 5,
            "detection": {"all": detection},
            "pose": {"mae": yaw},
            "components": None,
        }

    assert Comparison(figures(0.9, 5), figures(0.8, 4), {}).worse == ["AP"]
    assert Comparison(figures(0.9, 5), figures(0.9, 6), {}).worse == ["pose error"]


def test_copies_of_a_photo_never_judge_each_other(tmp_path, folders):
    photos = coco.load(folders).photos
    copies = [
        replace(photo, path=shutil.copy(photo.path, tmp_path / f"copy {number}.jpg"))
        for number, photo in enumerate(photos)
    ]
    split = Split.of(photos + copies, seed=0)
    parts = [{photo.path.read_bytes() for photo in part} for part in vars(split).values()]
    assert [len(part) for part in parts] == [15, 5, 6]
    assert len(set.union(*parts)) == len(photos)


def test_too_few_photos_are_refused(refusal, folders, tmp_path):
    assert "faces on 13 different photos" in refusal(folders[0], "--name", "few")
    assert not list(tmp_path.iterdir())


def test_boxes_that_hold_no_faces_are_refused(folders, detector, tmp_path):
    photos = [replace(p, boxes=np.array([[0, 0, 9, 200.0]])) for p in coco.load(folders).photos]
    with pytest.raises(BadLabels, match="sees a face near only"):
        refit.Recipe(detector.store["default"]).train(photos, tmp_path / "model")


def test_a_photo_that_is_cut_short_is_named(refusal, folders, tmp_path):
    path = shutil.copytree(folders[0], tmp_path / "cut") / "3.jpg"
    path.write_bytes(path.read_bytes()[:3000])
    assert "3.jpg" in refusal(path.parent, folders[1], "--name", "cut")


def test_a_photo_that_nobody_labelled_is_pointed_out(folders, detector, tmp_path, caplog):
    first, *others = coco.load(folders).photos
    unlabelled = {
        k: getattr(first, k)[:0] for k in ("boxes", "poses", "points", "sights", "subsets")
    }
    refit.Recipe(detector.store["default"]).train(
        [replace(first, **unlabelled), *others], tmp_path / "m"
    )
    assert "seem to hold faces, such as '0.jpg'" in caplog.text


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-5"])
def test_a_model_of_a_released_format_is_a_base(folders, detector, tmp_path, name):
    base = faceparts.Detector(ROOT / "tests/models").store[name]
    refit.Recipe(base).train(coco.load(folders).photos, tmp_path / "heads")
    (face,) = faceparts.Detector(tmp_path).detect(HOPPER, model="heads").faces
    assert overlap(face.box, head_box(detector.detect(HOPPER).faces[0].box)) > 0.75


def test_a_base_may_be_read_only(folders, tmp_path):
    base = shutil.copytree(SHIPPED / "default", tmp_path / "base")
    for path in *base.iterdir(), base:
        path.chmod(0o555)
    launcher = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv, without which root may write anywhere")
        launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    flags = "--name", "heads", "--base", "base", "--model-store", tmp_path
    subprocess.run([*launcher, *FACEPARTS, "train", *folders, *flags], check=True)
    assert len(faceparts.Detector(tmp_path).detect(HOPPER, model="heads").faces) == 1


def test_a_refit_is_no_base(refusal, folders, trained):
    flags = "--name", "again", "--base", "heads", "--model-store", trained[0]
    assert "cannot be a base" in refusal(*folders, *flags)


@pytest.mark.parametrize("held", ["thesis.txt", "manifest.json"])
def test_a_folder_that_is_no_model_is_never_replaced(refusal, folders, tmp_path, held):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / held).write_text("mine")
    assert held in refusal(*folders, "--name", "docs", "--model-store", tmp_path)
    with pytest.raises(Occupied), files.replace_folder(tmp_path / "docs"):
        pass
    assert contents(tmp_path / "docs") == {held: b"mine"}


def test_a_model_is_replaced_by_one_with_fewer_graphs(tmp_path):
    model = shutil.copytree(SHIPPED / "default", tmp_path / "model")
    files.check_destination(model)
    with files.replace_folder(model) as new:
        shutil.copytree(SHIPPED / "classic", new, dirs_exist_ok=True)
    assert contents(model) == contents(SHIPPED / "classic")


@pytest.mark.parametrize("name", ["..", "../x", ".hidden", "a/b", ""])
def test_a_name_is_not_a_path(refusal, folders, capsys, name):
    refusal(*folders, "--name", name)
    assert "use letters" in capsys.readouterr().err


@pytest.mark.parametrize("renames", [0, 1])
def test_an_interruption_leaves_the_model_that_was_there(tmp_path, monkeypatch, renames):
    model = shutil.copytree(SHIPPED / "default", tmp_path / "model")
    before, rename, calls = contents(model), type(model).rename, []

    def interrupted(source, target):
        calls.append(source)
        if len(calls) == renames + 1:
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(type(model), "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), files.replace_folder(model) as new:
        for name in before:
            (new / name).write_text("new")
    assert contents(model) == before
    assert list(tmp_path.iterdir()) == [model]


def test_only_the_same_run_carries_on_from_a_work_folder(tmp_path, folders):
    data, work = shutil.copytree(folders[0], tmp_path / "data"), tmp_path / "work"
    settings = {"recipe": "classic", "seed": 0, "sizes": {"turns": (5, 10)}}
    runs.begin(work, settings, [data], [])
    (work / "scan.pt").touch()
    data = data.rename(tmp_path / "moved")
    runs.begin(work, settings, [data], [])
    with pytest.raises(Occupied, match="other seed"):
        runs.begin(work, {**settings, "seed": 1}, [data], [])
    shutil.copy(data / "12.jpg", data / "11.jpg")
    with pytest.raises(Occupied, match="other data"):
        runs.begin(work, settings, [data], [])
    with pytest.raises(Occupied, match="other than a run"):
        runs.begin(data, settings, [data], [])


@pytest.mark.parametrize(("module", "extra"), [("sklearn", "train"), ("torch", "phi")])
def test_a_missing_extra_is_named(refusal, folders, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"faceparts[{extra}]" in refusal(*folders, "--recipe", "default")


def test_a_flag_of_another_recipe_is_refused(refusal, folders):
    assert "--scan-steps has no use" in refusal(*folders, "--name", "x", "--scan-steps", 5)
