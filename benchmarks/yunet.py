"""Accuracy and speed over HTTP beside YuNet's, by the scoreboard that lies beside the data."""

import argparse
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from faceparts import boxes
from faceparts_training import coco
from faceparts_training.photos import is_held_out
from faceparts_training.placement import Placement, move_boxes

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import DATA, serving

SMALL_FACES = "--query", "min_face=10"
FDDB, WIDER, AFLW = (DATA / "dev" / name for name in ("fddb", "wider", "aflw2000"))


def score(label, *arguments):
    command = [sys.executable, DATA.parent / "scoreboard/score.py", *arguments]
    figures = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(f"{label}: {figures}", end="", flush=True)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 16, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def old_scan(image):
    faded = ImageEnhance.Contrast(ImageOps.grayscale(image)).enhance(0.6)
    faded.save(file := io.BytesIO(), "JPEG", quality=25)
    return Image.open(file)


SPOILERS = {
    "old grey scan": old_scan,
    "dim": lambda image: ImageEnhance.Brightness(image).enhance(0.2),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(2.5)),
    "noisy": noisy,
}


def write_set(folder, examples, suffix="bmp"):
    """Each example is an image, its faces and its ignored regions."""
    folder.mkdir()
    images, labels = [], []
    for number, (image, *kinds) in enumerate(examples):
        image.save(folder / f"{number}.{suffix}")
        images.append({"id": number, "file_name": f"{number}.{suffix}"})
        for ignored, regions in enumerate(kinds):
            rows = boxes.to_xywh(regions).tolist()
            labels += [{"image_id": number, "bbox": row, "iscrowd": ignored} for row in rows]
    contents = {"info": {"iou": 0.35}, "images": images, "annotations": labels}
    (folder / "labels.json").write_text(json.dumps(contents))
    return folder


def tilted(photo):
    image = photo.open()
    turned = image.rotate(-45, Image.Resampling.BILINEAR, expand=True)
    matrix = Placement((image.width / 2, image.height / 2), 1, turned.width, 45).matrix()[None]
    return turned, move_boxes(matrix, photo.boxes), move_boxes(matrix, photo.ignored)


def hard_sets(root):
    photos = coco.read(FDDB)
    for name, spoil in SPOILERS.items():
        yield write_set(root / name, ((spoil(p.open()), p.boxes, p.ignored) for p in photos))
    yield write_set(root / "tilted 45°", map(tilted, photos))
    faceless = filter(is_held_out, coco.read(DATA / "train/faceless"))
    yield write_set(root / "faceless", ((photo.open(),) for photo in faceless))


def accuracy(ours):
    for name, side in (("ours", ours), ("YuNet-n", ("--peer", "yunet-n"))):
        score(f"fddb, {name}", "detect", FDDB, *side)
        score(f"wider, {name}", "detect", WIDER, *side, *SMALL_FACES)
        score(f"fairface, {name}", "detect", DATA / "dev/fairface", *side)
    score("pose, ours", "pose", AFLW, *ours)
    score("pose, YuNet + FSA-Net", "pose", AFLW, "--peer", "yunet-fsanet")
    score("components, ours", "parts", AFLW, *ours)


def robustness(ours):
    with tempfile.TemporaryDirectory() as root:
        for folder in hard_sets(Path(root)):
            score(f"{folder.name}, ours", "detect", folder, *ours)
            score(f"{folder.name}, YuNet-n", "detect", folder, "--peer", "yunet-n")


def speed(ours):
    races = ("/detect", "yunet-n"), ("/detect", "yunet-s"), ("/components", "yunet-fsanet")
    for folder, options in ((FDDB, ()), (WIDER, (*SMALL_FACES, "--every", "3"))):
        for route, peer in races:
            flags = "--route", route, "--peer", peer, *options
            score(f"{folder.name} {route} against {peer}", "speed", folder, *ours, *flags)


def other_sets(root):
    """Each folder, with the route and the query that it is timed by."""
    wider, fddb = coco.read(WIDER), coco.read(FDDB)
    usual = [photo.open() for photo in wider[::12]]

    def written(name, images, suffix="jpg"):
        return write_set(root / name, ((image,) for image in images), suffix)

    for suffix in "jpg", "png", "webp", "avif", "tiff", "bmp", "gif":
        yield written(suffix, usual, suffix), "/detect", ()
    phone = (ImageOps.contain(image, (4000, 4000)) for image in usual[:6])
    yield written("4,000 pixels", phone), "/detect", ()
    for side in 64, 160:
        small = (ImageOps.contain(photo.open(), (side, side)) for photo in fddb)
        yield written(f"{side} pixels", small), "/detect", ()
    crowds = written("crowds", (photo.open() for photo in wider if len(photo.boxes) >= 100))
    yield crowds, "/detect", SMALL_FACES
    yield crowds, "/components", SMALL_FACES
    yield DATA / "dev/fairface", "/components", ("--query", "box=32,32,160,160")
    yield FDDB, "/detect", ("--query", "model=classic", "--query", "min_face=30", "--every", "10")


def paths(ours):
    with tempfile.TemporaryDirectory() as root:
        for folder, route, options in other_sets(Path(root)):
            peer = "yunet-s" if route == "/detect" else "yunet-fsanet"
            flags = "--route", route, "--peer", peer, *options
            score(" ".join([folder.name, *flags]), "speed", folder, *ours, *flags)


def main():
    parts = {part.__name__: part for part in (accuracy, robustness, speed, paths)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with serving(
        stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL, launcher=["taskset", "-c", "0"]
    ) as server:
        for name in [only] if only else parts:
            parts[name](("--url", server.url))


if __name__ == "__main__":
    main()
