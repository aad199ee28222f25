"""Where a model's Φ looks: the scan's grid of cells, and the window around a face."""

import numpy as np
from PIL import Image
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt

from faceparts import boxes
from faceparts.arrays import Floats, Pixels
from faceparts.pyramid import Pyramid


class ScanLayout(BaseModel, frozen=True):
    """All lengths are in pixels of the level being scanned."""

    levels_per_octave: PositiveInt
    smallest_face: PositiveFloat
    smallest_side: PositiveInt  # a level narrower than this has no cell
    stride: PositiveInt
    first_centre: float  # of the top-left cell, along both axes
    unit: PositiveFloat  # the length in which the box regressor answers
    # Added to the SVM's output for each octave up. Cells are few there, and faces are not.
    octave_bonus: float = 0
    # Small faces come in crowds: each sure one lets this many windows pass under the threshold.
    crowd_windows: int = 0
    crowd_power: float = 1  # of the count of such faces: the last windows of a crowd find little
    # The finest levels are scanned only around cues over these, on the level above. Finest first.
    least_cues: tuple[float, ...] = ()
    top_side: int = 0  # the scan ends at a level this small, where any face of the image fits
    # A window's box is the mean of the cells' boxes that overlap it by more, on whichever level.
    vote_overlap: float | None = None
    white: int = 0  # of 255: a photo with no part half so bright is brightened toward it

    def pyramid(self, image: Image.Image, scale: float = 1) -> Pyramid:
        return Pyramid(image, scale, self.levels_per_octave).brightened(self.white)

    def first_level(self, scales: Floats, min_face: float) -> int:
        """The coarsest level on which the scan can still find `min_face`."""
        return max(sum(scale * min_face >= self.smallest_face for scale in scales.tolist()) - 1, 0)

    def cell_centres(self, columns_rows: Floats) -> Floats:
        return columns_rows * self.stride + self.first_centre


class Framing(BaseModel, frozen=True):
    """The square that is cut around a face."""

    size: PositiveInt  # pixels a side
    rim: NonNegativeInt = 0  # sparse pixels more on each side: a cheap look at hair and shoulders
    context: PositiveFloat  # the side, over the size of the face's box
    least_side: float  # in pixels of the finest level: a tiny face is known by its surroundings

    @property
    def width(self) -> int:
        """Pixels a side, as Φ takes it."""
        return self.size + 2 * self.rim

    def cut(self, pyramid: Pyramid, centres: Floats, sides: Floats) -> Pixels:
        return pyramid.windows(centres, sides, self.size, self.rim)

    def sides(self, faces: Floats, scale: float = 1) -> Floats:
        return np.asarray(np.maximum(boxes.sizes(faces) * self.context, self.least_side / scale))


class WindowLayout(Framing, frozen=True):
    mirror: bool = False  # whether a second look at a face is at its mirror image


class TinyLayout(Framing, frozen=True):
    """A window of fewer pixels, for a face that has no more."""

    largest_face: PositiveFloat  # in pixels of the finest level
