"""The entries of one COCO file. Whatever else a labelling tool adds is passed over."""

import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from faceparts.anatomy import ComponentName
from faceparts.query import Position
from faceparts_training.errors import BadLabels

ANGLES = "yaw", "pitch", "roll"

Angle = Annotated[float, Field(ge=-360, le=360)]


class Entry(BaseModel):
    # An id is a name, which some tools write as a number and others as text.
    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, entry: Any) -> Any:
        if isinstance(entry, dict):
            return {key: value for key, value in entry.items() if value is not None}
        return entry


class Info(Entry):
    contributor: Any = None
    iou: float = Field(default=0.5, gt=0, le=1)
    subsets: frozenset[str] = frozenset()


class Category(Entry):
    id: str
    name: str
    keypoints: list[str] = []


class Image(Entry):
    id: str
    file_name: str = Field(min_length=1)
    width: float = 0
    height: float = 0


class Pose(Entry):
    yaw: Angle
    pitch: Angle
    roll: Angle


class Annotation(Entry):
    id: str | None = None
    image_id: str
    category_id: str | None = None
    bbox: tuple[Position, Position, Position, Position]
    rotation: float = 0  # of the box about its centre, in degrees
    iscrowd: bool = False
    ignore: bool = False
    pose: Pose | None = None
    keypoints: tuple[Position, ...] = ()
    turned_away: tuple[ComponentName, ...] = ()
    masked: bool = False
    subsets: frozenset[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_attributes(cls, entry: Any) -> Any:
        """CVAT keeps all but the standard keys in `attributes`, and leaves unset numbers at 0."""
        if not isinstance(entry, dict) or not isinstance(own := entry.get("attributes"), dict):
            return entry
        lifted = {key: own[key] for key in ("rotation", "ignore", "masked") if key in own}
        if all(angle in own for angle in ANGLES) and any(own[angle] for angle in ANGLES):
            lifted["pose"] = {angle: own[angle] for angle in ANGLES}
        return lifted | entry

    @field_validator("bbox", mode="before")
    @classmethod
    def _four_numbers(cls, bbox: Any) -> Any:
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise ValueError("Must be four numbers, [x, y, width, height]")
        return bbox

    @property
    def is_region(self) -> bool:
        """Neither a face nor background."""
        return self.iscrowd or self.ignore


class Document(Entry):
    info: Info = Info()
    categories: list[Category] = []
    images: list[Image]
    annotations: list[Annotation]

    @field_validator("info", mode="before")
    @classmethod
    def _any_info(cls, info: Any) -> Any:
        return info if isinstance(info, dict) else {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise BadLabels(f"{path} is not JSON: {error}. Export the labels again.") from None
        if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
            raise BadLabels(
                f"{path} is not COCO, which has `images` and `annotations`. Export it as COCO."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise BadLabels(f"{path}: {_explain(error, content)}") from None


def name_entry(section: str, row: int, identifier: Any) -> str:
    return f"{section}[{row}]" + ("" if identifier is None else f" (id {identifier!s:.40})")


def _explain(error: ValidationError, content: dict[str, Any]) -> str:
    fault = error.errors()[0]
    place: list[Any] = list(fault["loc"])
    if len(place) > 1 and isinstance(place[1], int):
        entry = content[place[0]][place[1]]
        identifier = entry.get("id") if isinstance(entry, dict) else None
        place[:2] = [name_entry(place[0], place[1], identifier)]
    found = "" if fault["type"] == "missing" else f", not {fault['input']!r:.60}"
    reason = fault["msg"].removeprefix("Value error, ")
    more = f" ({error.error_count()} faults in all)" if error.error_count() > 1 else ""
    return f"{', '.join(map(str, place))}: {reason}{found}. Correct or remove that entry{more}."
