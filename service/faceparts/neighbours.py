"""The end of stage 6: each face is weighed among the others.

The faces of a photo tend to be of a size, and to stand in rows. So a doubtful one that fits in is
more likely real, one that does not is less, and a box that differs from its neighbours' is off.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from faceparts.arrays import Floats, Integers, batches
from faceparts.faces import Faces
from faceparts.runtime import Graph

BAND = 128  # faces a call, so that time grows no faster than a crowd
REACH = 128  # sure faces that a band sees above itself, and below: nearly always the nearest


def weighed(faces: Faces, chosen: Integers, scale: float, graph: Graph) -> Faces:
    """With the `chosen` rows revised. `scale` takes the boxes to pixels of the finest level."""
    rows = as_rows(faces, scale)
    for band, around in _bands(rows, chosen, sure_of(rows)):
        (rows[band],) = graph(rows[band], around)
    return replace(faces, boxes=rows[:, :4] / scale, odds=rows[:, 4])


def as_rows(faces: Faces, scale: float) -> Floats:
    return np.concatenate([faces.boxes * scale, faces.odds[:, None]], axis=1, dtype=np.float32)


def sure_of(rows: Floats) -> Floats:
    """Those that count as neighbours: more likely faces than not."""
    return rows[rows[:, 4] >= 0]


def _bands(rows: Floats, chosen: Integers, sure: Floats) -> Iterator[tuple[Integers, Floats]]:
    if len(chosen) > BAND:
        chosen, sure = chosen[rows[chosen, 1].argsort()], sure[sure[:, 1].argsort()]
        for band in (chosen[batch] for batch in batches(len(chosen), BAND)):
            first, last = sure[:, 1].searchsorted(rows[band[[0, -1]], 1])
            yield band, sure[max(first - REACH, 0) : last + REACH]
    else:
        yield chosen, sure
