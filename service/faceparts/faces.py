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


@dataclass(slots=True)
class Faces:
    """Positions are in pixels of the image, and may lie past its edges."""

    boxes: Floats  # (n, 4)
    odds: Floats  # (n,) the log-odds of a face, which still rank those whose score rounds to 1
    poses: Floats  # (n, 3)
    views: Integers  # (n,)
    geometry_scores: Floats  # (n,)
    component_scores: Floats  # (n, 14), like the next two (n, 0, …) if not asked for
    component_centres: Floats  # (n, 14, 2)
    component_boxes: Floats  # (n, 14, 4)

    @property
    def scores(self) -> Floats:
        return score_of(self.odds)

    def __len__(self) -> int:
        return len(self.odds)

    def __getitem__(self, rows: Integers | Flags | slice) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in self.__slots__))

    def where(self, chosen: Flags) -> Self:
        return self if chosen.all() else self[chosen]

    @classmethod
    def bare(cls, corners: Floats, odds: Floats) -> Self:
        """Faces that no stage has described: all but their boxes and odds is zero."""
        count, parts = len(odds), np.zeros((len(odds), 0, 4), np.float32)
        poses, views = np.zeros((count, 3), np.float32), np.zeros(count, np.intp)
        return cls(corners, odds, poses, views, poses[:, 0], parts[..., 0], parts[..., :2], parts)

    @classmethod
    @cache
    def none(cls) -> Self:
        return cls.bare(np.empty((0, 4), np.float32), np.empty(0, np.float32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)] or [cls.none()]
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(p, name) for p in parts]) for name in cls.__slots__))

    def turned(self, quarters: int, width: float, height: float) -> Self:
        """The same faces once their image, of this size, is turned clockwise."""
        if not quarters:
            return self
        return replace(
            self,
            boxes=boxes.turn(self.boxes, quarters, width, height),
            poses=rotation.turn(self.poses, np.full(len(self), 90.0 * quarters)),
            component_centres=boxes.turn_points(self.component_centres, quarters, width, height),
            component_boxes=boxes.turn(self.component_boxes, quarters, width, height),
        )
