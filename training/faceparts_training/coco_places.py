"""Where labelling tools put their COCO files, and how they name the photos in them."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from faceparts_training.errors import BadLabels

# Ours, Label Studio's, Roboflow's, CVAT's two, and a common one.
LABEL_FILE = re.compile(
    r"(labels|result|_annotations\.coco|instances.*|person_keypoints.*|annotations)\.json"
)
DEEPEST = 3  # an unpacked archive, its splits or `annotations`, the file
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # Label Studio's, on each file that it is given


def label_files(source: Path) -> list[Path]:
    """`source` itself, or the COCO files nearest to the top of that folder."""
    if source.is_file():
        if source.suffix.lower() == ".zip":
            raise BadLabels(f"{source} is an archive. Unpack it, and name the folder.")
        return [source]
    if not source.is_dir():
        raise BadLabels(f"There is no folder {source}. Name one with photos and COCO labels.")
    if (source / "labels.json").is_file():
        return [source / "labels.json"]
    others = []
    for depth in range(DEEPEST):
        found = [
            path
            for path in sorted(source.glob("*/" * depth + "*.json"))
            if not any(part.startswith(".") for part in path.relative_to(source).parts)
        ]
        if known := [path for path in found if LABEL_FILE.fullmatch(path.name)]:
            return known
        others += found
    if len(others) == 1:
        return others
    raise BadLabels(
        f"{source} holds several JSON files, such as {others[0].name!r} and {others[1].name!r}. "
        "Name the COCO file itself."
        if others
        else f"{source} holds no label file. Export the labels as COCO, and unpack them there."
    )


class PhotoFinder:
    """Label Studio writes its own machine's paths, so a name's leading folders may be wrong."""

    def __init__(self, label_file: Path) -> None:
        here, subset = (
            label_file.parent,
            re.sub("^(instances|person_keypoints)_", "", label_file.stem),
        )
        tops = [here.resolve().parent, here] if here.resolve().name == "annotations" else [here]
        places = (
            top / inner for top in tops for inner in (f"images/{subset}", "", "images", subset)
        )
        self._roots = [root for root in places if root.is_dir()]

    def __call__(self, file_name: str) -> Path | None:
        paths = (root / name for name in _spellings(file_name) for root in self._roots)
        return next(filter(os.path.isfile, paths), None)


def _spellings(file_name: str) -> Iterator[str]:
    """The likeliest first."""
    yield file_name
    parts = re.split(r"[/\\]+|\?d=", unquote(file_name))
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    for ending in [*endings, UPLOAD_PREFIX.sub("", parts[-1])]:
        # An archive made on macOS may spell an accent in the other way.
        yield from (unicodedata.normalize(form, ending) for form in ("NFC", "NFD"))
