"""What the stages have found, as arrays with a row a face."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from faceparts import boxes, rotation
from faceparts.arrays import Flags, Floats, Integers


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
        return np.asarray(0.5 + 0.5 * np.tanh(self.odds / 2))

    def __len__(self) -> int:
        return len(self.odds)

    def __getitem__(self, rows: Integers | Flags | slice) -> Self:
        return type(self)(*(getattr(self, name)[rows] for name in self.__slots__))

    @classmethod
    def none(cls) -> Self:
        shapes = (4,), (), (3,), (), (), (0,), (0, 2), (0, 4)
        empty = cls(*(np.empty((0, *shape), np.float32) for shape in shapes))
        return replace(empty, views=np.empty(0, np.intp))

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
