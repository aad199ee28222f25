"""`faceparts detect`, `pose`, `components` and `track`, run as a user runs them."""

import csv
import fcntl
import io
import json
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from faceparts.drawing import SCORES, draw
from faceparts_training import coco
from samples import FRAMES, RATE, write_clip
from support import ASTRONAUT, COFFEE, FACEPARTS, HOPPER, serving

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, or names of any bytes")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def faceparts(*words, **keywords):
    keywords = {"input": b"", **keywords}
    return subprocess.run([*FACEPARTS, *map(str, words)], capture_output=True, **keywords)


def lines(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


def rows(run):
    return list(csv.DictReader(io.StringIO(os.fsdecode(run.stdout), newline="")))


def put(name, photo=ASTRONAUT):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(photo, name))


def files_in(folder):
    return sorted(str(p.relative_to(folder)) for p in Path(folder).rglob("*") if p.is_file())


def test_files_and_folders_give_a_line_each_and_bad_ones_are_named(detector):
    good = [put("one"), put("all/a.JPG", HOPPER), put("all/c.jpg", COFFEE), put("all/in/d.jpeg")]
    Path("all/b.jpg").write_bytes(ASTRONAUT.read_bytes()[:9000])
    for passed_over in "all/._a.jpg", "all/notes.txt":
        Path(passed_over).write_text("no photo")
    Path("empty").mkdir()
    run = faceparts("components", "one", "gone.jpg", "all", "empty", "--jobs=2", "--max-faces=1")
    assert lines(run) == [
        {"file": str(path), **detector.components(path, max_faces=1).model_dump()} for path in good
    ]
    named = [line.split(": ")[1] for line in run.stderr.decode().splitlines()]
    assert named == ["empty", "gone.jpg", "all/b.jpg", "3 files failed."]
    assert run.returncode == 1


def test_a_photo_from_standard_input_with_boxes(detector):
    boxes = [(180, 60, 95, 115), (-5, 0, 40, 40)]
    flags = "--box", "180,60,95,115", "--box=-5,0,40,40", "--draw", "out"
    run = faceparts("pose", *flags, input=ASTRONAUT.read_bytes())
    assert (run.returncode, run.stderr) == (0, b"")
    assert lines(run) == [{"file": "-", **detector.pose(ASTRONAUT, box=boxes).model_dump()}]
    assert files_in("out") == ["stdin.jpg"]


@linux
def test_csv_keeps_odd_names_as_text(detector):
    formulas = ["=1+1.jpg", "@a.jpg", "-b.jpg", "+c.jpg", "\t=d.jpg"]
    odd = ['e,"f"\n;=g.jpg', "é 顔.jpg", os.fsdecode(b"caf\xe9.jpg")]
    for name in formulas + odd:
        put(name, COFFEE)
    run = faceparts("components", "--format=csv", "--", put("a.jpg"), *formulas, *odd, "\x1b[2J")
    first, *others = rows(run)
    assert [row["file"] for row in others] == [f"./{name}" for name in formulas] + odd
    assert others[0]["score"] == ""
    face = detector.components(ASTRONAUT).faces[0]
    assert [float(first[key]) for key in ("width", "yaw", "lip_score", "nose_y")] == [
        face.box.width,
        face.pose.yaw,
        face.component("lip").score,
        face.component("nose").center.y,
    ]
    assert b"\\x1b[2J" in run.stderr and b"\x1b" not in run.stderr


@linux
def test_coco_is_read_by_training(detector):
    paths = [put("all/coffee.jpg", COFFEE), put('all/in/"café".jpg')]
    put(os.fsdecode(b"all/caf\xe9.jpg"), COFFEE)
    run = faceparts("components", "all", "--format", "coco")
    assert run.returncode == 1 and b"Rename the file" in run.stderr
    Path("all/labels.json").write_text(run.stdout.decode())
    photos = coco.read(Path("all"))
    assert [photo.path.resolve() for photo in photos] == [path.resolve() for path in paths]
    face = detector.components(ASTRONAUT).faces[0]
    box = face.box
    assert photos[1].boxes[0].tolist() == [box.x, box.y, box.x + box.width, box.y + box.height]
    assert photos[1].poses[0] == pytest.approx(list(dict(face.pose).values()))
    assert photos[1].points[0].tolist() == [[c.center.x, c.center.y] for c in face.components]


def test_drawing_never_overwrites():
    long = "n" * 251 + ".jpg"
    inputs = [put("out/x.jpg"), put("a/x.jpg", HOPPER), put("b/x.jpeg", COFFEE), put(long)]
    put("c/in/x.png")
    Path("out/x-2.jpg").symlink_to("nowhere.jpg")
    before = [path.read_bytes() for path in inputs]
    run = faceparts("pose", *inputs, "c", "--draw", "out", "--jobs", 2)
    assert run.returncode == 0 and b"a/x.jpg: drawn as out/x-4.jpg" in run.stderr
    assert [path.read_bytes() for path in inputs] == before
    sizes = {name: Image.open(f"out/{name}").height for name in files_in("out")}
    assert sizes == {
        **dict.fromkeys(["x.jpg", "x-3.jpg", "in/x.png", "n" * 230 + ".jpg"], 512),
        "x-4.jpg": 600,
        "x-5.jpg": 300,
    }
    assert not list(Path("out").glob(".*"))


def test_marks_sit_on_a_sideways_photo_and_are_coloured_by_score(detector):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright = Image.open(ASTRONAUT).crop((0, 0, 512, 400))
    upright.rotate(90, expand=True).save("sideways.png", exif=exif)
    face = detector.components("sideways.png").faces[0]
    hidden, seen = face.component("left_mouth_corner"), face.component("right_cheek")
    hidden.score, seen.score = 0, 1
    picture = draw("sideways.png", [face])
    for part, colour in (hidden, SCORES[0]), (seen, SCORES[-1]):
        at = int(part.center.x), int(part.center.y)
        assert picture.getpixel(at) == pytest.approx(colour, abs=12)
    assert min(picture.getpixel((int(face.box.x), int(face.box.y + face.box.height / 2)))) > 170
    assert np.array_equal(np.asarray(picture)[300:], np.asarray(upright)[300:])


@pytest.mark.parametrize("size", [(1, 1), (3, 700), (90, 90)])
def test_any_box_can_be_drawn(detector, size):
    image = Image.new("RGB", size)
    faces = detector.components(image, box=[(0, 0, 1, 1), (-500, -500, 2000, 2000)]).faces
    assert draw(image, faces).getbbox()
    assert image.getbbox() is None


def test_videos_are_tracked_and_drawn(detector):
    Path("all").mkdir()
    clips = [write_clip(Path("all/a.mkv"), (255, 241)), write_clip(Path("all/c.mp4"))]
    Path("all/b.mp4").write_text("no video")
    run = faceparts("track", "all", "--draw", "all/out", "--jobs", 2)
    assert lines(run) == [
        {"file": str(clip), **frame.model_dump()}
        for clip in clips
        for frame in detector.track(clip)
    ]
    assert run.returncode == 1 and b"all/b.mp4: " in run.stderr
    assert files_in("all/out") == ["a.mp4", "c.mp4"]
    with av.open("all/out/a.mp4") as drawn:
        frames = list(drawn.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx([n / RATE for n in range(FRAMES)])
    box = lines(run)[FRAMES - 1]["faces"][0]["box"]
    *_, source = av.open(clips[0]).decode(video=0)
    rows = slice(int(box["y"] + box["height"] / 4), int(box["y"] + box["height"] * 3 / 4))
    after, before = (f.to_ndarray(format="rgb24")[rows, :250] for f in (frames[-1], source))
    change, left = np.abs(after.astype(int) - before).mean(axis=(0, 2)), int(box["x"])
    assert change[left - 2 : left + 3].max() > 3 * change[: left - 10].mean()


def test_a_service_gives_the_same_lines_and_its_refusals_end_the_run(detector):
    photos, clip = [put("a.jpg"), put("b.jpg", HOPPER)], write_clip(Path("clip.mp4"))
    with serving(env={"FACEPARTS_API_KEYS": "secret"}) as server:
        refused = faceparts("detect", *photos, "--url", server.url)
        env = {**os.environ, "FACEPARTS_API_KEY": "secret"}
        run = faceparts("pose", *photos, clip, "--url", server.url, env=env)
        video = faceparts(
            "track", "--format=csv", "--url", server.url, env=env, input=clip.read_bytes()
        )
        command = [*FACEPARTS, "detect", *photos * 2000, "--url", server.url, "--jobs=2"]
        with subprocess.Popen(command, env=env, stdout=PIPE, stderr=PIPE) as orphaned:
            assert orphaned.stdout.readline()
            server.process.terminate()
            _, last_words = orphaned.communicate(timeout=120)
    assert orphaned.returncode == 1 and last_words.count(b"Check that the service runs") == 1
    assert (refused.returncode, refused.stdout) == (1, b"")
    assert refused.stderr.count(b"\n") == 1 and b"FACEPARTS_API_KEY" in refused.stderr
    assert lines(run) == [{"file": str(p), **detector.pose(p).model_dump()} for p in photos]
    assert run.returncode == 1 and b"clip.mp4: " in run.stderr
    assert [(row["file"], int(row["frame"]), float(row["x"])) for row in rows(video)] == [
        ("-", frame.frame, face.box.x) for frame in detector.track(clip) for face in frame.faces
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--threshold", "2"], b"threshold"),
        (["--model", "other"], b"no model 'other'"),
        (["--url", "localhost:8000"], b"URL"),
    ],
)
def test_what_would_fail_for_every_file_is_said_once(flags, words):
    run = faceparts("detect", ASTRONAUT, HOPPER, "--format=csv", *flags)
    assert (run.returncode, run.stdout, run.stderr.count(b"\n")) == (1, b"", 1)
    assert words in run.stderr


@contextmanager
def long_run():
    """A run that has begun to print and is far from done, and its workers."""
    command = [*FACEPARTS, "components", *[put("a.jpg")] * 3000, "--jobs=2", "--draw=out"]
    with subprocess.Popen(command, stdout=PIPE, stderr=PIPE, start_new_session=True) as run:
        try:
            assert run.stdout.readline()
            workers = Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split()
            assert len(workers) == 2
            yield run, [int(worker) for worker in workers]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


@linux
@pytest.mark.parametrize(
    ("event", "status", "message"),
    [
        (lambda run, _: run.stdout.close(), 141, b""),
        (lambda run, _: os.killpg(run.pid, signal.SIGINT), 130, b""),
        (lambda run, _: run.terminate(), 143, b""),
        (lambda run, _: run.kill(), -signal.SIGKILL, b""),
        (
            lambda _, workers: os.kill(workers[0], signal.SIGKILL),
            1,
            b"faceparts: A worker has died",
        ),
    ],
    ids=["closed pipe", "Ctrl-C", "terminated", "killed", "worker killed"],
)
def test_a_run_that_is_cut_short_ends_cleanly(event, status, message):
    with long_run() as (run, workers):
        event(run, workers)
        _, errors = run.communicate(timeout=60)  # which also waits for the workers' ends to close
    errors = b"".join(line for line in errors.splitlines(True) if b" drawn as " not in line)
    assert (run.returncode, errors.partition(b",")[0]) == (status, message)
    assert status < 0 or not list(Path("out").glob(".*"))


def test_progress_is_shown_on_a_terminal():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    output = subprocess.check_output([*FACEPARTS, "detect", COFFEE, COFFEE], stderr=theirs)
    assert b"0/2" in os.read(ours, 4096) and len(output.splitlines()) == 2
    os.close(ours)
    os.close(theirs)


def test_help_loads_no_heavy_library():
    run = faceparts("components", "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}
    assert b"--draw" in run.stdout and "argparse" in loaded
    assert not loaded & {"numpy", "pydantic", "onnxruntime", "PIL", "httpx", "av", "tqdm"}
