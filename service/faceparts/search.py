"""One photo and one query, from pixels to faces: at which size to look, and which way up."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from PIL import Image

from faceparts import boxes, way_up
from faceparts.arrays import Floats
from faceparts.details import Detail, detailed
from faceparts.errors import BadQuery
from faceparts.faces import Faces
from faceparts.model import Model
from faceparts.query import BoxQuery, Query
from faceparts.stages import FULL_DETAIL, Stages

FACES_ACROSS = 80  # of the default `min_face`, in a square image
COUNTER_CLOCKWISE = (
    Image.Transpose.ROTATE_90,
    Image.Transpose.ROTATE_180,
    Image.Transpose.ROTATE_270,
)


@dataclass(frozen=True)
class Search:
    """The plan needs only the image's size, so it can be made before a pixel is decoded."""

    model: Model
    query: Query
    width: int
    height: int
    detail: Detail = "pose"

    @cached_property
    def min_face(self) -> float:
        return max(
            self.query.min_face or self._usual_min_face, self.model.manifest.scan.smallest_face
        )

    @property
    def turns(self) -> int:
        """How many ways up the image is looked at."""
        return 4 if self.query.orientation == "any" else 1

    @cached_property
    def reduction(self) -> int:
        """The power of two by which the image may be shrunk without losing what was asked for."""
        smallest_face = self.model.manifest.scan.smallest_face
        if len(given := self.given_boxes):
            spare = float(boxes.sizes(given).min()) / FULL_DETAIL
        else:
            # A large `min_face` spares the scan its work, but must not blur pose and components.
            detail = max(self._usual_min_face / smallest_face, self.min_face / FULL_DETAIL)
            spare = min(self.min_face / smallest_face, detail)
        return 1 << max(math.floor(math.log2(min(spare, self.width, self.height))), 0)

    @cached_property
    def given_boxes(self) -> Floats:
        if not isinstance(self.query, BoxQuery) or not self.query.box:
            return np.empty((0, 4), np.float32)
        given = boxes.from_xywh(np.array(self.query.box))
        for row in np.flatnonzero(boxes.areas(boxes.clip(given, self.width, self.height)) <= 0):
            numbers = ",".join(f"{number:g}" for number in self.query.box[row])
            raise BadQuery(
                f"The box {numbers} lies outside the image. "
                f"Give x,y,width,height within its {self.width}×{self.height} pixels."
            )
        return given

    def run(self, image: Image.Image) -> Faces:
        """The faces in `image`: upright RGB, shrunk by `reduction`."""
        if len(given := self.given_boxes):
            turns = range(self.turns)
            looks = Faces.joined([self._look_at(given, image, quarters) for quarters in turns])
            best = looks.odds.reshape(len(turns), -1).argmax(axis=0) * len(given)
            return replace(looks[best + np.arange(len(given))], boxes=given)
        if self.turns > 1:
            turned_back = partial(self._turned_back, image)
            faces = way_up.find(turned_back, self.min_face, self.query.threshold, self.detail)
            return self._reported(faces)
        stages, _ = self._turned_back(image, 0)
        faces = self._reported(stages.find(self.min_face, self.query.threshold))
        return detailed(faces, stages, self.detail)

    def _reported(self, faces: Faces) -> Faces:
        faces = faces.where(boxes.areas(boxes.clip(faces.boxes, self.width, self.height)) >= 1)
        return faces[: self.query.max_faces] if self.query.max_faces else faces

    def _look_at(self, given: Floats, image: Image.Image, quarters: int) -> Faces:
        """Twice, since people draw boxes looser or tighter than the model does."""
        stages, size = self._turned_back(image, quarters)
        windows = boxes.turn(given, -quarters, *(size[::-1] if quarters % 2 else size))
        faces = stages.examine(stages.examine(windows).boxes)
        return detailed(faces, stages, self.detail).turned(quarters, *size)

    def _turned_back(self, image: Image.Image, quarters: int) -> way_up.Turn:
        """The stages for the image turned counter-clockwise, and its size before it was shrunk."""
        image = image.transpose(COUNTER_CLOCKWISE[quarters - 1]) if quarters else image
        reduction = self.reduction
        pyramid = self.model.manifest.scan.pyramid(image, 1 / reduction)
        stages = Stages(self.model, pyramid, self.query.method)
        return stages, (image.width * reduction, image.height * reduction)

    @cached_property
    def _usual_min_face(self) -> float:
        return round(math.sqrt(self.width * self.height) / FACES_ACROSS, 1)
