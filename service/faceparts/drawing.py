"""Faces drawn on their photo: boxes, pose axes, and components coloured by score."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from faceparts import rotation
from faceparts.arrays import Floats
from faceparts.images import ImageLike, Picture
from faceparts.limits import Limits
from faceparts.replies import Component, Face, Pose

Colour = tuple[int, ...]

WHITE, SHADE, PLATE = (255, 255, 255, 255), (10, 14, 22, 90), (10, 14, 22, 215)
SCORES = (255, 69, 88), (255, 196, 46), (52, 232, 150)  # at 0, 0.5 and 1
AXES = (255, 122, 198), (186, 160, 255), (64, 190, 255)  # sideways, up, out of the face
TRACKS = (64, 190, 255), (255, 196, 46), (255, 122, 198), (52, 232, 150), (186, 160, 255)

MOST_PIXELS = 50_000_000  # a larger photo is drawn at a half, a quarter…
# A face's size in line widths. A smaller face would vanish under these details.
AXES_FROM, COMPONENTS_FROM, ANGLES_FROM = 24, 40, 54


def draw(image: ImageLike, faces: Sequence[Face], limits: Limits | None = None) -> Image.Image:
    """A new picture of `image`, upright, with all that is known of each of its `faces`."""
    picture = Picture(image, limits)
    halvings = math.ceil(math.log(max(picture.width * picture.height / MOST_PIXELS, 1), 4))
    canvas = picture.decode(1 << halvings)
    for face in reversed(faces):  # the best on top
        # Among several faces, the long caption would cover a neighbour.
        _Sketch(canvas, face, 0.5**halvings).finish(with_angles=len(faces) == 1)
    return canvas


def _score_colour(score: float) -> Colour:
    channels = zip(*SCORES, strict=True)
    return tuple(round(float(np.interp(score, (0, 0.5, 1), channel))) for channel in channels)


class _Sketch:
    """One face, on a clear sheet around it.

    Pillow's shapes have jagged edges, so the sheet is drawn larger and then shrunk. Positions are
    in pixels of the photo, and widths in `unit`s, which grow with the face.
    """

    def __init__(self, canvas: Image.Image, face: Face, scale: float) -> None:
        self.canvas, self.face = canvas, face
        self.track: int | None = getattr(face, "id", None)
        self.parts: list[Component] = getattr(face, "components", [])
        box = face.box
        self.corners = np.array([[box.x, box.y], [box.x + box.width, box.y + box.height]])
        size = math.sqrt(box.width * box.height) * scale
        # Where the whole picture is shrunk to fit a screen, the lines must still show.
        unit = max(1, max(canvas.size) / 1200, min(size / 55, max(canvas.size) / 220))
        margin = size * 0.6 + 20 * unit
        start = np.clip(self.corners[0] * scale - margin, 0, np.array(canvas.size) - 1).astype(int)
        end = np.clip(self.corners[1] * scale + margin, start + 1, canvas.size).astype(int)
        self.start, self.zoom = start, max(1, min(4, round(8 / unit)))
        self.scale, self.size, self.unit = (self.zoom * n for n in (scale, size, unit))
        self.sheet = Image.new("RGBA", ((end - start) * self.zoom).tolist())
        self.pen = ImageDraw.Draw(self.sheet)

    def finish(self, with_angles: bool) -> None:
        pose, units = getattr(self.face, "pose", None), self.size / self.unit
        self._box()
        if pose and units >= AXES_FROM:
            self._axes(pose)
        if units >= COMPONENTS_FROM:
            self._components()
        if units >= AXES_FROM:
            name = "" if self.track is None else f"#{self.track}  "
            self._caption(f"{name}{self.face.score:.0%}", above=True)
        if pose and with_angles and units >= ANGLES_FROM:
            angles = (f"{name} {round(degrees)}°" for name, degrees in pose)
            self._caption("   ".join(angles), above=False)
        sheet = self.sheet.reduce(self.zoom)
        self.canvas.paste(sheet, tuple(self.start.tolist()), sheet)

    def _box(self) -> None:
        colour = WHITE if self.track is None else TRACKS[self.track % len(TRACKS)]
        radius = self.size * 0.08
        for paint, width in (SHADE, 1.8 * self.unit), (colour, 0.9 * self.unit):
            outside = self._at(self.corners) + np.array([[-width / 2], [width / 2]])
            self.pen.rounded_rectangle(
                outside.ravel().tolist(), radius + width / 2, outline=paint, width=round(width)
            )

    def _axes(self, pose: Pose) -> None:
        matrix = rotation.to_matrices(np.array([[pose.yaw, pose.pitch, pose.roll]]))[0]
        axes = matrix.T * np.array([[1], [-1], [1]])  # y runs down, and we draw it up
        nose = next((part.center for part in self.parts if part.name == "nose"), None)
        origin = self._at((nose.x, nose.y) if nose else self.corners.mean(axis=0))
        tips = origin + axes[:, :2] * self.size * np.array([[0.4], [0.45], [0.75]])
        for tip in tips:
            self._line(origin, tip, SHADE, 1.5)
        for axis in np.argsort(axes[:, 2]):  # the nearest last
            self._line(origin, tips[axis], AXES[axis], 0.9)

    def _components(self) -> None:
        for part in self.parts:
            centre = self._at((part.center.x, part.center.y)).tolist()
            colour, unit = _score_colour(part.score), self.unit
            if part.name.endswith("_eye"):  # a ring, since a dot would blind the face
                radius = self.size * 0.075
                self.pen.circle(centre, radius + 0.3 * unit, None, SHADE, round(1.3 * unit))
                self.pen.circle(centre, radius, None, colour, round(0.7 * unit))
            else:
                self.pen.circle(centre, 1.4 * unit, SHADE)
                self.pen.circle(centre, 1.05 * unit, colour)

    def _caption(self, text: str, above: bool) -> None:
        font = _font(round(max(6 * self.unit, 11 * self.zoom)))
        extent = np.array([font.getlength(text) + font.size, font.size * 1.6])
        corners, gap = self._at(self.corners), 2 * self.unit
        top = corners[0, 1] - gap - extent[1] if above else corners[1, 1] + gap
        start = np.array([corners[:, 0].mean() - extent[0] / 2, top])
        start = np.maximum(np.minimum(start, self.sheet.size - extent), 0)
        self.pen.rounded_rectangle([*start, *(start + extent)], extent[1] / 2, PLATE)
        self.pen.text(tuple(start + extent / 2), text, WHITE, font, anchor="mm")

    def _line(self, start: Floats, end: Floats, colour: Colour, units: float) -> None:
        width = units * self.unit
        self.pen.line([*start.tolist(), *end.tolist()], colour, round(width))
        for point in start, end:
            self.pen.circle(point.tolist(), width / 2, colour)

    def _at(self, positions: ArrayLike) -> Floats:
        """From the photo to the sheet."""
        return np.asarray(np.asarray(positions) * self.scale - self.start * self.zoom)


@lru_cache(maxsize=32)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return cast(ImageFont.FreeTypeFont, ImageFont.load_default(size))
