"""What is done with one file, in this process or by asking a service."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceparts.cli.gallery import Drawn, recording, save_picture
from faceparts.cli.inputs import STANDARD_INPUT, Failure, Input
from faceparts.cli.outputs import Output
from faceparts.errors import FacepartsError, TooLarge, UnknownModel
from faceparts.limits import MEBIBYTE, Limits

if TYPE_CHECKING:
    from faceparts.detector import Detector


@dataclass(frozen=True)
class Local:
    model_store: str | Path | None
    limits: Limits

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return FacepartsError, OSError

    @cache  # noqa: B019 (by value, so that each process loads its models once)
    def open(self) -> Detector:
        from faceparts.detector import Detector

        return Detector(self.model_store, self.limits)

    def check(self, model: str) -> None:
        self.open().store[model]

    def recheck(self, error: Exception) -> None:
        pass


@dataclass(frozen=True)
class Remote:
    url: str
    api_key: str | None

    @property
    def errors(self) -> tuple[type[Exception], ...]:
        return FacepartsError, OSError, _sdk().FacepartsError

    @cache  # noqa: B019 (by value, so that each process keeps one connection)
    def open(self) -> Any:
        return _sdk().Client(self.url, self.api_key)

    def check(self, model: str) -> None:
        if model not in (names := self._models()):
            raise UnknownModel(f"There is no model {model!r}. Use {', '.join(names)}.")

    def recheck(self, error: Exception) -> None:
        """Ends the run if the service has gone, or every file left would wait for it in turn."""
        if isinstance(error, _sdk().Unreachable | _sdk().Unauthorized):
            self._models()

    def _models(self) -> list[str]:
        sdk = _sdk()
        try:
            # Not `open`: workers must not inherit a connection.
            with sdk.Client(self.url, self.api_key) as client:
                return [model.name for model in client.models().models]
        except sdk.Unauthorized:
            raise FacepartsError(
                "The service wants its key. Put it in FACEPARTS_API_KEY."
            ) from None
        except (sdk.FacepartsError, ValueError) as error:
            raise FacepartsError(str(error)) from None


def _sdk() -> Any:
    return import_module("faceparts._client")  # the wheel's own copy of `faceparts_client`


@dataclass(frozen=True)
class Task:
    command: str
    options: dict[str, Any]
    place: Local | Remote
    output: type[Output]
    limits: Limits
    draws: bool
    short_names: bool
    scratch: Path | None  # there is one for drawings and for videos

    def __call__(self, given: Input) -> Iterator[Drawn | Failure | Any]:
        """The output's entries as they are ready, and then any drawing or failure."""
        try:
            yield from self._video(given) if self.command == "track" else self._photo(given)
        except self.place.errors as error:
            cause = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else error
            yield Failure(given.name, str(cause))
            self.place.recheck(error)

    def new_path(self) -> Path:
        assert self.scratch is not None
        return self.scratch / uuid.uuid4().hex

    def _photo(self, given: Input) -> Iterator[Any]:
        photo = _file(given) or b"".join(_piped(given, self.limits.max_bytes, "max_bytes"))
        reply = getattr(self.place.open(), self.command)(photo, **self.options)
        yield self.output.entry(given.short if self.short_names else given.name, reply)
        if self.draws:
            from faceparts.drawing import draw

            yield save_picture(draw(photo, reply.faces, self.limits), self.new_path(), given)

    def _video(self, given: Input) -> Iterator[Any]:
        if not (video := _file(given)):  # its index may be at the end
            with (video := self.new_path()).open("wb") as copy:
                copy.writelines(_piped(given, self.limits.max_video_bytes, "max_video_bytes"))
        frames = self.place.open().track(video, **self.options)
        for frame in self._drawing(video, frames, given) if self.draws else frames:
            yield frame if isinstance(frame, Drawn) else self.output.entry(given.name, frame)

    def _drawing(self, video: Path, frames: Iterator[Any], given: Input) -> Iterator[Any]:
        """`frames`, and then the video of them, even if damage has cut it short."""
        from faceparts.drawing import draw
        from faceparts.video import frames as pictures_of

        path, damage = self.new_path().with_suffix(".mp4"), None
        pictures = pictures_of(video, self.limits)
        with recording(path) as add:
            try:
                for frame, (seconds, picture) in zip(frames, pictures, strict=False):
                    add(draw(picture, frame.faces, self.limits), seconds)
                    yield frame
            except self.place.errors as error:
                damage = error
        if path.exists():  # not before its first frame
            yield Drawn(path, given)
        if damage:
            raise damage


def _file(given: Input) -> Path | None:
    """None for what can be read only once."""
    path = Path(given.name)
    return path if given.name != STANDARD_INPUT and path.is_file() else None


def _piped(given: Input, limit: int, setting: str) -> Iterator[bytes]:
    standard = given.name == STANDARD_INPUT
    with open(0 if standard else given.name, "rb", closefd=not standard) as pipe:
        size = 0
        while block := pipe.read(MEBIBYTE):
            if (size := size + len(block)) > limit:
                raise TooLarge(
                    f"It is longer than {limit} bytes. Raise FACEPARTS_{setting.upper()}."
                )
            yield block
