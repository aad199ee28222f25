"""Follows faces through video: a file with `track`, or live images with a `Tracker`."""

from collections.abc import Generator, Iterator

from PIL import Image

from faceparts.describe import Json
from faceparts.limits import Limits
from faceparts.model import Model
from faceparts.query import TrackQuery
from faceparts.video.container import VideoLike
from faceparts.video.decoding import decode
from faceparts.video.tracker import Tracker

__all__ = ["Tracker", "VideoLike", "frames", "steps", "track"]


def track(model: Model, video: VideoLike, query: TrackQuery, limits: Limits) -> Iterator[Json]:
    """A line for each frame. A damaged video gives its good frames, and then raises."""
    return (line for line in steps(model, video, query, limits) if line)


def steps(
    model: Model, video: VideoLike, query: TrackQuery, limits: Limits
) -> Generator[Json | None]:
    """As `track`, with None for each spoilt frame, so that no step is long."""
    tracker = Tracker(model, query, limits)
    for frame in decode(video, limits):
        yield tracker.follow(frame, frame.time) if frame else None


def frames(video: VideoLike, limits: Limits | None = None) -> Iterator[tuple[float, Image.Image]]:
    """The time and the upright RGB image of each frame that `track` answers."""
    return ((frame.time, frame.image()) for frame in decode(video, limits or Limits()) if frame)
