"""`orientation=any` on FDDB's photos stored each way up in turn, against upright ones."""

import io
import time

import numpy as np
from PIL import Image

from faceparts import Detector, boxes
from faceparts_training import coco
from yunet import FDDB


def stored(photo, quarters):
    photo.open().rotate(-90 * quarters, expand=True).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def measure(detector, photo, quarters, orientation):
    """CPU seconds of `detect`; labelled faces found, and with the right roll; other faces."""
    file, start = stored(photo, quarters), time.thread_time()
    detector.detect(file, orientation=orientation)
    seconds = time.thread_time() - start
    faces = detector.pose(file, orientation=orientation).faces
    found = boxes.from_xywh(
        np.array([list(dict(face.box).values()) for face in faces]).reshape(-1, 4)
    )
    truths = boxes.turn(photo.boxes, quarters, *Image.open(photo.path).size)
    matches = boxes.overlaps(truths, found) >= 0.35
    right = np.cos(np.radians([face.pose.roll - 90 * quarters for face in faces])) > 0.5
    hits = matches.any(axis=1).sum()
    return seconds, hits, (matches & right).any(axis=1).sum(), len(faces) - hits


def main():
    detector, photos = Detector(), coco.read(FDDB)
    detector.detect(photos[0].path)
    rows = [
        [measure(detector, photo, 0, "upright"), measure(detector, photo, number % 4, "any")]
        for number, photo in enumerate(photos)
    ]
    labelled = sum(len(photo.boxes) for photo in photos)
    for name, (seconds, hits, right, others) in zip(
        ("upright", "any"), np.sum(rows, 0), strict=True
    ):
        print(
            f"{name}: {1000 * seconds / len(photos):.1f} ms, recall {hits / labelled:.3f}, "
            f"with roll within 60° {right / labelled:.3f}, {others / len(photos):.2f} other faces"
        )


if __name__ == "__main__":
    main()
