"""A video's good frames, as a player shows them: upright, with square pixels."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter
from PIL import Image

from faceparts.arrays import Pixels
from faceparts.errors import BadVideo
from faceparts.limits import Limits
from faceparts.pyramid import LazyPyramid, Pyramid
from faceparts.video.container import Container, VideoLike, check_pixels, check_seconds, opened
from faceparts.video.levels import scales_of

RESTART = 0.5  # seconds: stamps that go back further have started again, as in joined files
USUAL_RATE = 25  # frames a second, for a video that tells neither times nor a rate


class Display:
    """How to show the frames of one shape, learned from the first of them.

    Browsers change a recording's resolution as they go. Like a player, this keeps the first.
    """

    def __init__(self, first: av.VideoFrame, pixel_aspect: float) -> None:
        self._aspect = first.width / first.height
        matrix = first.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is shown at (a·x + c·y, b·x + d·y).
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix)) if matrix else (1, 0, 0, 0, 1)
        self._sideways = abs(b) > abs(a)
        across, down = (c, b) if self._sideways else (a, d)
        self._flips = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        size = max(round(first.width * pixel_aspect), 1), first.height
        self.width, self.height = size[::-1] if self._sideways else size
        self._scalers = defaultdict[float, VideoReformatter](VideoReformatter)

    def suits(self, frame: av.VideoFrame) -> bool:
        return math.isclose(frame.width / frame.height, self._aspect, rel_tol=0.05)

    def shape(self, scale: float) -> tuple[int, int]:
        return max(round(self.height * scale), 1), max(round(self.width * scale), 1)

    def pixels(self, frame: av.VideoFrame, scale: float) -> Pixels:
        """RGBX. Only what is asked for is converted, and it is turned once it is small."""
        width, height = self.shape(scale) if self._sideways else self.shape(scale)[::-1]
        scaled = self._scalers[scale].reformat(
            frame, width, height, "rgba", interpolation=Interpolation.AREA, threads=1
        )
        words = scaled.to_ndarray().view(np.uint32)[..., 0]
        upright = (words.T if self._sideways else words)[self._flips]
        return np.ascontiguousarray(upright)[..., None].view(np.uint8)


@dataclass(frozen=True)
class DecodedFrame:
    time: float
    _frame: av.VideoFrame
    _display: Display

    @property
    def width(self) -> int:
        return self._display.width

    @property
    def height(self) -> int:
        return self._display.height

    def pyramid(self, reduction: int, levels_per_octave: int) -> Pyramid:
        scales = scales_of(max(self.width, self.height), reduction, levels_per_octave)
        display, floats = self._display, scales.tolist()
        shapes = [display.shape(scale) for scale in floats]
        return LazyPyramid(scales, shapes, lambda i: display.pixels(self._frame, floats[i]))

    def image(self) -> Image.Image:
        return Image.fromarray(self._display.pixels(self._frame, 1)).convert("RGB")


def decode(video: VideoLike, limits: Limits) -> Iterator[DecodedFrame | None]:
    """Every frame, or None if it is spoilt, and after them `BadVideo` if any was."""
    with opened(video, limits) as container:
        stream, clock, display = container.stream, _Clock(container), None
        damage: float | None = None
        spoilt = False  # each frame builds on the ones before it, back to a key frame
        for frame in _frames(container):
            time = clock.time if frame is None else clock.tick(frame)
            check_seconds(time, limits)
            if frame is None or frame.is_corrupt:
                spoilt, damage = True, time if damage is None else damage
            elif frame.key_frame:
                spoilt = False
            if frame is None or spoilt:
                yield None
                continue
            check_pixels(frame.width, frame.height, limits)
            if display is None or not display.suits(frame):
                display = Display(frame, float(stream.sample_aspect_ratio or 1))
                check_pixels(display.width, display.height, limits)
            yield DecodedFrame(time, frame, display)
        if container.cut_short:
            raise BadVideo(f"The video is cut short at {clock.time:.2f} s. Send the whole file.")
        if damage is not None:
            raise BadVideo(
                f"The video is damaged, first at {damage:.2f} s, and the frames that this spoils "
                "were left out. Send an intact copy."
            )
        if display is None:
            raise BadVideo("The video has no frame that can be decoded. Send the whole file.")


def _frames(container: Container) -> Iterator[av.VideoFrame | None]:
    """Frames in the order shown, and None where the file fails to give one."""
    decoder = container.stream.cctx
    try:
        for packet in container.demuxer.demux(container.stream):
            if packet.is_corrupt:
                yield from _before_damage(decoder)
            elif packet.size:
                try:
                    yield from decoder.decode(packet)
                except av.FFmpegError:
                    yield from _before_damage(decoder)
        yield from decoder.decode(None)
    except av.FFmpegError, OSError:
        yield from _before_damage(decoder)


def _before_damage(decoder: av.VideoCodecContext) -> Iterator[av.VideoFrame | None]:
    """The good frames that the decoder still holds back to put them in order, and then None."""
    with suppress(av.FFmpegError):
        yield from decoder.decode(None)
    decoder.flush_buffers()
    yield None


class _Clock:
    """Seconds from the first frame. They go on rising where stamps are missing or start again."""

    def __init__(self, container: Container) -> None:
        self._unit = float(container.stream.time_base)
        self._step = 1 / float(container.stream.guessed_rate or USUAL_RATE)
        # AVI stamps frames only as they are decoded, and FFmpeg guesses badly at the rest.
        self._by_decoding = container.demuxer.format.name == "avi"
        self._origin: float | None = None
        self.time = 0.0

    def tick(self, frame: av.VideoFrame) -> float:
        stamp = frame.dts if self._by_decoding else frame.best_effort_timestamp
        if self._origin is None:
            self._origin = (stamp or 0) * self._unit
        elif stamp is None:
            self.time += self._step
        elif (time := stamp * self._unit - self._origin) > self.time - RESTART:
            self.time = max(time, self.time)
        else:
            self.time += self._step
            self._origin -= self.time - time
        return self.time
