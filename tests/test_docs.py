"""Runs the manual's examples against a real server, in a folder with the files that they name."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from samples import write_clip
from support import ASTRONAUT, COFFEE, HOPPER, ROOT

WITH_PYTHON = ["README.md", "client/README.md", "docs/api.md", "docs/sdk.md", "docs/recipes.md"]
WITH_SHELL = ["README.md", "docs/api.md", "docs/cli.md", "docs/recipes.md"]
# Installing, serving and training have tests of their own.
EXAMPLE = re.compile(r"\bcurl |\bfaceparts (detect|pose|components|track) ")


@pytest.fixture(autouse=True)
def with_the_readers_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ASTRONAUT, "photo.jpg")
    for folder in Path("photos"), Path("tests/photos"):
        folder.mkdir(parents=True)
        for photo in ASTRONAUT, COFFEE, HOPPER:
            shutil.copy(photo, folder)
    shutil.copy(write_clip("clip.mp4"), "video.mp4")


def blocks(page, languages, server):
    """The page's blocks of code, which may call the test's server and no other."""
    text = (ROOT / page).read_text()
    address = server.url.removeprefix("http://")
    found = re.findall(rf"^```(?:{languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [re.sub(r"(localhost|127\.0\.0\.1):8000", address, block) for block in found]


def assert_calls_only(server, code):
    address = server.url.removeprefix("http://")
    assert set(re.findall(r"\w+://([^/\s\"']+)", code)) <= {address}, code
    assert address in code or not re.search(r"\bcurl |Client\(", code), code


def run_python(page, server):
    """Each block carries on from those before it. Returns the names that they made."""
    names = {"__name__": "__main__"}
    for block in blocks(page, "python|py", server):
        assert_calls_only(server, block)
        exec(compile(block, page, "exec"), names)
    return names


@pytest.mark.parametrize("page", WITH_PYTHON)
def test_python_examples_run(page, server, capsys):
    if not blocks(page, "python|py", server):
        pytest.skip("the page has no Python")
    run_python(page, server)
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", WITH_SHELL)
def test_shell_examples_run(page, server):
    script = "".join(blocks(page, "sh|bash|shell", server))
    commands = [c for c in re.split(r"(?<![\\|])\n", script) if EXAMPLE.search(c)]
    assert commands
    for program in "bash", "curl", "jq":
        if not shutil.which(program):
            pytest.skip(f"needs {program}")
    Path(".curlrc").write_text("fail-with-body\nsilent\nshow-error\nnoproxy = *\n")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "CURL_HOME": str(Path.cwd())}
    for command in commands:
        assert_calls_only(server, command)
        bash = ["bash", "-o", "pipefail", "-c", command]
        run = subprocess.run(bash, env=env, input="", capture_output=True, text=True)
        assert run.returncode == 0, f"{command}\n{run.stdout}{run.stderr}"


def test_recipes_do_what_they_say(server, detector):
    recipes = run_python("docs/recipes.md", server)
    face = detector.components("photo.jpg").faces[0]
    box, photo = face.box, Image.open("photo.jpg")

    assert Image.open("face-1.jpg").width == pytest.approx(1.5 * box.width, abs=2)

    def sharpness(image):
        pixels = np.asarray(image.crop(recipes["corners"](box, image, 0)), float)
        return np.abs(np.diff(pixels, axis=1)).mean()

    assert sharpness(Image.open("blurred.jpg")) < sharpness(photo) / 4

    assert recipes["degrees_from_frontal"](ASTRONAUT) < 20 < recipes["degrees_from_frontal"](COFFEE)

    portrait = photo.crop((100, 0, 350, 250))
    assert recipes["objections"](portrait) == []
    top = face.component("nose").center.y
    mask = box.x + 4 - 100, top, box.x + box.width - 4 - 100, box.y + box.height
    ImageDraw.Draw(portrait).rounded_rectangle(mask, 18, "lightblue")
    assert recipes["objections"](portrait) == ["the mouth is hidden"]
