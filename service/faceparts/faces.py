"""What the stages have found, as arrays with a row a face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from faceparts import boxes, rotation
from faceparts.arrays import Flags, Floats, Integers


def score_of(odds: Floats | float) -> Floats:
    """The logistic function, in a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(odds / 2))


@dataclass
class Faces:
    """Positions are in pixels of the image, and may lie past its edges."""

    boxes: Floats  # (n, 4)
    odds: Floats  # (n,) the log-odds of a face, which still rank those whose score rounds to 1
    windows: Floats  # (n, 4) the box at which each was last looked
    poses: Floats  # (n, 3)
    views: Integers  # (n,)

    @property
    def scores(self) -> Floats:
        return score_of(self.odds)

    def __len__(self) -> int:
        return len(self.odds)

    def __getitem__(self, rows: Integers | Flags | slice) -> Self:
        return type(self)(*[column[rows] for column in vars(self).values()])

    def where(self, chosen: Flags) -> Self:
        return self if chosen.all() else self[chosen]

    @staticmethod
    def bare(corners: Floats, odds: Floats, windows: Floats | None = None) -> Faces:
        """Faces whose poses and views are zero until `details` fills them in."""
        poses, views = np.zeros((len(odds), 3), np.float32), np.zeros(len(odds), np.intp)
        return Faces(corners, odds, corners if windows is None else windows, poses, views)

    @staticmethod
    @cache
    def none() -> Faces:
        return Faces.bare(np.empty((0, 4), np.float32), np.empty(0, np.float32))

    @staticmethod
    def joined(parts: Sequence[Faces]) -> Faces:
        parts = [part for part in parts if len(part)] or [Faces.none()]
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return type(parts[0])(*map(np.concatenate, columns))

    def turned(self, quarters: int, width: float, height: float) -> Self:
        """The same faces once their image, of this size, is turned clockwise."""
        if not quarters:
            return self
        return replace(
            self,
            boxes=boxes.turn(self.boxes, quarters, width, height),
            windows=boxes.turn(self.windows, quarters, width, height),
            poses=rotation.turn(self.poses, np.full(len(self), 90.0 * quarters)),
        )


@dataclass
class FacesWithComponents(Faces):
    geometry_scores: Floats  # (n,)
    component_scores: Floats  # (n, 14)
    component_centres: Floats  # (n, 14, 2)
    component_boxes: Floats  # (n, 14, 4)

    def turned(self, quarters: int, width: float, height: float) -> Self:
        return replace(
            super().turned(quarters, width, height),
            component_centres=boxes.turn_points(self.component_centres, quarters, width, height),
            component_boxes=boxes.turn(self.component_boxes, quarters, width, height),
        )
