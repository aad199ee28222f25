"""What the window network is shown, and how its answers are marked."""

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
from faceparts_training.phi import windows
from faceparts_training.phi.augment import Source, defocus, log_uniform, spoil, tilt, zoom
from faceparts_training.phi.layouts import MAP_CELLS, WINDOW
from faceparts_training.phi.lesson import Batch, Examples
from faceparts_training.phi.losses import entropy, mean_where, overlap_of
from faceparts_training.phi.networks import PARTS, RESIDUAL, WindowNetwork, as_input
from faceparts_training.phi.occluders import occlude
from faceparts_training.phi.sources import MinedWindows, Sources
from faceparts_training.photos import NEAR_FACE, Sight
from faceparts_training.placement import Placement, move_points

PORTRAITS, SCENE_FACES, NON_FACES, USUAL = 32, 14, 16, 66
POOR_SHARE = 0.4  # of the scene faces: those shown as the scan really misjudged them
FINEST_SIDE = 2 * WINDOW.size / MOST_STRETCH  # the pyramid never cuts a window from more pixels
BORDERS = cv2.BORDER_REPLICATE, cv2.BORDER_REFLECT, cv2.BORDER_CONSTANT

Guess = tuple[tuple[float, float], float]  # a face's centre and size, as the scan might give them
Guessed = tuple[Source, int, Guess]


@dataclass(frozen=True)
class Example:
    """A window of a face, with what is needed to carry its labels into it."""

    pixels: Pixels
    placement: Placement
    box: Floats
    pose: Floats
    points: Floats  # already in the window, from -0.5 to 0.5
    sights: Integers


@dataclass(frozen=True)
class WindowLesson:
    sources: Sources
    false_windows: MinedWindows | None = None
    poor_windows: MinedWindows | None = None
    usual_windows: MinedWindows | None = None

    def examples(self, random: Random) -> Examples:
        chosen = [_roughly(*self.sources.portrait(random), 0.08, random) for _ in range(PORTRAITS)]
        chosen += [self._scene_face(random) for _ in range(SCENE_FACES)]
        faces = [self._face(*face, n < PORTRAITS, random) for n, face in enumerate(chosen)]
        others = [self._non_face(random) for _ in range(NON_FACES)]
        if self.usual_windows:
            drawn = (self.usual_windows.draw(self.sources, random) for _ in range(USUAL))
            usual = [_as_served(source, box, random) for source, box in drawn]
            faces += [shown for shown in usual if isinstance(shown, Example)]
            others += [shown for shown in usual if not isinstance(shown, Example)]
        examples = {"pixels": np.stack([face.pixels for face in faces] + others)}
        for name, rows in _labels(faces).items():
            examples[name] = np.concatenate([rows, np.zeros_like(rows[:1]).repeat(len(others), 0)])
        return examples

    def loss(self, network: WindowNetwork, batch: Batch) -> Tensor:
        answers = network(as_input(batch["pixels"]))
        return (
            2 * _face_loss(answers, batch)
            + 2 * _box_loss(answers, batch)
            + _pose_loss(answers, batch)
            + _components_loss(answers, batch)
        )

    def _scene_face(self, random: Random) -> Guessed:
        """The larger of two, since another network judges most tiny faces."""
        if self.poor_windows and random.random() < POOR_SHARE:
            mined = (self.poor_windows.draw_with_face(self.sources, random) for _ in range(2))
            source, row, box = max(mined, key=lambda window: float(boxes.areas(window[2])))
            return source, row, windows.misplaced(box, windows.MINED_ERROR, random)
        drawn = (self.sources.scene_face(random) for _ in range(2))
        source, row = max(drawn, key=lambda face: float(boxes.areas(face[0].photo.boxes[face[1]])))
        return _roughly(source, row, 0.22, random)

    def _face(
        self, source: Source, row: int, guess: Guess, portrait: bool, random: Random
    ) -> Example:
        photo = source.photo
        placement = _place(*guess, random, 0.2 if portrait else 0.08)
        border = random.choice(BORDERS if portrait else BORDERS[::2])
        crop = windows.cut(source, placement, WINDOW, border)
        order = MIRRORED if placement.mirrored else slice(None)
        points = move_points(placement.matrix()[None], photo.points[row, order][None])[0]
        sights = photo.sights[row, order].copy()
        if placement.side > 32 and random.random() < (0.3 if portrait else 0.1):
            hidden = occlude(crop, points, self._texture(len(crop), random), random)
            sights[hidden] = Sight.HIDDEN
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
            centre, size = windows.misplaced(box, windows.MINED_ERROR, random)
        placement = _place(centre, size, random, 0.1)
        crop = windows.cut(source, placement, WINDOW, random.choice(BORDERS[::2]))
        if placement.side > 32 and random.random() < 0.1:
            occlude(crop, np.full((PARTS, 2), np.nan), self._texture(len(crop), random), random)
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


def _as_served(source: Source, box: Floats, random: Random) -> Example | Pixels:
    """Just where the scan put it, and hardly spoilt. Only a face comes with labels."""
    photo, size = source.photo, float(boxes.sizes(box))
    scale = min(zoom(random), FINEST_SIDE * random.uniform(0.5, 1) / (size * WINDOW.context))
    x, y = boxes.centres(box).tolist()
    placement = _place_at(scale, (x, y), size, random, 0)
    crop = windows.cut(source, placement, WINDOW, cv2.BORDER_REPLICATE)
    pixels = windows.sampled(spoil(crop, random, 0.3) if random.random() < 0.5 else crop, WINDOW)
    overlaps = boxes.overlaps(box[None], photo.boxes)[0]
    if overlaps.max(initial=0) < NEAR_FACE:
        return pixels
    pose, points, sights = np.full(3, np.nan), np.full((PARTS, 2), np.nan), np.zeros(PARTS, int)
    return Example(pixels, placement, photo.boxes[overlaps.argmax()], pose, points, sights)


def _roughly(source: Source, row: int, astray: float, random: Random) -> Guessed:
    """The scan errs by a pixel and a share of the face, and by more on this share of the faces."""
    box = source.photo.boxes[row]
    error = (0.05 + 0.6 / float(boxes.sizes(box))) * (2.1 if random.random() < astray else 1)
    return source, row, windows.misplaced(box, error, random)


def _place(centre: tuple[float, float], size: float, random: Random, tilted: float) -> Placement:
    """The window of a box, at a resolution in which the pyramid could hold it."""
    scale = zoom(random)
    if size > 12 and random.random() < 0.15:
        scale = log_uniform(random, 9, min(size, 36)) / size
    elif size * scale * WINDOW.context > FINEST_SIDE:
        scale = FINEST_SIDE * random.uniform(0.5, 1) / (size * WINDOW.context)
    return _place_at(scale, centre, size, random, tilted)


def _place_at(
    scale: float, centre: tuple[float, float], size: float, random: Random, tilted: float
) -> Placement:
    side = round(max(size * scale * WINDOW.context, WINDOW.least_side))
    return Placement(centre, scale, side, tilt(random, tilted), random.random() < 0.5)


def _finish(crop: Pixels, random: Random) -> tuple[Pixels, Integers]:
    """Spoil a crop and sample it as the pyramid does. Also gives the box that is still photo."""
    side, margins = len(crop), [0, 0, 0, 0]
    if (kind := random.random()) < 0.08:  # it fills the frame
        margins = [int(side * random.uniform(0.05, 0.26)) for _ in range(4)]
    elif kind < 0.14:  # it is at the edge
        margins[random.randrange(4)] = int(side * random.uniform(0.1, 0.42))
    left, top, right, bottom = margins
    frame = np.array([left, top, side - right, side - bottom])
    crop = defocus(crop, side / WINDOW.context, random, 0.1 if side > 32 else 0)
    crop = spoil(crop, random, 1 if side > 32 else 0.5)[top : frame[3], left : frame[2]]
    padded = cv2.copyMakeBorder(crop, top, bottom, left, right, cv2.BORDER_REPLICATE)
    return windows.sampled(np.asarray(padded), WINDOW), frame


def _labels(faces: list[Example]) -> Examples:
    """Zero stands for whatever is not known."""
    poses = np.stack([f.pose * (MIRRORED_POSE if f.placement.mirrored else 1) for f in faces])
    turned = rotation.turn(np.nan_to_num(poses), np.array([f.placement.degrees for f in faces]))
    points = np.stack([face.points for face in faces])
    return {
        "is_face": np.ones(len(faces), bool),
        "box": windows.encoded([f.box for f in faces], [f.placement for f in faces]),
        # Portraits' boxes are model-labelled, and looser than those of the scenes.
        "box_weight": np.where(np.arange(len(faces)) < PORTRAITS, 0.4, 1).astype("f"),
        "posed": np.isfinite(poses[:, 0]),
        "pose": turned.astype("f"),
        "axes": rotation.to_matrices(turned).reshape(-1, 9).astype("f"),
        "placed": np.isfinite(points[..., 0]),
        "points": np.nan_to_num(points).astype("f"),
        "sights": np.stack([face.sights for face in faces]),
    }


def _face_loss(answers: Batch, labels: Batch) -> Tensor:
    """Face or not, told twice: by a plane, as an SVM does, and by distance, as eigenfaces do."""
    is_face = labels["is_face"] * 0.99 + 0.005
    distance = answers["vector"][:, -RESIDUAL:].square().mean(dim=1)
    by_distance = entropy(-2 * (distance + 0.02).log() - 2, is_face)
    return 2 * entropy(answers["face"][:, 0], is_face).mean() + 0.5 * by_distance.mean()


def _box_loss(answers: Batch, labels: Batch) -> Tensor:
    overlap, distance = overlap_of(answers["box"] / 2, labels["box"])
    guess = entropy(answers["overlap"][:, 0], overlap.detach())
    return mean_where(2.5 * (1 - overlap + distance) + guess, labels["box_weight"])


def _pose_loss(answers: Batch, labels: Batch) -> Tensor:
    """The axes vary smoothly even in profile, where pitch and roll swing wildly."""
    angle_errors = (answers["pose"] - labels["pose"] / 45).abs().mean(dim=1)
    axis_errors = (answers["axes"] - labels["axes"]).abs().mean(dim=1)
    return mean_where(2 * angle_errors + 4 * axis_errors, labels["posed"])


def _components_loss(answers: Batch, labels: Batch) -> Tensor:
    """Cells fire on a visible component and point at it; the vector places hidden ones too."""
    points, placed, sights = labels["points"], labels["placed"], labels["sights"]
    visible = sights == Sight.VISIBLE
    expected = answers["points"].reshape(-1, PARTS, 2) / 4
    loss = 10 * mean_where((expected - points).abs().mean(dim=2), placed)

    logits, pointers = answers["parts"][..., 0] - 2, answers["parts"][..., 1:]
    middles = torch.arange(MAP_CELLS, device=points.device) + (1 - MAP_CELLS) / 2
    centres = torch.stack(torch.meshgrid(middles, middles, indexing="xy"), dim=2)
    offsets = points[:, None] * MAP_CELLS - centres.reshape(-1, 1, 2)
    reach, peaks = offsets.abs().amax(dim=3), logits.amax(dim=1)
    near, far = visible[:, None] & (reach <= 0.65), placed[:, None] & (reach > 1)
    loss = loss + 0.3 * mean_where(functional.softplus(-logits), near)
    loss = loss + 4 * mean_where(functional.softplus(logits), far)
    loss = loss + 2 * mean_where((pointers - offsets).abs().mean(dim=3), placed[:, None] & ~far)
    # The highest output is what the geometry SVM and the component's score are made from.
    seen = entropy(peaks, visible) * (1.5 - 0.5 * visible)
    loss = loss + 1.5 * mean_where(seen, sights != Sight.UNKNOWN)
    return loss + 0.3 * mean_where(functional.softplus(peaks).mean(dim=1), ~labels["is_face"])
