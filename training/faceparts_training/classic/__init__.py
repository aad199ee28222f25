"""The `classic` model. `docs/papers.md` says where each part of the two papers is."""

from faceparts_training.classic.material import Sizes
from faceparts_training.classic.recipe import Recipe

__all__ = ["Recipe", "Sizes"]
