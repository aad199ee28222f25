"""What the routes share."""

from collections.abc import Callable, Hashable

from starlette.requests import Request

from faceparts.detector import Detector
from faceparts.settings import Settings
from faceparts.web import uploads
from faceparts.web.workload import Job, Workload


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.detector = Detector(settings.model_store, settings)
        self.models = self.detector.models()  # loads them all, so a damaged one stops the start
        self.workload = Workload(settings)
        self.stopping = False

    async def answer[T](
        self, request: Request, prepare: Callable[[bytes], Job[T]], kind: Hashable
    ) -> T:
        """Read the request's image, and run the job that `prepare` makes of it."""
        async with self.workload.holding(uploads.chunks(request, self.settings, "image")) as image:
            return await self.workload.run(prepare, image, kind, request.is_disconnected)
