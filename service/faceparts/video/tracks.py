"""One face over time: where it is heading, how it is turned, and what it looks like."""

import math
from dataclasses import replace

import numpy as np

from faceparts import boxes, rotation
from faceparts.arrays import Floats
from faceparts.video.cues import Snapshot
from faceparts.video.kalman import Dynamics, Kalman
from faceparts.video.scene import Sighting

CENTRE = Dynamics(noise=0.02, first_rate=1, agility=0.25)  # in sizes of the face
EXTENTS = Dynamics(noise=0.04, first_rate=0.2, agility=0.15, persistence=0.5)  # their logarithms
POSE = Dynamics(noise=3, first_rate=15, agility=20, persistence=0.5)  # degrees

KEPT_FOR = 3.0  # seconds for which a hidden face keeps its id
SCORE_MEMORY = 0.08  # seconds: one blurred frame should not drop a face
LONG_MEMORY = 0.4  # seconds, for the course, size and look, which a passer-by should not spoil


class Track:
    def __init__(self, first: Sighting) -> None:
        assert first.pose is not None, "a face is first sighted by a search, which gives its pose"
        self.id: int | None = None  # given when it is first reported
        self.sighting, self.odds, self.look = first, first.odds, first.look
        self.snapshot: Snapshot | None = None
        self.age = self.unseen = 0.0  # seconds since the first sighting, and since the last
        self.hidden = self.past_cut = False  # since the last sighting
        self.proven = False  # once its score has been beyond doubt
        self.plausible_since: float | None = None  # the age since which its score has sufficed
        self._start_box(first.box)
        self._pose = Kalman(first.pose, POSE)
        self._course: Floats = np.zeros(2)
        self._usual_extents = self._extents.values

    @property
    def pose(self) -> Floats:
        """In the frame as it was turned to see this face."""
        yaw, pitch, roll = self._pose.values.tolist()
        return np.array([min(max(yaw, -90), 90), pitch, roll])

    @property
    def shown_pose(self) -> Floats:
        if quarters := self.sighting.quarters:
            return np.asarray(rotation.turn(self.pose[None], np.array([90.0 * quarters]))[0])
        return self.pose

    def is_gone(self, width: int, height: int) -> bool:
        """Lost while in doubt, hidden for too long, or last seen leaving by an edge."""
        if not self.hidden:
            return False
        left, top, right, bottom = self.sighting.box.tolist()
        at_edge = min(left, top, width - right, height - bottom) < self.size / 4
        outside = not boxes.areas(boxes.clip(self.box, width, height))
        return not (self.id or self.proven) or self.unseen > KEPT_FOR or (at_edge and outside)

    def predict(self, seconds: float) -> None:
        self.age += seconds
        self.unseen += seconds
        for kalman in self._centre, self._extents, self._pose:
            kalman.predict(seconds)
        self._place()

    def correct(self, sighting: Sighting) -> None:
        if self.hidden or self.past_cut:
            self._start_box(sighting.box)
            self._centre.rates, self.odds = self._course, sighting.odds
        else:
            centre, extents = _measures(sighting.box)
            self._centre.correct(centre, self.size)
            self._extents.correct(extents)
            self._place()
            self.odds += _weight(self.unseen, SCORE_MEMORY) * (sighting.odds - self.odds)
        if sighting.pose is not None:
            if self.hidden or self.past_cut or sighting.quarters != self.sighting.quarters:
                self._pose = Kalman(sighting.pose, POSE)
            else:
                self._pose.correct(sighting.pose)
        weight = max(_weight(self.unseen, LONG_MEMORY), self.unseen / (self.age + self.unseen))
        self._course = self._course + weight * (self._centre.rates - self._course)
        self._usual_extents = self._usual_extents + weight * (
            self._extents.values - self._usual_extents
        )
        look = self.look + weight * (sighting.look - self.look)
        self.look = look / math.sqrt(look @ look + 1e-9)
        self.sighting, self.unseen, self.hidden, self.past_cut = sighting, 0.0, False, False

    def miss(self) -> None:
        """The last boxes of a face that goes behind something are dragged and squeezed."""
        self.hidden, self.snapshot = True, None
        self._centre.rates = self._course
        self._extents.values, self._extents.rates = self._usual_extents, np.zeros(2)

    def stretch(self, factors: Floats) -> None:
        """For a frame of another size, by the factors of its width and its height."""
        self._start_box(self.box * np.tile(factors, 2))
        self._course, self._usual_extents = self._course * factors, self._extents.values
        self.sighting, self.snapshot = replace(self.sighting, box=self.box), None

    def _start_box(self, box: Floats) -> None:
        centre, extents = _measures(box)
        self._centre, self._extents = Kalman(centre, CENTRE), Kalman(extents, EXTENTS)
        self._place()

    def _place(self) -> None:
        x, y = self._centre.values.tolist()
        width, height = map(math.exp, self._extents.values.tolist())
        self.box: Floats = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        self.size = math.sqrt(width * height)


def _measures(box: Floats) -> tuple[Floats, Floats]:
    return (box[:2] + box[2:]) / 2, np.log(box[2:] - box[:2])


def _weight(seconds: float, memory: float) -> float:
    """Of a new value in a running mean."""
    return 1 - math.exp(-seconds / memory)
