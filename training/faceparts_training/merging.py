"""Fits a merge on the windows that would be reported."""

import numpy as np
from sklearn.base import clone

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.clusters import Suppression
from faceparts_training.examples import Examples
from faceparts_training.settings import Settings
from faceparts_training.stages.merge import Merge

SMALL_FACE = 20  # pixels
FOUND = 0.5  # the overlap at which a box is commonly held to find its face


def fit_merge(
    held: Examples, evidence: Floats, offsets: Floats, settings: Settings, suppress: Suppression
) -> Merge:
    """Fitted twice: the first fit picks the window that each face keeps, and only those count.

    A box that ends beside its face is false, as it is for whoever uses it.
    """
    refined = boxes.decode(offsets, boxes.centres(held.windows), held.sides)
    refined = boxes.toward(refined, held.windows, settings.scan_box_share)
    known = np.isfinite(held.faces[:, 0]) | held.is_background
    found = held.overlaps(refined) >= FOUND
    weights = held.weights * np.where(found, rarity(held.windows, settings.size_weights), 1)
    merge: Merge = clone(settings.merge).fit(evidence[known], found[known], weights[known])

    odds, overlap = merge.predict(evidence)[:, 0], settings.merge_overlap
    images = np.split(np.arange(len(odds)), np.flatnonzero(np.diff(held.images)) + 1)
    kept = np.concatenate([rows[suppress(refined[rows], odds[rows], overlap)] for rows in images])
    kept = kept[known[kept]]
    return merge.fit(evidence[kept], found[kept], weights[kept])


def rarity(faces: Floats, bounds: tuple[float, float]) -> Floats:
    """How much a true face of each size counts."""
    return np.asarray((boxes.sizes(faces) / SMALL_FACE).clip(*bounds))
