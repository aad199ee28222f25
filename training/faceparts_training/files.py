"""Writes that an interruption cannot leave half done, and that lose nothing of anyone's."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from faceparts import manifest
from faceparts_training.errors import Occupied

MODEL_GRAPHS = {
    f"{name}.onnx" for name in chain(manifest.GRAPHS, *manifest.OPTIONAL_GRAPHS.values())
}
LITTER = {".DS_Store", "Thumbs.db"}  # what looking at a folder leaves in it
STAMP = "faceparts-run.json"


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` once the block has ended well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replace_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` once the block has ended well.

    It replaces only a folder whose every file is a model's graph, or has a successor.
    """
    path = path.resolve()
    new, old = (path.with_name(f".{age}-{path.name}") for age in ("new", "old"))
    _restore(old, path)  # a process that was killed between the two renames
    shutil.rmtree(new, ignore_errors=True)
    new.mkdir(parents=True)
    try:
        yield new
        _require_only(_names(new) | MODEL_GRAPHS, path)
        for file in filter(Path.is_file, new.rglob("*")):
            _flush(file)
        if path.exists():
            shutil.rmtree(old, ignore_errors=True)
            path.rename(old)
        new.rename(path)
    finally:
        _restore(old, path)
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def check_destination(path: Path) -> None:
    """Refuse, before the work is done, a place that a model may not or cannot be written to."""
    _require_only(MODEL_GRAPHS | {manifest.FILE_NAME}, path)
    if not _names(path) & MODEL_GRAPHS:  # many programs write a manifest.json
        _require_only(set(), path)
    parent = next(folder for folder in path.resolve().parents if folder.exists())
    if not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise Occupied(f"{parent} is no folder that can be written to. Choose another store.")


def claim(work: Path, run: dict[str, Any]) -> None:
    """Mark `work` as the folder of one run. Only the same run may carry on from what it holds."""
    if not work.is_file() and _names(work) <= {STAMP, f".partial-{STAMP}"}:
        with written_whole(work / STAMP) as path:
            path.write_text(json.dumps(run), encoding="utf-8")
    if not (work / STAMP).is_file():
        raise Occupied(f"{work} holds something other than a run. Name another --work folder.")
    earlier = json.loads((work / STAMP).read_bytes())
    if changed := [key for key in run if json.dumps(earlier.get(key)) != json.dumps(run[key])]:
        raise Occupied(
            f"{work} holds a run with other {', '.join(changed)}. Repeat that run's "
            "command to finish it, or delete the folder, or name another --work folder."
        )


def fingerprint(files: Iterable[Path]) -> str:
    """Of the files' names and contents, so that it survives a move but not an edit."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def under(folder: Path) -> list[Path]:
    return sorted(p for p in folder.rglob("*") if p.is_file() and p.name not in LITTER)


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()} - LITTER if folder.is_dir() else set()


def _require_only(names: set[str], path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise Occupied(f"{path} is a file. Move it, or choose another name.")
    if others := sorted(_names(path) - names):
        raise Occupied(
            f"{path} holds {others[0]!r}, which replacing the folder would lose. "
            "Move that away, or choose another name."
        )


def _restore(old: Path, path: Path) -> None:
    if old.exists() and not path.exists():
        old.rename(path)


def _flush(path: Path) -> None:
    """Or a power cut could keep the rename and lose the contents."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())
