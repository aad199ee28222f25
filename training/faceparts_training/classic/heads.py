"""Textured 3-D heads that share one mesh, and the morphs between them (Heisele §3.3).

Lengths are metres from between the eyes: +y up, +z out of the face, +x to the subject's left.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Floats, Integers
from faceparts_training.errors import TooLittleData

TEXTURE_SIDE = 256  # still finer than a window's pixels
# The reference points whose mean is a component's seed, by the last words of its name.
SEEDS = {
    "eyebrow": ["brow_mid_{}"],
    "eye": ["eye_inner_{}", "eye_outer_{}", "lid_upper_{}", "lid_lower_{}"],
    "between_eyes": ["nasion"],
    "nose": ["nose_tip"],
    "nostril": ["nostril_{}"],
    "cheek": ["eye_outer_{}", "mouth_corner_{}"],
    "mouth": ["lip_top", "lip_bottom"],
    "lip": ["lip_top"],
    "mouth_corner": ["mouth_corner_{}"],
}
# Expressions that move together, and how far at most. Each face takes one of them.
MOODS = (
    ((), 0),
    (("LsmileClose", "RsmileClose"), 1),
    (("LsmileOpen", "RsmileOpen"), 1),
    (("MouthOpen",), 0.5),
    (("Lsquint", "Rsquint", "LbrowDown", "RbrowDown"), 0.7),
)


@dataclass(frozen=True)
class Surface:
    vertices: Floats
    triangles: Integers
    uv: Floats
    texture: Floats  # grey, from 0 to 1 as a screen shows it


@dataclass(frozen=True)
class Head:
    surfaces: list[Surface]  # the skin, and any hair
    points: Floats  # (14, 3): each component's seed


class Heads:
    """A folder with `heads.npz`, `reference_points.json`, `textures/` and `hair/`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for name in "heads.npz", "reference_points.json", "textures":
            if not (folder / name).exists():
                raise TooLittleData(f"There is no {folder / name}. Name the folder of the heads.")
        with np.load(folder / "heads.npz") as mesh:
            self.names: list[str] = mesh["names"].tolist()
            self._vertices = dict(zip(self.names, mesh["vertices"].astype("f"), strict=True))
            self._expressions = dict(
                zip(mesh["expression_names"], mesh["expressions"].astype("f"), strict=True)
            )
            self._triangles, self._uv = mesh["triangles"], mesh["uv"]
        indices = json.loads((folder / "reference_points.json").read_bytes())
        self._seeds = [[indices[point] for point in _seed_of(name)] for name in COMPONENTS]

    def split(self) -> tuple[list[str], list[str]]:
        """Names to train on and to test on. Those with one prefix are alike, and stay together."""
        prefixes = {name: name.removeprefix("X_").split("_")[0] for name in self.names}
        tested = sorted(set(prefixes.values()))[1::4]
        test = [name for name in self.names if prefixes[name] in tested]
        return [name for name in self.names if name not in test], test

    def mean_points(self) -> Floats:
        return self._points(np.mean(list(self._vertices.values()), axis=0))

    def morph(self, first: str, second: str, share: float, mood: Floats | None = None) -> Head:
        """`first`, taken `share` of the way to `second`, with the hair of the nearer one."""
        vertices = (1 - share) * self._vertices[first] + share * self._vertices[second]
        if mood is not None:
            vertices = vertices + mood
        ours, theirs = (_texture(self._folder / f"textures/{n}.webp") for n in (first, second))
        skin = Surface(vertices, self._triangles, self._uv, (1 - share) * ours + share * theirs)
        return Head([skin, *self._hair(second if share > 0.5 else first)], self._points(vertices))

    def any_morph(self, names: list[str], random: np.random.Generator) -> Head:
        expressions, most = MOODS[random.integers(len(MOODS))]
        mood = random.uniform(0, most) * np.sum([self._expressions[e] for e in expressions], axis=0)
        first, second = random.choice(names, 2).tolist()
        return self.morph(first, second, random.random(), mood)

    def _points(self, vertices: Floats) -> Floats:
        return np.array([vertices[indices].mean(axis=0) for indices in self._seeds])

    def _hair(self, name: str) -> list[Surface]:
        path = self._folder / f"hair/{name}.npz"
        if not path.exists():
            return []
        with np.load(path) as mesh:
            texture = _texture(path.with_suffix(".webp"))
            return [Surface(mesh["vertices"], mesh["triangles"], mesh["uv"], texture)]


def _seed_of(component: str) -> list[str]:
    kind = component.removeprefix("left_").removeprefix("right_")
    return [point.format(component[0]) for point in SEEDS[kind]]


@cache
def _texture(path: Path) -> Floats:
    with Image.open(path) as image:
        return np.asarray(image.convert("L").resize((TEXTURE_SIDE,) * 2), np.float32) / 255
