"""`manifest.json`: all that the service knows of a model, besides its graphs."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, field_validator

from faceparts.anatomy import COMPONENTS, ComponentName
from faceparts.layout import ScanLayout, TinyLayout, WindowLayout
from faceparts.query import METHODS, Method

FORMATS = 1, 2, 3, 4, 5, 6
# The format that brought each key, which must not change the version of an older model.
LATER_KEYS = {
    "scan": {"crowd_power": 2, "least_cues": 2, "top_side": 2, "vote_overlap": 4, "white": 4},
    "window": {"mirror": 4, "rim": 5},
    "tiny": {"rim": 5},
    "thresholds": {"acceptance": 2, "scan_box_share": 3, "nested_odds": 4, "least_doubted": 6},
}
FILE_NAME = "manifest.json"
GRAPHS = (
    *("scan", "window", "pose", "components", "geometry", "visibility", "refinement", "overlap"),
    *(f"{stage}_{method}" for stage in ("cascade", "merge") for method in METHODS),
)
# A model has these graphs if its manifest has that entry.
OPTIONAL_GRAPHS = {"tiny": ("tiny", "merge_tiny"), "neighbours": ("neighbours",)}


class Acceptance(BaseModel, frozen=True):
    """Li's t_a, for the scan: a window with a higher `output` is settled as a face."""

    output: float
    overlap: float  # a window that overlaps such a face by more is that face again
    slope: float  # of its log-odds against its output
    intercept: float


class Neighbours(BaseModel, frozen=True):
    least_score: float  # a face that scores less by itself is not weighed among the others
    plain_score: float  # nor is any, if all the rest score this much: there is nothing to settle


class Thresholds(BaseModel, frozen=True):
    scan: float  # a cell whose SVM output is no higher proposes nothing
    scan_overlap: float  # of two windows that overlap by more, the weaker is not examined
    cascade: dict[Method, float]  # a window with a lower verdict is settled: it is no face
    merge_overlap: float  # two boxes that overlap by more are one face
    doubt: tuple[float, float] = (0, 0)  # a face that scores between these gets a second look
    least_doubted: float = 0  # pixels: in a photo, a smaller face gets none
    acceptance: Acceptance | None = None
    scan_box_share: float = 0  # in an examined face's box: the two guesses err in different ways
    nested_odds: float = 0  # added to the log-odds of a face that lies within a surer one

    @field_validator("cascade")
    @classmethod
    def _for_each_method(cls, thresholds: dict[Method, float]) -> dict[Method, float]:
        return _in_order(thresholds, METHODS)


class Manifest(BaseModel, frozen=True):
    format: Literal[1, 2, 3, 4, 5, 6] = 6
    description: str
    scan: ScanLayout
    window: WindowLayout
    tiny: TinyLayout | None = None
    neighbours: Neighbours | None = None
    thresholds: Thresholds
    # Each component's box around its centre, in sides of the window: left, top, right, bottom.
    components: dict[ComponentName, tuple[float, float, float, float]]
    checksums: dict[str, str]  # SHA-256, by graph
    recipe: dict[str, Any]

    @field_validator("components", "checksums")
    @classmethod
    def _whole(cls, entries: dict[str, Any], info: Any) -> dict[str, Any]:
        graphs = graph_names(info.data)
        return _in_order(entries, COMPONENTS if info.field_name == "components" else graphs)

    @cached_property
    def version(self) -> str:
        left_out: Any = {
            entry: {key for key, since in keys.items() if since > self.format}
            for entry, keys in LATER_KEYS.items()
        }
        absent = [entry for entry in OPTIONAL_GRAPHS if not getattr(self, entry)]
        left_out |= dict.fromkeys(["description", "recipe", *absent], True)
        return checksum(self.model_dump_json(exclude=left_out).encode())[:12]


def graph_names(entries: Mapping[str, Any]) -> tuple[str, ...]:
    """Of a model whose manifest has these entries."""
    return sum((names for key, names in OPTIONAL_GRAPHS.items() if entries.get(key)), GRAPHS)


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _in_order(entries: dict[Any, Any], names: tuple[str, ...]) -> dict[Any, Any]:
    if set(entries) != set(names):
        raise ValueError(f"must list exactly {', '.join(names)}")
    return {name: entries[name] for name in names}
