"""Where a fine level is worth scanning: around the cells of the level above that cue it."""

from collections.abc import Iterator
from itertools import pairwise
from operator import itemgetter

Cell = tuple[int, int]  # a row and a column
Span = tuple[int, int, int, int]  # of cells: top, left, and one past bottom and right

MARGIN = 1  # cells around a cue, which hold the rest of its face and some surroundings
GAP = 2 * MARGIN + 2  # cues that are no farther apart share a region, which saves a call


def regions(cues: list[Cell]) -> Iterator[Span]:
    """Boxes that hold all the cues and do not overlap, made by cutting across and down at gaps."""
    groups = [cues] if cues else []
    while groups:
        group = groups.pop()
        if parts := _cut(group, 0) or _cut(group, 1):
            groups += parts
        else:
            rows, columns = zip(*group, strict=True)
            top, left = max(min(rows) - MARGIN, 0), max(min(columns) - MARGIN, 0)
            yield top, left, max(rows) + 1 + MARGIN, max(columns) + 1 + MARGIN


def _cut(cues: list[Cell], axis: int) -> list[list[Cell]]:
    """The groups between the gaps along an axis, or none if it has no gap."""
    cues.sort(key=itemgetter(axis))
    cuts = [i for i in range(1, len(cues)) if cues[i][axis] - cues[i - 1][axis] > GAP]
    return [cues[a:b] for a, b in pairwise([0, *cuts, len(cues)])] if cuts else []
