"""What the window network is shown, and how its answers are marked."""

import math
from dataclasses import dataclass
from random import Random

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faceparts import boxes, rotation
from faceparts.anatomy import MIRRORED, MIRRORED_POSE
from faceparts.arrays import Floats, Integers, Pixels
from faceparts.pyramid import MOST_STRETCH
from faceparts_training.phi.augment import Source, defocus, log_uniform, spoil, tilt, zoom
from faceparts_training.phi.layouts import MAP_CELLS, WINDOW
from faceparts_training.phi.networks import PARTS, RESIDUAL, WindowNetwork, as_input
from faceparts_training.phi.occluders import occlude
from faceparts_training.phi.scan_lesson import overlap_of
from faceparts_training.phi.sources import FalseWindows, SourceFace, Sources
from faceparts_training.photos import Sight
from faceparts_training.placement import Placement, move_boxes, move_points

PORTRAITS, SCENE_FACES, NON_FACES = 32, 28, 36
FINEST_SIDE = 2 * WINDOW.size / MOST_STRETCH  # the pyramid never cuts a window from more pixels
BORDERS = cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_CONSTANT
CELL_CENTRES = (
    torch.cartesian_prod(*[torch.arange(MAP_CELLS)] * 2).flip(1) + 0.5
) / MAP_CELLS - 0.5


@dataclass(frozen=True)
class Example:
    """A window of a face, with what is needed to carry its labels into it."""

    pixels: Pixels
    placement: Placement
    box: Floats
    pose: Floats
    points: Floats  # already in the window, from -0.5 to 0.5
    sights: Integers


class WindowLesson:
    def __init__(self, sources: Sources, false_windows: FalseWindows | None = None) -> None:
        self.sources = sources
        self.false_windows = false_windows

    def loss(self, network: WindowNetwork, random: Random) -> Tensor:
        faces, pixels = self._batch(random)
        answers = network.train()(as_input(pixels))
        on_faces = {name: answer[: len(faces)] for name, answer in answers.items()}
        return (
            _face_loss(answers, len(faces))
            + _box_loss(on_faces, faces)
            + _pose_loss(on_faces, faces)
            + _components_loss(answers, faces)
        )

    def sample(self, random: Random, count: int) -> Pixels:
        batches = math.ceil(count / (PORTRAITS + SCENE_FACES + NON_FACES))
        return np.concatenate([self._batch(random)[1] for _ in range(batches)])[:count]

    def _batch(self, random: Random) -> tuple[list[Example], Pixels]:
        chosen = [self.sources.portrait(random) for _ in range(PORTRAITS)]
        chosen += [self._larger_face(random) for _ in range(SCENE_FACES)]
        faces = [self._face(*face, n < PORTRAITS, random) for n, face in enumerate(chosen)]
        others = [self._non_face(random) for _ in range(NON_FACES)]
        return faces, np.stack([face.pixels for face in faces] + others)

    def _larger_face(self, random: Random) -> SourceFace:
        """Of two, since another network judges most tiny faces."""
        drawn = (self.sources.scene_face(random) for _ in range(2))
        return max(drawn, key=lambda face: float(boxes.areas(face[0].photo.boxes[face[1]])))

    def _face(self, source: Source, row: int, portrait: bool, random: Random) -> Example:
        photo = source.photo
        size, (x, y) = (
            float(boxes.sizes(photo.boxes[row])),
            boxes.centres(photo.boxes[row]).tolist(),
        )
        # The scan errs by about a pixel on top of a share of the face, and now and then by more.
        error = (0.05 + 0.6 / size) * (2.1 if random.random() < (0.08 if portrait else 0.22) else 1)
        centre = x + random.gauss(0, error * size), y + random.gauss(0, error * size)
        size *= math.exp(random.gauss(0, 1.5 * error))
        placement = _place(centre, size, random, 0.2 if portrait else 0.08)
        crop = source.cut(placement, random.choice(BORDERS if portrait else BORDERS[::2]))
        order = MIRRORED if placement.mirrored else slice(None)
        points = move_points(placement.matrix()[None], photo.points[row, order][None])[0]
        sights = photo.sights[row, order].copy()
        if placement.side > 32 and random.random() < (0.3 if portrait else 0.1):
            sights[occlude(crop, points, self._texture(placement.side, random), random)] = (
                Sight.HIDDEN
            )
        pixels, frame = _finish(crop, random)
        sights[((points < frame[:2]) | (points > frame[2:])).any(axis=1)] = Sight.HIDDEN
        points = points / placement.side - 0.5
        return Example(pixels, placement, photo.boxes[row], photo.poses[row], points, sights)

    def _non_face(self, random: Random) -> Pixels:
        kind = random.random()
        if kind < 0.06:  # one feature of a large face is not a face
            source = random.choice(self.sources.portraits)
            centre, size = source.anywhere(random), source.height * random.uniform(0.12, 0.28)
        elif kind < 0.14:  # nor is a whole person
            source, centre, size = self._person(random)
        elif kind < 0.2 or not self.false_windows:
            source = random.choice(self.sources.faceless)
            centre, size = source.anywhere(random), log_uniform(random, 10, 200)
        else:
            source, box = self.false_windows.draw(self.sources, random)
            size = float(boxes.sizes(box)) * math.exp(random.gauss(0, 0.08))
            x, y = (c + random.gauss(0, 0.04 * size) for c in boxes.centres(box).tolist())
            centre = x, y
        placement = _place(centre, size, random, 0.1)
        crop = source.cut(placement, random.choice(BORDERS[::2]))
        if placement.side > 32 and random.random() < 0.1:
            occlude(
                crop, np.full((PARTS, 2), np.nan), self._texture(placement.side, random), random
            )
        return _finish(crop, random)[0]

    def _person(self, random: Random) -> tuple[Source, tuple[float, float], float]:
        for _ in range(5):  # until it covers no nearer face
            source, row = self.sources.scene_face(random)
            face = source.photo.boxes[row]
            size, (x, y) = float(boxes.sizes(face)) * random.uniform(2.4, 6), boxes.centres(face)
            centre = x + random.gauss(0, 0.1) * size, y + random.uniform(0, 0.45) * size
            if source.photo.is_background(boxes.around(np.array([centre]), np.array(size)))[0]:
                break
        return source, centre, size

    def _texture(self, side: int, random: Random) -> Pixels:
        source = random.choice(self.sources.faceless)
        return source.cut(Placement(source.anywhere(random), 1, side), cv2.BORDER_REFLECT)


def _place(centre: tuple[float, float], size: float, random: Random, tilted: float) -> Placement:
    """The window of a box, at a resolution in which the pyramid could hold it."""
    scale = zoom(random)
    if size > 12 and random.random() < 0.15:
        scale = log_uniform(random, 9, min(size, 36)) / size
    elif size * scale * WINDOW.context > FINEST_SIDE:
        scale = FINEST_SIDE * random.uniform(0.5, 1) / (size * WINDOW.context)
    side = round(max(size * scale * WINDOW.context, WINDOW.least_side))
    return Placement(centre, scale, side, tilt(random, tilted), random.random() < 0.5)


def _finish(crop: Pixels, random: Random) -> tuple[Pixels, Floats]:
    """Spoil a crop and sample it as the pyramid does. Also gives the box that is still photo."""
    side, margins = len(crop), [0, 0, 0, 0]
    if (kind := random.random()) < 0.08:  # a face that fills the frame
        margins = [int(side * random.uniform(0.05, 0.26)) for _ in range(4)]
    elif kind < 0.14:  # a face at the edge
        margins[random.randrange(4)] = int(side * random.uniform(0.1, 0.42))
    left, top, right, bottom = margins
    crop = defocus(crop, side / WINDOW.context, random, 0.1 if side > 32 else 0)
    crop = spoil(crop, random, 1 if side > 32 else 0.5)[top : side - bottom, left : side - right]
    framed = cv2.copyMakeBorder(crop, top, bottom, left, right, cv2.BORDER_REPLICATE)
    window = cv2.resize(framed, (WINDOW.size, WINDOW.size), interpolation=cv2.INTER_NEAREST_EXACT)
    return np.asarray(window), np.array([left, top, side - right, side - bottom])


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets.float(), reduction="none")


def _mean_where(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)


def _face_loss(answers: dict[str, Tensor], faces: int) -> Tensor:
    """Face or not, told twice: by a plane, as an SVM does, and by distance, as eigenfaces do."""
    is_face = (torch.arange(len(answers["face"])) < faces) * 0.99 + 0.005
    distance = answers["vector"][:, -RESIDUAL:].square().mean(dim=1)
    by_distance = _entropy(-2 * (distance + 0.02).log() - 2, is_face)
    return 2 * _entropy(answers["face"][:, 0], is_face).mean() + 0.5 * by_distance.mean()


def _box_loss(answers: dict[str, Tensor], faces: list[Example]) -> Tensor:
    matrices = np.stack([face.placement.matrix() / face.placement.side for face in faces])
    moved = move_boxes(matrices, np.stack([face.box for face in faces]))
    truths = boxes.encode(moved, np.full(2, 0.5), np.ones(len(faces)))
    overlap, distance = overlap_of(answers["box"] / 2, torch.from_numpy(truths).float())
    # Portraits' boxes are model-labelled, and looser than those of the scenes.
    weights = torch.where(torch.arange(len(faces)) < PORTRAITS, 0.4, 1.0)
    guess = _entropy(answers["overlap"][:, 0], overlap.detach())
    return _mean_where(2.5 * (1 - overlap + distance) + guess, weights)


def _pose_loss(answers: dict[str, Tensor], faces: list[Example]) -> Tensor:
    """The axes vary smoothly even in profile, where pitch and roll swing wildly."""
    poses = np.stack([f.pose * (MIRRORED_POSE if f.placement.mirrored else 1) for f in faces])
    known = torch.from_numpy(np.isfinite(poses[:, 0]))
    poses = rotation.turn(np.nan_to_num(poses), np.array([f.placement.degrees for f in faces]))
    axes = torch.from_numpy(rotation.to_matrices(poses)).float().flatten(1)
    angle_errors = (answers["pose"] - torch.from_numpy(poses).float() / 45).abs().mean(dim=1)
    return _mean_where(2 * angle_errors + 4 * (answers["axes"] - axes).abs().mean(dim=1), known)


def _components_loss(answers: dict[str, Tensor], faces: list[Example]) -> Tensor:
    """Cells fire on a visible component and point at it; the vector places hidden ones too."""
    blank = len(answers["parts"]) - len(faces)
    points = torch.from_numpy(np.stack([face.points for face in faces])).float()
    sights = torch.from_numpy(np.stack([face.sights for face in faces]))
    placed, visible = points[..., 0].isfinite(), sights == Sight.VISIBLE
    points = points.nan_to_num()
    expected = answers["points"][: len(faces)].reshape(-1, PARTS, 2) / 4
    loss = 10 * _mean_where((expected - points).abs().mean(dim=2), placed)

    logits, pointers = answers["parts"][..., 0] - 2, answers["parts"][: len(faces), ..., 1:]
    offsets = (points[:, None] - CELL_CENTRES[:, None]) * MAP_CELLS
    reach = offsets.abs().amax(dim=3)
    near, far = visible[:, None] & (reach <= 0.65), placed[:, None] & (reach > 1)
    on_faces, peaks = logits[: len(faces)], logits.amax(dim=1)
    loss = loss + 0.3 * _mean_where(functional.softplus(-on_faces), near)
    loss = loss + 4 * _mean_where(functional.softplus(on_faces), far)
    loss = loss + 2 * _mean_where((pointers - offsets).abs().mean(dim=3), placed[:, None] & ~far)
    # The highest output is what the geometry SVM and the component's score are made from.
    seen = _entropy(peaks[: len(faces)], visible) * torch.where(visible, 1.0, 1.5)
    loss = loss + 1.5 * _mean_where(seen, sights != Sight.UNKNOWN)
    return loss + 0.3 * functional.softplus(peaks[-blank:]).mean()
