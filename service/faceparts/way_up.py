"""The faces of a photo that may be stored sideways or upside down.

The scan settles none here: it may be as sure of a face that is upside down.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from faceparts.arrays import Floats
from faceparts.details import Detail, detailed
from faceparts.faces import Faces
from faceparts.stages import Stages

Turn = tuple[Stages, tuple[int, int]]  # for the image turned back, and its size there

GLANCED_OUTPUT = 0.3  # of the scan: weaker windows say little about the way up
STRAY_ODDS = -3  # added to the log-odds of a face that lies another way than its photo


class Glance(NamedTuple):
    quarters: int
    turn: Turn
    faces: Faces
    unseen: tuple[Floats, Floats]  # the other windows, and their scores

    def evidence(self) -> float:
        return float(np.logaddexp(0, self.faces.odds).sum())


def find(
    turned_back: Callable[[int], Turn], min_face: float, threshold: float, detail: Detail
) -> Faces:
    """A glance at each turn tells the photo's way up, and only that turn is examined in full."""
    found: list[Faces] = []
    sizes: list[tuple[int, int]] = []

    def glance(quarters: int) -> Glance:
        stages, size = turn = turned_back(quarters)
        sizes.append(size)
        windows, scores = stages.propose(min_face)
        count = max(int(np.count_nonzero(scores > GLANCED_OUTPUT)), 1)
        faces = stages.merged(stages.judge(windows[:count], scores[:count]))
        found.append(replace(faces, odds=faces.odds + STRAY_ODDS))
        return Glance(quarters, turn, faces, (windows[count:], scores[count:]))

    # Lazily, so that only the best turn's pyramid is kept while the next is made.
    best = max(map(glance, range(4)), key=Glance.evidence)
    stages, _ = best.turn
    faces = Faces.joined([best.faces, stages.judge(*best.unseen)])
    limits = stages.model.manifest.thresholds
    faces = stages.reconsidered(faces, limits.doubt, limits.least_doubted)
    found[best.quarters] = stages.weighed(faces)

    def as_stored(quarters: int, faces: Faces) -> Faces:
        faces = stages.distinct(faces, min_face, threshold)
        if len(faces) and detail != "detect":
            own, _ = best.turn if quarters == best.quarters else turned_back(quarters)
            faces = detailed(faces, own, detail)
        return faces.turned(quarters, *sizes[quarters])

    return stages.merged(Faces.joined([as_stored(*turn) for turn in enumerate(found)]))
