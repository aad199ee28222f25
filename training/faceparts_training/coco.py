"""Reads photos with COCO labels, and refuses labels that are wrong."""

import logging
import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from faceparts import boxes
from faceparts.anatomy import COMPONENTS
from faceparts.arrays import Flags, Floats
from faceparts.images import Picture
from faceparts_training.coco_places import PhotoFinder, label_files
from faceparts_training.coco_schema import Annotation, Document, Image, name_entry
from faceparts_training.errors import BadLabels, naming
from faceparts_training.photos import Photo, Sight

log = logging.getLogger(__name__)

UNDER_A_MASK = [name for name in COMPONENTS if any(p in name for p in ("mouth", "lip", "nostril"))]
FACE = re.compile(r"(human_)?faces?")
PERHAPS_FACE = re.compile(r"face|mask")
LEAST_INSIDE = 0.25  # the share of a face's box that must lie in its photo
TELLING = 10  # labels: so many cannot all be odd by chance


@dataclass(frozen=True, kw_only=True)
class LabelledPhoto(Photo):
    """A photo with the labels that only measuring needs."""

    turned_away: Flags  # (n, 14)
    subsets: Sequence[frozenset[str]]  # those in which each face counts
    match_overlap: float  # of a box that finds a face


@dataclass(frozen=True)
class Labels:
    files: list[Path]
    photos: list[LabelledPhoto]


def read(folder: Path) -> list[Photo]:
    """The folder's photos, none of which is opened."""
    return list(load([folder], open_photos=False).photos)


def load(
    sources: Sequence[Path], categories: Collection[str] = (), open_photos: bool = True
) -> Labels:
    """The photos of these folders or label files, each once. `categories` are those of faces."""
    paths = list({path.resolve(): path for s in sources for path in label_files(s)}.values())
    files = [LabelFile(path, categories, open_photos) for path in paths]
    known = {category.name for file in files for category in file.document.categories}
    for name in set(categories) - known:
        raise BadLabels(f"The labels have no category {name!r}. They have {_some(known)}.")
    photos: dict[Path, LabelledPhoto] = {}
    repeated = set()
    for photo in (photo for file in files for photo in file.photos()):
        earlier = photos.setdefault(key := photo.path.resolve(), photo)
        if earlier is not photo:
            photos[key] = _joined(earlier, photo)
            repeated.add(photo.path.name)
    if repeated:
        log.warning("Listed twice, so only the first boxes count: %s.", _some(repeated))
    if not photos:
        raise BadLabels(f"{paths[0]} lists no images. Export the labels again.")
    return Labels(paths, list(photos.values()))


class LabelFile:
    def __init__(self, path: Path, categories: Collection[str], open_photos: bool) -> None:
        self.path, self.document = path, Document.read(path)
        self._wanted, self._open_photos = categories, open_photos
        self._categories = {category.id: category for category in self.document.categories}

    def photos(self) -> list[LabelledPhoto]:
        labels = self._labels_by_image()
        located = zip(self.document.images, self._photo_paths(), strict=True)
        progress = tqdm(list(located), "labels", delay=2, disable=None)
        photos = [self._photo(image, path, labels[image.id]) for image, path in progress]
        if photos:
            self._check_conventions(photos)
        return photos

    def _labels_by_image(self) -> dict[str, list[Annotation]]:
        labels: dict[str, list[Annotation]] = {}
        for image in self.document.images:
            if image.id in labels:
                raise self._fault(image, "Another image has this id. Give each its own.")
            labels[image.id] = []
        for label in self.document.annotations:
            if label.image_id not in labels:
                reason = f"No image has the image_id {label.image_id!r}. Add it, or remove this."
                raise self._fault(label, reason)
            if self._categories and label.category_id not in {None, *self._categories}:
                reason = f"No category has the category_id {label.category_id!r}. Add it."
                raise self._fault(label, reason)
            labels[label.image_id].append(label)
        return labels

    def _photo_paths(self) -> list[Path]:
        find, paths = PhotoFinder(self.path), []
        names: dict[Path, str] = {}
        for image in self.document.images:
            if (path := find(image.file_name)) is None:
                reason = "Export the labels with their images, or put the photos beside them."
                raise self._fault(image, f"There is no file {image.file_name!r}. {reason}")
            if (other := names.setdefault(path, image.file_name)) != image.file_name:
                reason = f"Both {other!r} and {image.file_name!r} lead to {path}."
                raise self._fault(image, f"{reason} Put each photo in the folder that it names.")
            paths.append(path)
        return paths

    @cached_property
    def _face_categories(self) -> set[str | None]:
        """Of those in use: Roboflow adds an empty parent, and Label Studio one for keypoints."""
        used = {label.category_id for label in self.document.annotations}
        names = {
            key: category.name
            for key, category in self._categories.items()
            if key in used and not (category.name == "default" and category.keypoints)
        }
        if self._wanted:
            return {key for key, name in names.items() if name in self._wanted}
        if len(set(names.values())) <= 1:
            return {None, *names} if self._categories else used
        faces = {key for key, name in names.items() if FACE.fullmatch(_plain(name))}
        others = {name for key, name in names.items() if key not in faces}
        if not faces or any(PERHAPS_FACE.search(_plain(name)) for name in others):
            raise BadLabels(
                f"{self.path} has the categories {_some(set(names.values()), 20)}. Name each "
                "that is a face with --category, or call them all 'face'."
            )
        log.warning("%s: %s count as background.", self.path, _some(others))
        return {None, *faces}

    @cached_property
    def _keypoint_names(self) -> dict[str | None, Sequence[str]]:
        used = {label.category_id for label in self.document.annotations if label.keypoints}
        names: dict[str | None, Sequence[str]] = defaultdict(lambda: COMPONENTS)
        for key in used & self._categories.keys():
            names[key] = list(map(_plain, self._categories[key or ""].keypoints)) or COMPONENTS
        if unknown := {name for some in names.values() for name in some} - set(COMPONENTS):
            log.warning("%s: the keypoints %s are no components.", self.path, _some(unknown))
        return names

    def _photo(self, image: Image, path: Path, labels: list[Annotation]) -> LabelledPhoto:
        size = self._size(image, path)
        boxed = [label for label in labels if label.category_id in self._face_categories]
        # WIDER FACE has a few empty boxes, which count in none of its subsets.
        boxed = [
            t for t in boxed if min(t.bbox[2:]) > 0 or not (t.is_region or t.subsets == frozenset())
        ]
        faces = [label for label in boxed if not label.is_region]
        keypoints = np.zeros((len(faces), len(COMPONENTS), 3), np.float32)
        poses = np.full((len(faces), 3), np.nan, np.float32)
        away, covered = np.zeros((2, *keypoints.shape[:2]), bool)
        for row, face in enumerate(faces):
            self._check_box(face, image, size)
            if face.pose:
                poses[row] = np.array([face.pose.yaw, face.pose.pitch, face.pose.roll])
            if face.keypoints:
                keypoints[row] = self._keypoints(face)
            away[row, [COMPONENTS.index(name) for name in face.turned_away]] = True
            covered[row, [COMPONENTS.index(name) for name in UNDER_A_MASK if face.masked]] = True
        corners = _boxes(faces)
        for label in labels:
            if label.keypoints and self._is_loose_points(label):
                self._attach(label, corners, keypoints)
        return LabelledPhoto(
            path,
            corners,
            np.where(np.abs(poses) > 180, poses - np.copysign(360, poses), poses),
            np.where(keypoints[..., 2:] > 0, keypoints[..., :2], np.float32("nan")),
            np.where(away | covered, Sight.HIDDEN, keypoints[..., 2]).astype(np.int8),
            _boxes([label for label in boxed if label.is_region]),
            turned_away=away,
            subsets=[self._subsets(face) for face in faces],
            match_overlap=self.document.info.iou,
        )

    def _subsets(self, face: Annotation) -> frozenset[str]:
        named = self.document.info.subsets
        if not named:
            return frozenset({"all"})
        return named if face.subsets is None else named & face.subsets

    def _size(self, image: Image, path: Path) -> tuple[float, float] | None:
        """The size that the boxes refer to, if it is certain."""
        if not self._open_photos:
            return None
        with naming(path):
            picture = Picture(path)
        shown, stated = (picture.width, picture.height), (image.width, image.height)
        # Label Studio states the size as stored, yet its boxes are on the photo as shown.
        label_studio = self.document.info.contributor == "Label Studio"
        if not all(stated) or stated == shown or (label_studio and stated == shown[::-1]):
            return shown
        remedy = (
            "Its EXIF orientation may have been ignored. If the boxes were drawn on the upright "
            "photo, swap its width and height here; if not, label it upright."
            if stated == shown[::-1]
            else "Use the photo at the size at which it was labelled."
        )
        reason = "is labelled as {:g}×{:g}, but a viewer shows {}×{}.".format(*stated, *shown)
        raise self._fault(image, f"{image.file_name!r} {reason} {remedy}")

    def _check_box(self, face: Annotation, image: Image, size: tuple[float, float] | None) -> None:
        (x, y, width, height), reason = face.bbox, None
        if min(width, height) <= 0:
            reason = "is empty"
        elif max(x, y, width, height) <= 1:
            reason = "is in fractions of the photo"
        elif size:
            across = min(x + width, size[0]) - max(x, 0)
            down = min(y + height, size[1]) - max(y, 0)
            if across <= 0 or across * down < LEAST_INSIDE * width * height:
                reason = "lies outside its {}×{} pixels".format(*size)
        if reason:
            remedy = "Give [x, y, width, height] in pixels, or remove it."
            raise self._fault(
                face, f"The bbox {list(face.bbox)} on {image.file_name!r} {reason}. {remedy}"
            )

    def _keypoints(self, label: Annotation) -> Floats:
        """(14, 3), in the order of the components."""
        names = self._keypoint_names[label.category_id]
        if len(label.keypoints) != 3 * len(names) or set(label.keypoints[2::3]) - {0, 1, 2}:
            raise self._fault(
                label,
                f"The keypoints must be {3 * len(names)} numbers: x, y and a visibility of 0, 1 "
                f"or 2 for each of the {len(names)} names in the category's `keypoints`.",
            )
        named = dict(zip(names, np.reshape(label.keypoints, (-1, 3)), strict=True))
        return np.array([named.get(name, (0, 0, 0)) for name in COMPONENTS], np.float32)

    def _is_loose_points(self, label: Annotation) -> bool:
        """Label Studio exports a photo's keypoints apart from its boxes."""
        category = self._categories.get(label.category_id or "")
        is_face = label.category_id in self._face_categories
        return category is not None and category.name == "default" and not is_face

    def _attach(self, label: Annotation, faces: Floats, keypoints: Floats) -> None:
        own = self._keypoints(label)
        if own[:, 2].any():
            if (row := _owner(own[own[:, 2] > 0, :2], faces)) is None:
                reason = "Draw a box around the face, and put keypoints on only one face a photo."
                raise self._fault(label, f"These keypoints lie in no one face's box. {reason}")
            keypoints[row] = own

    def _check_conventions(self, photos: list[LabelledPhoto]) -> None:
        """Faults that no one entry shows."""
        poses = np.concatenate([photo.poses for photo in photos])
        poses = np.abs(poses[np.isfinite(poses[:, 0])])
        if len(poses) >= TELLING and 0 < poses.max() <= math.pi:
            first = next(label for label in self.document.annotations if label.pose)
            raise self._fault(first, "This pose and all others seem to be radians. Give degrees.")
        xs = np.concatenate([photo.points[..., 0] for photo in photos])
        spans = xs[:, COMPONENTS.index("left_eye")] - xs[:, COMPONENTS.index("right_eye")]
        if (spans < 0).sum() >= max(TELLING, 2 * (spans > 0).sum()):
            raise BadLabels(
                f"{self.path}: on most faces left_eye is to the left of right_eye. Left and right "
                "are the subject's: swap them in the category's `keypoints`."
            )

    def _fault(self, entry: Image | Annotation, reason: str) -> BadLabels:
        section = "images" if isinstance(entry, Image) else "annotations"
        row = next(i for i, other in enumerate(getattr(self.document, section)) if other is entry)
        return BadLabels(f"{self.path}: {name_entry(section, row, entry.id)}: {reason}")


def _boxes(labels: list[Annotation]) -> Floats:
    xywh = np.array([label.bbox for label in labels], np.float32).reshape(-1, 4)
    corners = boxes.from_xywh(xywh)
    for row, label in enumerate(labels):
        if label.rotation:  # a face is an ellipse, which the turned box's corners would overstate
            cos, sin = np.cos(np.radians(label.rotation)), np.sin(np.radians(label.rotation))
            extents = np.hypot(xywh[row, 2:] * cos, xywh[row, :1:-1] * sin)
            corners[row] = boxes.around(boxes.centres(corners[row]), extents)
    return corners


def _owner(points: Floats, faces: Floats) -> int | None:
    """The face whose box holds these points, with a margin for a brow or a nose in profile."""
    reach = np.abs(points[:, None] - boxes.centres(faces)) / boxes.extents(faces)
    farthest = reach.max(axis=(0, 2))
    return int(farthest.argmin()) if len(faces) and farthest.min() < 0.7 else None


def _joined(first: LabelledPhoto, second: LabelledPhoto) -> LabelledPhoto:
    """CVAT exports boxes and keypoints as a file each, and Label Studio a photo once a labeller."""
    if not len(first.boxes):
        return second if len(second.boxes) else first
    points, sights = first.points.copy(), first.sights.copy()
    for own_points, own_sights in zip(second.points, second.sights, strict=True):
        labelled = own_points[np.isfinite(own_points[:, 0])]
        row = _owner(labelled, first.boxes) if len(labelled) else None
        if row is not None and np.isnan(points[row]).all():
            points[row] = own_points
            sights[row] = np.where(sights[row] == Sight.UNKNOWN, own_sights, sights[row])
    return replace(first, points=points, sights=sights)


def _plain(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


def _some(names: Collection[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, sorted(names)[:most])) + more
