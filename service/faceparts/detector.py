"""The three calls, in-process."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Unpack

from faceparts.details import Detail
from faceparts.images import ImageLike, Picture
from faceparts.job import Job
from faceparts.limits import Limits
from faceparts.query import BoxOptions, BoxQuery, Options, Query, TrackOptions, TrackQuery
from faceparts.replies import ComponentsReply, DetectReply, Frame, ModelInfo, ModelsReply, PoseReply
from faceparts.search import Search
from faceparts.store import Store

if TYPE_CHECKING:
    from faceparts.video import Tracker


class Detector:
    """Finds faces with the shipped models and those in `model_store`. Threads may share one.

    An image is a path, bytes, a file, a Pillow image or an RGB array. The options are the HTTP
    queries, by the same names.
    """

    def __init__(
        self, model_store: str | os.PathLike[str] | None = None, limits: Limits | None = None
    ) -> None:
        self.limits = limits or Limits()
        self.store = Store(None if model_store is None else Path(model_store))

    def detect(self, image: ImageLike, **options: Unpack[Options]) -> DetectReply:
        """A box and a score for each face."""
        return DetectReply(**self.prepare(image, Query.parse(options), "detect").run())

    def pose(self, image: ImageLike, **options: Unpack[BoxOptions]) -> PoseReply:
        """As `detect`, with each head's pose and view."""
        return PoseReply(**self.prepare(image, BoxQuery.parse(options), "pose").run())

    def components(self, image: ImageLike, **options: Unpack[BoxOptions]) -> ComponentsReply:
        """As `pose`, with a score and a position for each of 14 components."""
        return ComponentsReply(**self.prepare(image, BoxQuery.parse(options), "components").run())

    def track(
        self, video: bytes | str | os.PathLike[str] | BinaryIO, **options: Unpack[TrackOptions]
    ) -> Iterator[Frame]:
        """Each frame's faces, as `pose` gives them and with an `id`, as soon as they are found."""
        from faceparts.video import track  # FFmpeg is slow to load, and photos do not need it

        query = TrackQuery.parse(options)
        return (Frame(**line) for line in track(self.store[query.model], video, query, self.limits))

    def tracker(self, **options: Unpack[TrackOptions]) -> Tracker:
        """As `track`, for frames that come one at a time, such as a camera's."""
        from faceparts.video import Tracker

        query = TrackQuery.parse(options)
        return Tracker(self.store[query.model], query, self.limits)

    def models(self) -> ModelsReply:
        return ModelsReply(
            models=[
                ModelInfo(
                    name=model.name,
                    version=model.manifest.version,
                    description=model.manifest.description,
                    smallest_face=model.manifest.scan.smallest_face,
                )
                for model in self.store
            ]
        )

    def prepare(self, image: ImageLike, query: Query, detail: Detail) -> Job:
        """Reads only the image's header, and refuses what is past the limits."""
        model, picture = self.store[query.model], Picture(image, self.limits)
        search = Search(model, query, picture.width, picture.height, detail)
        return Job(picture, search, self.limits)
