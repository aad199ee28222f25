"""Follows faces through video: a file with `track`, or live images with a `Tracker`."""

from collections.abc import Generator

from PIL import Image

from faceparts.describe import Json
from faceparts.limits import Limits
from faceparts.model import Model
from faceparts.query import TrackQuery
from faceparts.video.container import VideoLike
from faceparts.video.decoding import decode
from faceparts.video.tracker import Tracker

__all__ = ["Tracker", "VideoLike", "frames", "track"]


def track(
    model: Model, video: VideoLike, query: TrackQuery, limits: Limits
) -> Generator[Json, None, None]:
    """A line for each frame. A damaged video gives its good frames, and then raises."""
    tracker = Tracker(model, query, limits)
    for frame in decode(video, limits):
        yield tracker.follow(frame, frame.time)


def frames(
    video: VideoLike, limits: Limits | None = None
) -> Generator[tuple[float, Image.Image], None, None]:
    """The time and the upright RGB image of each frame that `track` answers."""
    for frame in decode(video, limits or Limits()):
        yield frame.time, frame.image()
