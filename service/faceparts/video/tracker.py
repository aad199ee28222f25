"""From frame to frame: predict each face, look there, search where a new one may be, and match."""

import math
from dataclasses import dataclass, replace
from itertools import count
from time import monotonic
from typing import Protocol

import numpy as np

from faceparts import boxes
from faceparts.anatomy import views_of
from faceparts.describe import Json, describe
from faceparts.errors import BadQuery
from faceparts.faces import Faces, score_of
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
from faceparts.video.scene import Scene, Sighting
from faceparts.video.schedule import Schedule
from faceparts.video.tracks import Track

# Seconds.
LONGEST_REST = 0.2  # a face whose pixels have not changed is examined again after this
PROBATION = 0.19  # how long a doubtful face must last before it is reported
SHORTEST_STEP, LONGEST_STEP = 1 / 60, 2.0  # between two frames, whatever their stamps say
LIVE_STEP = 1 / 25  # live frames that come faster were queued, not filmed so

NEW, FOLLOWED = 0.5, 0.2  # the scores to start a track and to go on with one, at the most
CLEAR_MARGIN = 2.2  # log-odds above the first of these, for a face beyond doubt: 0.9 above 0.5
NEWCOMER_MARGIN = 3.9  # the same for a face that appears in mid-shot: 0.98
LEAST = 0.02  # however low the threshold: a window on anything at all would be followed for ever


class Footage(Protocol):
    """One frame, from a file or live."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    def pyramid(self, reduction: int, levels_per_octave: int) -> Pyramid: ...


@dataclass(frozen=True)
class LiveFrame:
    picture: Picture
    width: int
    height: int

    def pyramid(self, reduction: int, levels_per_octave: int) -> Pyramid:
        return Pyramid(self.picture.decode(reduction), 1 / reduction, levels_per_octave)


class Tracker:
    """Follows faces through the frames of one camera, given in order by one thread at a time."""

    _cues: Cues

    def __init__(
        self, model: Model, query: TrackQuery | None = None, limits: Limits | None = None
    ) -> None:
        self._model, self._query, self._limits = model, query or TrackQuery(), limits or Limits()
        self._new_odds = _odds(min(self._query.threshold, NEW))
        self._sure_odds = self._new_odds + CLEAR_MARGIN
        self._least_odds = _odds(min(self._query.threshold, FOLLOWED))
        self._tracks: list[Track] = []
        self._schedule, self._ids = Schedule(), count(1)
        self._size = 0, 0
        self._frame, self._time, self._started = -1, 0.0, 0.0

    def update(self, image: ImageLike, time: float | None = None) -> Frame:
        """The faces in the next image. `time` is in seconds, by default since the first image.

        An image that raises is as if it had not been given.
        """
        return Frame(**self.answer(image, time))

    def answer(self, image: ImageLike, time: float | None = None) -> Json:
        """As `update`, in plain dictionaries."""
        if time is not None and not math.isfinite(time):
            raise BadQuery(f"time: {time} is no number of seconds. Give one, or leave it out.")
        picture = Picture(image, self._limits)
        size = picture.width, picture.height
        check_pixels(*size, self._limits)
        Job(picture, Search(self._model, self._query, *size), self._limits)  # its limits
        return self.follow(LiveFrame(picture, *size), time)

    def follow(self, frame: Footage, time: float | None) -> Json:
        search = Search(self._model, self._query, frame.width, frame.height)
        pyramid = frame.pyramid(search.reduction, self._model.manifest.scan.levels_per_octave)
        scene = Scene(search, pyramid, self._least_odds)

        cut = self._see(pyramid, (frame.width, frame.height))
        self._predict(time)
        afresh = cut or self._frame % self._query.pose_every == 0
        resting, restless = self._by_rest(afresh)
        sightings, lost = self._revisit(scene, restless, afresh)
        followed = [track for track in self._tracks if track not in lost]
        if regions := self._schedule.regions(scene, self._cues, cut, followed, lost):
            sure = [sighting.box for sighting in sightings if sighting.odds >= self._sure_odds]
            known = np.array(sure + [track.box for track in resting])
            sightings += scene.search(regions, known, cut)
        sightings = scene.merged(sightings, np.array([track.box for track in resting]))
        sightings = self._without_surrounding(sightings)
        self._tracks = resting + self._corrected(restless, sightings)
        faces = self._describe(self._credible(cut))
        return {"frame": self._frame, "time": round(self._time, 6), "faces": faces}

    def _see(self, pyramid: Pyramid, size: tuple[int, int]) -> bool:
        """Whether a new shot begins, as it does with the first frame and with a new size."""
        if size == self._size:
            cut = self._cues.see(pyramid)
        else:
            for track in self._tracks:
                track.stretch(np.divide(size, self._size))
            cut, self._cues, self._size = True, Cues(pyramid), size
        for track in self._tracks:
            track.past_cut |= cut
        return cut

    def _predict(self, time: float | None) -> None:
        self._frame += 1
        shortest, now = LIVE_STEP if time is None else SHORTEST_STEP, monotonic()
        self._started = self._started if self._frame else now
        time = now - self._started if time is None else time
        step, self._time = min(max(time - self._time, shortest), LONGEST_STEP), time
        self._schedule.advance(step)
        for track in self._tracks:
            track.predict(step)

    def _by_rest(self, afresh: bool) -> tuple[list[Track], list[Track]]:
        """The tracks whose prediction will do for this frame, and the others."""
        resting: list[Track] = []
        restless: list[Track] = []
        for track in self._tracks:
            may_rest = not afresh and track.unseen < LONGEST_REST
            rests = may_rest and self._cues.unchanged(track.snapshot)
            (resting if rests else restless).append(track)
        return resting, restless

    def _revisit(
        self, scene: Scene, tracks: list[Track], afresh: bool
    ) -> tuple[list[Sighting], list[Track]]:
        """What is where the tracks were predicted, and the tracks that found no face there."""
        groups: dict[tuple[int, bool], list[Track]] = {}
        for track in tracks:  # a hidden face may have turned any way
            groups.setdefault((track.sighting.quarters, afresh or track.hidden), []).append(track)
        sightings, lost = [], []
        for (quarters, fresh), group in groups.items():
            poses = None if fresh else np.array([track.pose for track in group])
            found = scene.examine(np.array([track.box for track in group]), quarters, poses)
            for track, sighting in zip(group, found, strict=True):
                clear = sighting is not None and sighting.odds >= self._new_odds
                if sighting and (clear or not track.hidden):
                    sightings.append(sighting)
                if not clear:
                    lost.append(track)
        return sightings, lost

    def _without_surrounding(self, sightings: list[Sighting]) -> list[Sighting]:
        """A face holds no other: a doubtful box around a proven face is its body, or its room."""
        doubtful = [sighting for sighting in sightings if sighting.odds < self._sure_odds]
        proven = [t.box for t in self._tracks if t.proven and not (t.hidden or t.past_cut)]
        if not doubtful or not proven:
            return sightings
        outer, inner = np.array([sighting.box for sighting in doubtful]), np.array(proven)
        shared = boxes.shared_areas(outer, inner)
        holds = (shared > 0.9 * boxes.areas(inner)) & (4 * shared < boxes.areas(outer)[:, None])
        false = {doubtful[row] for row in np.flatnonzero(holds.any(axis=1))}
        return [sighting for sighting in sightings if sighting not in false]

    def _corrected(self, tracks: list[Track], sightings: list[Sighting]) -> list[Track]:
        """The tracks that go on, and a new one for each face that is none of them."""
        pairs = match(tracks, sightings)
        for track in tracks:
            if track in pairs:
                track.correct(sightings[pairs[track]])
            else:
                track.miss()
        taken = set(pairs.values())
        new = [
            Track(sighting)
            for index, sighting in enumerate(sightings)
            if index not in taken and sighting.odds >= self._new_odds and sighting.pose is not None
        ]
        for track in *pairs, *new:
            track.snapshot = self._cues.snapshot(track.sighting.box)
        return [track for track in tracks if not track.is_gone(*self._size)] + new

    def _credible(self, cut: bool) -> list[Track]:
        """A thousand frames give a false face a thousand chances, so a doubtful one must last."""
        credible = []
        for track in self._tracks:
            margin = CLEAR_MARGIN if track.id or cut else NEWCOMER_MARGIN
            track.proven |= track.odds >= self._new_odds + margin
            if track.hidden or score_of(track.odds) < self._query.threshold:
                track.plausible_since = None
                continue
            if track.plausible_since is None:  # a shot's first frame is answered as a photo is
                track.plausible_since = -math.inf if cut else track.age
            if track.proven or track.age - track.plausible_since >= PROBATION:
                credible.append(track)
        return credible

    def _describe(self, tracks: list[Track]) -> list[Json]:
        shown = sorted(tracks, key=lambda track: -track.odds)[: self._query.max_faces]
        if not shown:
            return []
        for track in shown:
            track.id = track.id or next(self._ids)
        rows = np.array([(*track.box, track.odds, *track.shown_pose) for track in shown])
        views = views_of(np.array([track.pose for track in shown]))
        faces = replace(
            Faces.none(), boxes=rows[:, :4], odds=rows[:, 4], poses=rows[:, 5:], views=views
        )
        entries = describe(faces, "pose", *self._size)
        return [{"id": track.id, **entry} for track, entry in zip(shown, entries, strict=True)]


def _odds(score: float) -> float:
    score = max(score, LEAST)
    return math.log(score / (1 - score))
