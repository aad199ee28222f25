"""From the paths on the command line to the files to work on."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

STANDARD_INPUT = "-"
PHOTOS = "jpg jpeg jpe jfif mpo png webp avif heic heif hif tif tiff bmp gif"
VIDEOS = "mp4 m4v mov 3gp mkv webm avi"


@dataclass(frozen=True)
class Input:
    name: str  # as the user would type it
    short: str  # from within the folder that was named, or else the last part of `name`


@dataclass(frozen=True)
class Failure:
    name: str
    cause: str


def gather(paths: Sequence[str], videos: bool, drawn_to: Path | None) -> Iterator[Input | Failure]:
    """A file that is named is taken whatever its suffix. In a folder, the suffix tells."""
    for path in paths:
        if path == STANDARD_INPUT:
            yield Input(path, "stdin")
        elif not (path and Path(path).is_dir()):
            yield Input(path, Path(path).name)
        elif found := list(_walk(path, (VIDEOS if videos else PHOTOS).split(), drawn_to)):
            yield from found
        else:
            kind, suffixes = ("video", VIDEOS) if videos else ("photo", PHOTOS)
            yield Failure(path, f"No {kind} in this folder. Their names end in one of: {suffixes}.")


def _walk(top: str, suffixes: list[str], drawn_to: Path | None) -> Iterator[Input | Failure]:
    """Passes over what is hidden, such as the `._photo.jpg` that macOS leaves, and our drawings."""
    errors: list[OSError] = []
    for folder, subfolders, files in os.walk(top, onerror=errors.append):
        subfolders[:] = sorted(
            name
            for name in subfolders
            if not name.startswith(".") and Path(folder, name).resolve() != drawn_to
        )
        here, within = Path(folder), Path(folder).relative_to(top)
        for name in sorted(files):
            if not name.startswith(".") and name.rpartition(".")[2].lower() in suffixes:
                yield Input(str(here / name), (within / name).as_posix())
    yield from (Failure(error.filename, f"{error.strerror}.") for error in errors)
