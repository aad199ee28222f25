"""Which sighting is which face: by where each was heading, by its size, and by its look."""

from collections.abc import Sequence

import numpy as np

from faceparts import boxes
from faceparts.arrays import Floats
from faceparts.video.scene import Sighting
from faceparts.video.tracks import Track

# Distances are in sizes of the face.
NEAR, NEAR_A_SECOND = 0.6, 0.6  # so close to its path, a face needs no likeness: it may have turned
REACH, REACH_A_SECOND, FARTHEST = 1.2, 2.0, 3.0
GROWTH, GROWTH_A_SECOND = 0.7, 0.2  # in the logarithm of the size; half a face has a smaller box
# Correlations of two looks. Across a cut likeness must decide, but it fades as a head turns.
ALIKE, ALIKE_PAST_CUT, FADING_A_SECOND = 0.45, 0.8, 1.5
HIDDEN_COST = 0.1  # of two faces in one place, the one in front stays in front


def match(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> dict[Track, int]:
    """The index of each track's sighting, if it has one. The likeliest pairs are made first."""
    pairs: dict[Track, int] = {}
    if tracks and sightings:
        costs, taken = _costs(tracks, sightings), set()
        rows, columns = np.isfinite(costs).nonzero()
        candidates = zip(costs[rows, columns], rows.tolist(), columns.tolist(), strict=True)
        for _, row, column in sorted(candidates):
            if tracks[row] not in pairs and column not in taken:
                pairs[tracks[row]] = column
                taken.add(column)
    return pairs


def _costs(tracks: Sequence[Track], sightings: Sequence[Sighting]) -> Floats:
    """A row a track, a column a sighting, and infinite where they cannot be one face."""
    seen = np.array([sighting.box for sighting in sightings])
    facts = np.array([(t.size, t.unseen, t.hidden, t.past_cut) for t in tracks])
    sizes, unseen, hidden, past_cut = facts.T[..., None]

    # A hidden face may have gone on, or stopped anywhere along the way. Points are complex here.
    predicted = _points(np.array([track.box for track in tracks]))[:, None]
    path = _points(np.array([track.sighting.box for track in tracks]))[:, None] - predicted
    errors = _points(seen) - predicted
    along = np.minimum(np.maximum((errors * path.conj()).real / (abs(path) ** 2 + 1e-9), 0), 1)
    off_course, off_path = abs(errors) / sizes, abs(errors - along * path) / sizes

    growth = abs(np.log(boxes.sizes(seen) / sizes))
    looks = np.array([sighting.look for sighting in sightings]).T
    likeness = np.array([track.look for track in tracks]) @ looks
    needed = np.where(off_path > NEAR + NEAR_A_SECOND * unseen, ALIKE, -1)
    if past_cut.any():
        likeness = np.maximum(likeness, np.array([t.sighting.look for t in tracks]) @ looks)
        faded = np.maximum(ALIKE_PAST_CUT - FADING_A_SECOND * unseen, ALIKE)
        needed = np.where(past_cut, faded, needed)
    possible = (
        (off_path <= np.minimum(REACH + REACH_A_SECOND * unseen, FARTHEST))
        & (growth <= GROWTH + GROWTH_A_SECOND * unseen)
        & (likeness >= needed)
    )
    costs = (off_course + off_path) / 2 + growth + 2 * (1 - likeness) + HIDDEN_COST * hidden
    return np.asarray(np.where(possible, costs, np.inf))


def _points(faces: Floats) -> np.ndarray:
    return boxes.centres(faces).astype(float).view(complex)[:, 0]
