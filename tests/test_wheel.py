"""The wheel, away from the checkout."""

import json
import shutil
import subprocess
import sys
import zipfile

import httpx
import pytest

from support import ASTRONAUT, FACEPARTS, ROOT, serving

TRAINING_ONLY = "sklearn", "torch", "onnx", "scipy", "cv2", "faceparts_client"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    leave_out = shutil.ignore_patterns(".*", "build", "runs", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=leave_out)
    build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, source]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


@pytest.mark.parametrize("package", ["service/faceparts", "training/faceparts_training"])
def test_it_holds_every_file(wheel, package):
    root = ROOT / package
    paths = [path for path in root.rglob("*.*") if "__pycache__" not in path.parts]
    assert {path.relative_to(root.parent).as_posix() for path in paths} <= set(wheel.namelist())


def test_it_serves_without_the_training_libraries(wheel, tmp_path):
    wheel.extractall(tmp_path)
    for name in TRAINING_ONLY:
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    here = {"cwd": tmp_path}  # `python -m` looks here first
    with serving(**here) as server:
        reply = httpx.post(f"{server.url}/components", files={"image": ASTRONAUT.read_bytes()})
        command = [*FACEPARTS, "components", ASTRONAUT, "--url", server.url]
        line = subprocess.run(command, check=True, capture_output=True, **here).stdout
        (tmp_path / "faceparts_models/default/pose.onnx").unlink()
    assert reply.json()["faces"][0]["score"] > 0.9
    assert json.loads(line)["faces"] == reply.json()["faces"]
    # Which shows that the wheel's model was the one served.
    broken = subprocess.run([*FACEPARTS, "detect", ASTRONAUT], capture_output=True, **here)
    assert b"pose.onnx" in broken.stderr
