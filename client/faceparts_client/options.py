"""The service's queries, as keyword arguments. The service checks them and owns the defaults."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict
from urllib.parse import urlencode


class Options(TypedDict, total=False):
    threshold: float
    min_face: float | None
    max_faces: int | None
    model: str
    method: Literal["combined", "eigen", "svm"]
    orientation: Literal["upright", "any"]


class BoxOptions(Options, total=False):
    box: Sequence[Sequence[float]]


class TrackOptions(Options, total=False):
    pose_every: int


def query_string(options: Mapping[str, Any]) -> str:
    given = {name: value for name, value in options.items() if value is not None}
    boxes = [_spelled(box) for box in given.pop("box", ())]
    return urlencode([*given.items(), *(("box", box) for box in boxes)], safe=",")


def _spelled(box: Any) -> str:
    # Anything but a row of numbers goes as it is, for the service to say what is wrong with it.
    is_row = hasattr(box, "__len__") and not isinstance(box, str)
    return ",".join(map(str, box)) if is_row else str(box)
