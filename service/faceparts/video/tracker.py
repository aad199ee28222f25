"""From frame to frame: predict each face, look there, search where a new one may be, and match."""

import math
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic
from typing import Protocol

import numpy as np

from faceparts import boxes
from faceparts.anatomy import views_of
from faceparts.arrays import Floats
from faceparts.describe import Json, describe
from faceparts.errors import BadQuery
from faceparts.faces import Faces
from faceparts.images import ImageLike, Picture
from faceparts.job import Job
from faceparts.limits import Limits
from faceparts.model import Model
from faceparts.pyramid import Pyramid
from faceparts.query import TrackQuery
from faceparts.replies import Frame
from faceparts.search import Search
from faceparts.video.container import check_pixels
from faceparts.video.cues import Cues
from faceparts.video.matching import match
from faceparts.video.scene import Region, Scene, Sighting
from faceparts.video.tracks import Track

# Seconds.
WHOLE_EVERY = 0.99  # between searches of the whole frame
REGION_EVERY = 0.09  # between searches of a region that the cues chose
SOUGHT_FOR = 0.15  # a face just lost is searched for in every frame
KEPT_FOR = 3.0  # a hidden face keeps its id
PROBATION = 0.06  # a doubtful new face must last, before it is reported
SHORTEST_STEP, LONGEST_STEP = 1 / 60, 2.0  # whatever the stamps say
LIVE_STEP = 1 / 25  # live frames that come faster were queued, not filmed so

# Scores.
SURE, NEW, FOLLOWED, LEAST = 0.9, 0.5, 0.2, 0.02

MOST_SOUGHT = 8  # lost faces: for more, a whole search is cheaper
MOST_SKIMMED = 3  # frames' worth of area searched only for large faces, before a whole search


class Footage(Protocol):
    """One frame, from a file or live."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    def pyramid(self, reduction: int, levels_per_octave: int) -> Pyramid: ...


@dataclass(frozen=True)
class LiveFrame:
    """An image whose header has been read, and the most bytes that following it will hold."""

    picture: Picture
    width: int
    height: int
    memory: int

    def pyramid(self, reduction: int, levels_per_octave: int) -> Pyramid:
        return Pyramid(self.picture.decode(reduction), 1 / reduction, levels_per_octave)


class Tracker:
    """Follows faces through the frames of one camera, given in order by one thread at a time."""

    def __init__(
        self, model: Model, query: TrackQuery | None = None, limits: Limits | None = None
    ) -> None:
        self._model, self._query, self._limits = model, query or TrackQuery(), limits or Limits()
        threshold = self._query.threshold
        self._new_odds = _odds(min(threshold, NEW))
        self._least_odds = _odds(min(threshold, FOLLOWED))
        self._tracks: list[Track] = []
        self._ids, self._frame = count(1), 0
        self._search: Search | None = None
        self._started, self._time = monotonic(), 0.0
        self._since_whole = self._since_region = self._skimmed = 0.0

    def update(self, image: ImageLike, time: float | None = None) -> Frame:
        """The faces in the next image. `time` is in seconds, by default since the first call."""
        return Frame(**self.follow(self.prepare(image), time))

    def prepare(self, image: ImageLike) -> LiveFrame:
        """Reads only the image's header, and refuses what is past the limits."""
        picture = Picture(image, self._limits)
        check_pixels(picture.width, picture.height, self._limits)
        search = Search(self._model, self._query, picture.width, picture.height)
        memory = Job(picture, search, "pose", self._limits).memory
        return LiveFrame(picture, picture.width, picture.height, memory)

    def follow(self, frame: Footage, time: float | None = None) -> Json:
        """The frame's line, as plain dictionaries. A frame that raises leaves no trace."""
        if time is not None and not math.isfinite(time):
            raise BadQuery(f"time: {time} is no number of seconds. Give one, or leave it out.")
        search = Search(self._model, self._query, frame.width, frame.height)
        pyramid = frame.pyramid(search.reduction, self._model.manifest.scan.levels_per_octave)
        scene = Scene(search, pyramid, self._least_odds)

        cut = self._see(search, pyramid)
        self._advance(time)
        sightings, lost = self._revisit(scene, cut)
        if regions := self._regions(scene, cut, lost):
            sure = [sighting.box for sighting in sightings if sighting.odds >= _odds(SURE)]
            sightings += scene.search(regions, np.array(sure))
        self._update_tracks(scene.merged(sightings), search)

        line = {"frame": self._frame, "time": round(self._time, 6)}
        self._frame += 1
        return {**line, "faces": self._report(search, cut)}

    def _see(self, search: Search, pyramid: Pyramid) -> bool:
        """Whether a new shot begins, as it does with the first frame and with a new size."""
        before, self._search = self._search, search
        if before and (before.width, before.height) == (search.width, search.height):
            return self._cues.see(pyramid)
        self._cues: Cues = Cues(pyramid, max(search.width, search.height))
        for track in self._tracks if before else ():
            track.stretch(np.array([search.width / before.width, search.height / before.height]))
        return True

    def _advance(self, time: float | None) -> None:
        shortest = LIVE_STEP if time is None else SHORTEST_STEP
        if not self._frame:
            self._started = monotonic()
        if time is None:
            time = monotonic() - self._started if self._frame else 0.0
        step, self._time = min(max(time - self._time, shortest), LONGEST_STEP), time
        self._since_whole += step
        self._since_region += step
        for track in self._tracks:
            track.predict(step)

    def _revisit(self, scene: Scene, cut: bool) -> tuple[list[Sighting], list[Track]]:
        """What is where the tracks were predicted, and the tracks that found nothing there."""
        afresh = cut or self._frame % self._query.pose_every == 0
        sightings, lost = [], []
        groups: dict[int, list[Track]] = {}
        for track in self._tracks:
            track.past_cut |= cut
            if not afresh and self._cues.unchanged(track.snapshot):
                sightings.append(replace(track.sighting, pose=None))
            else:
                groups.setdefault(track.sighting.quarters, []).append(track)
        for quarters, tracks in groups.items():
            poses = None if afresh else np.array([track.pose for track in tracks])
            found = scene.examine(np.array([track.box for track in tracks]), quarters, poses)
            for track, sighting in zip(tracks, found, strict=True):
                # A hidden face comes back only by a fresh look, since it may have turned.
                if sighting and track.hidden and sighting.pose is None:
                    (sighting,) = scene.examine(sighting.box[None], quarters, None)
                if sighting and (not track.hidden or sighting.odds >= self._new_odds):
                    sightings.append(sighting)
                if not sighting or sighting.odds < self._new_odds:
                    lost.append(track)
        return sightings, lost

    def _regions(self, scene: Scene, cut: bool, lost: list[Track]) -> list[Region]:
        """Where to scan. The cues only save time: what they miss, a whole search soon finds."""
        sought = [t for t in lost if t.id and (t.unseen <= SOUGHT_FOR or not t.hidden)]
        overdue = self._since_whole >= WHOLE_EVERY or self._skimmed >= MOST_SKIMMED
        if cut or overdue or len(sought) > MOST_SOUGHT:
            self._since_whole = self._since_region = self._skimmed = 0.0
            self._cues.all_searched()
            return [scene.whole]
        regions = [Region(t.box + np.array([-1, -1, 1, 1]) * t.size, t.size / 1.6) for t in sought]
        if self._since_region >= REGION_EVERY:
            self._since_region = 0.0
            followed = np.array([track.box for track in self._tracks if track not in lost])
            if (stirred := self._cues.next_region(followed)) is not None:
                regions.append(region := scene.affordable(stirred))
                if region.min_face:
                    self._skimmed += float(boxes.areas(region.box) / boxes.areas(scene.whole.box))
        return regions

    def _update_tracks(self, sightings: list[Sighting], search: Search) -> None:
        pairs, kept = match(self._tracks, sightings), []
        for track in self._tracks:
            if track in pairs:
                sighting = sightings[pairs[track]]
                if sighting.look is not track.sighting.look:
                    track.snapshot = self._cues.snapshot(sighting.box)
                track.correct(sighting)
            else:
                track.miss()
            if not track.hidden or (track.id and not _is_gone(track, search)):
                kept.append(track)
        taken = set(pairs.values())
        for index, sighting in enumerate(sightings):
            if index not in taken and sighting.odds >= self._new_odds:
                kept.append(track := Track(sighting))
                track.snapshot = self._cues.snapshot(sighting.box)
        self._tracks = kept

    def _report(self, search: Search, cut: bool) -> list[Json]:
        shown = [
            track
            for track in self._tracks
            if not track.hidden
            and _score(track.odds) >= self._query.threshold
            and (track.id or cut or track.age >= PROBATION or track.odds >= _odds(SURE))
        ]
        shown = sorted(shown, key=lambda track: -track.odds)[: self._query.max_faces]
        if not shown:
            return []
        poses = np.array([track.shown_pose for track in shown])
        faces = replace(
            Faces.none(),
            boxes=np.array([track.box for track in shown]),
            odds=np.array([track.odds for track in shown]),
            poses=poses,
            views=views_of(np.array([track.pose for track in shown])),
        )
        for track in shown:
            track.id = track.id or next(self._ids)
        entries = describe(faces, "pose", search.width, search.height)
        return [{"id": track.id, **entry} for track, entry in zip(shown, entries, strict=True)]


def _is_gone(track: Track, search: Search) -> bool:
    """Hidden for too long, or last seen at an edge and heading out over it."""
    frame = search.width, search.height
    at_edge = (
        _share_inside(track.sighting.box + np.array([-1, -1, 1, 1]) * track.size / 4, frame) < 1
    )
    return track.unseen > KEPT_FOR or (at_edge and _share_inside(track.box, frame) == 0)


def _share_inside(box: Floats, frame: tuple[int, int]) -> float:
    return float(boxes.areas(boxes.clip(box, *frame)) / boxes.areas(box))


def _odds(score: float) -> float:
    score = max(score, LEAST)
    return math.log(score / (1 - score))


def _score(odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(odds / 2)
