"""What a long run checks before it starts, or carries on."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm import tqdm

from faceparts.images import Picture
from faceparts_training import coco, files
from faceparts_training.errors import TooLittleData, naming
from faceparts_training.evaluation.measures import has_points, has_pose
from faceparts_training.photos import Share, share


def begin(
    work: Path, settings: dict[str, Any], labelled: Sequence[Path], others: Sequence[Path]
) -> None:
    """Refuse data that would fail hours later, and a `work` folder that is another run's."""
    inputs = [path for folder in others for path in files.under(folder)]
    if labelled:
        labels = coco.load(labelled)
        if settings["recipe"] == "default":
            _check_shares(labels)
        for photo in tqdm(labels.photos, "check", delay=2, disable=None):
            with naming(photo.path):
                Picture(photo.path).decode()
        inputs += [*labels.files, *(photo.path for photo in labels.photos)]
    files.claim(
        work, {**settings, "data": files.fingerprint(inputs), "release": version("faceparts")}
    )


def _check_shares(labels: coco.Labels) -> None:
    """A model made from nothing has no base to take its pose and components from."""
    for part in Share:
        photos = share(labels.photos, part)
        if not any((has_pose(photo) & has_points(photo)).any() for photo in photos):
            raise TooLittleData(
                "The default recipe needs thousands of faces, hundreds of them with a pose and "
                "keypoints. With fewer, or with boxes alone, leave out --recipe to refit."
            )
