"""When and where to scan. The cues only save time: what they miss, a whole search soon finds."""

import numpy as np

from faceparts import boxes
from faceparts.video.cues import Cues
from faceparts.video.scene import Region, Scene
from faceparts.video.tracks import Track

# Seconds, each a little under a whole number of frames.
WHOLE_EVERY = 0.79  # between whole searches: a second, less the probation of a doubtful face
REGION_EVERY = 0.115  # between searches of a region that the cues chose
SOUGHT_FOR = 0.15  # how long a lost face is searched for in every frame

MOST_SOUGHT = 8  # lost faces: for more, a whole search is cheaper
MOST_SKIMMED = 3  # frames' worth of area searched only for large faces, as when the camera moves
SOUGHT_SHRINK = 1.6  # how much smaller a lost face may be found


class Schedule:
    def __init__(self) -> None:
        self._since_whole = self._since_region = self._skimmed = 0.0

    def advance(self, seconds: float) -> None:
        self._since_whole += seconds
        self._since_region += seconds

    def regions(
        self, scene: Scene, cues: Cues, cut: bool, followed: list[Track], lost: list[Track]
    ) -> list[Region]:
        sought = [t for t in lost if t.proven and (t.unseen <= SOUGHT_FOR or not t.hidden)]
        overdue = self._since_whole >= WHOLE_EVERY or self._skimmed >= MOST_SKIMMED
        if cut or overdue or len(sought) > MOST_SOUGHT:
            self._since_whole = self._since_region = self._skimmed = 0.0
            cues.all_searched()
            return [scene.whole]
        regions = [_around(track) for track in sought]
        if self._since_region >= REGION_EVERY:
            self._since_region = 0.0
            missing = [track for track in lost if track.proven and track not in sought]
            regions += map(_around, sorted(missing, key=lambda track: track.unseen)[:MOST_SOUGHT])
            if (stirred := cues.next_region(np.array([t.box for t in followed]))) is not None:
                regions.append(region := scene.affordable(stirred))
                if region.min_face > scene.whole.min_face:
                    self._skimmed += float(boxes.areas(region.box) / boxes.areas(scene.whole.box))
        return regions


def _around(track: Track) -> Region:
    """Where a lost face was last seen, where it was heading, and a face's size around both."""
    ends = np.array([track.sighting.box, track.box])
    near, far = ends[:, :2].min(axis=0) - track.size, ends[:, 2:].max(axis=0) + track.size
    return Region(np.concatenate([near, far]), track.size / SOUGHT_SHRINK)
