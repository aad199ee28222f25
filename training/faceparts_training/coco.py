"""Reads a folder of photos with COCO labels."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from faceparts import boxes
from faceparts.anatomy import COMPONENTS
from faceparts_training.photos import Photo, Sight

UNDER_A_MASK = [name for name in COMPONENTS if any(p in name for p in ("mouth", "lip", "nostril"))]


def read(folder: Path) -> list[Photo]:
    coco = json.loads((folder / "labels.json").read_bytes())
    labels = defaultdict(list)
    for label in coco["annotations"]:
        labels[label["image_id"]].append(label)
    return [_photo(folder / image["file_name"], labels[image["id"]]) for image in coco["images"]]


def _photo(path: Path, labels: list[dict[str, Any]]) -> Photo:
    faces = [label for label in labels if not label.get("iscrowd")]
    regions = [label for label in labels if label.get("iscrowd")]
    poses = np.full((len(faces), 3), np.nan, np.float32)
    keypoints = np.zeros((len(faces), len(COMPONENTS), 3), np.float32)
    hidden = np.zeros(keypoints.shape[:2], bool)
    for row, face in enumerate(faces):
        if "pose" in face:
            poses[row] = [face["pose"][angle] for angle in ("yaw", "pitch", "roll")]
        if "keypoints" in face:
            keypoints[row] = np.reshape(face["keypoints"], (-1, 3))
        for name in face.get("turned_away", []) + (UNDER_A_MASK if face.get("masked") else []):
            hidden[row, COMPONENTS.index(name)] = True
    points = np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.float32("nan"))
    sights = np.where(hidden, Sight.HIDDEN, keypoints[..., 2]).astype(np.int8)
    return Photo(path, _boxes(faces), poses, points, sights, _boxes(regions))


def _boxes(labels: list[dict[str, Any]]) -> Any:
    return boxes.from_xywh(np.array([t["bbox"] for t in labels], np.float32).reshape(-1, 4))
