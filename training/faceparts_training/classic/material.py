"""What the recipe and the experiments both start from. Whatever is slow to make is kept on disk."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from faceparts.arrays import Integers, Pixels
from faceparts_training import coco, landmarks
from faceparts_training.classic import growing, rendering, windows
from faceparts_training.classic.heads import Heads
from faceparts_training.classic.rendering import FARTHEST_YAW, Rendered
from faceparts_training.classic.tiles import Tiles
from faceparts_training.errors import TooLittleData
from faceparts_training.evaluation.measures import has_points, has_pose
from faceparts_training.files import written_whole
from faceparts_training.photos import Photo, Share, is_held_out, share

log = logging.getLogger(__name__)

FEWEST_CALIBRATION_FACES = 10


@dataclass(frozen=True)
class Sizes:
    """The first two are Heisele's."""

    rendered_faces: int = 2457
    random_windows: int = 10_209
    growing_faces: int = 600  # against three times as many other windows
    scenes: int = 600  # in which the scan's false windows are sought
    calibration_scenes: int = 150
    posed_faces: int = 13_000  # each also mirrored


@dataclass(frozen=True)
class Material:
    folders: Sequence[Path]
    heads_folder: Path
    work: Path
    sizes: Sizes
    seed: int

    @cached_property
    def heads(self) -> Heads:
        return Heads(self.heads_folder)

    @cached_property
    def photos(self) -> list[Photo]:
        """In an order that mixes the folders."""
        photos = [photo for folder in self.folders for photo in coco.read(folder)]
        photos = landmarks.complete([photo for photo in photos if not is_held_out(photo)])
        Random(self.seed).shuffle(photos)
        return photos

    @cached_property
    def fitting_photos(self) -> list[Photo]:
        """No Φ is learned here, so the stages have its share too."""
        return share(self.photos, Share.FEATURES, Share.STAGES)

    @cached_property
    def calibration_photos(self) -> list[Photo]:
        return share(self.photos, Share.CALIBRATION)

    def check(self) -> None:
        """Refuse at once the data on which a later stage would fail."""
        shares = self.fitting_photos, self.calibration_photos
        labelled = min(sum((has_pose(p) & has_points(p)).sum() for p in own) for own in shares)
        scenes = [photo for photo in self.calibration_photos if not has_pose(photo).any()]
        if labelled < FEWEST_CALIBRATION_FACES or not scenes or not self.faceless:
            raise TooLittleData(
                "The classic recipe needs hundreds of faces with a pose and keypoints, and dozens "
                "of photos with no face. With fewer, leave out --recipe to refit the default model."
            )

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(**self.kept("tiles", lambda: vars(Tiles.of(self.fitting_photos, self.seed))))

    @cached_property
    def faceless(self) -> list[Photo]:
        return [photo for photo in self.fitting_photos if not photo.boxes.size + photo.ignored.size]

    @cached_property
    def random_windows(self) -> Pixels:
        return windows.anywhere(self.faceless, self.sizes.random_windows, self.seed)

    @cached_property
    def rendered(self) -> Rendered:
        """Of the heads that the experiments do not test on."""
        random, (names, _) = np.random.default_rng(self.seed), self.heads.split()
        yaws = random.uniform(-FARTHEST_YAW, FARTHEST_YAW, self.sizes.rendered_faces)
        return self.render("rendered faces", names, yaws)

    @cached_property
    def shapes(self) -> Integers:
        """The grown components."""

        def grow() -> dict[str, Any]:
            count, order = self.sizes.growing_faces, np.random.default_rng(self.seed).permutation
            rows = order(len(self.rendered.windows))[:count]
            faces, points = self.rendered.windows[rows], self.rendered.points[rows]
            return {"shapes": growing.grow_all(faces, points, self.random_windows[: 3 * count])}

        return np.asarray(self.kept("grown components", grow)["shapes"])

    def render(self, name: str, heads: list[str], yaws: Any) -> Rendered:
        return Rendered(
            **self.kept(name, lambda: vars(rendering.render(self.heads, heads, yaws, self.seed)))
        )

    def kept(self, name: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """The named arrays that `make` gives, from an earlier run if it got that far."""
        path = self.work / f"{name.replace(' ', '_')}.npz"
        if not path.exists():
            log.info("Making the %s", name)
            arrays = make()
            with written_whole(path) as partial:
                np.savez(partial, **arrays)
        with np.load(path) as saved:
            return dict(saved)
