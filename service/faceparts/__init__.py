"""Finds faces, their head pose and their components."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faceparts.errors import FacepartsError

if TYPE_CHECKING:
    from faceparts.detector import Detector

__all__ = ["Detector", "FacepartsError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `faceparts --help` need not wait for onnxruntime.
    if name == "Detector":
        return import_module("faceparts.detector").Detector
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
