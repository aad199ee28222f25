"""Pictures and videos for `--draw`: made in a scratch folder, and moved into place once whole."""

import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path, PurePosixPath

from PIL import Image, ImageOps

from faceparts.cli.inputs import Input
from faceparts.errors import BadVideo

LONGEST_STEM = 230  # bytes, which leaves room for a number and a suffix within the usual 255
LONGEST_JPEG_SIDE = 65_500
TICK = Fraction(1, 90_000)  # seconds
BT_601 = 6  # FFmpeg's way from RGB. Unless told, players assume another for large frames


@dataclass(frozen=True)
class Drawn:
    path: Path  # in the scratch folder
    of: Input


class Gallery:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers: dict[Path, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def add(self, drawn: Drawn) -> tuple[Path, bool]:
        """Its path, and whether that had to be one of `name-2`, `name-3`… to replace nothing."""
        short, suffix = PurePosixPath(drawn.of.short), drawn.path.suffix
        folder, stem = self._folder / short.parent, short.stem
        while len(os.fsencode(stem)) > LONGEST_STEM:
            stem = stem[:-1]
        folder.mkdir(parents=True, exist_ok=True)
        numbers = self._numbers[folder / f"{stem}{suffix}"]
        while True:
            number = next(numbers)
            path = folder / (f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}")
            try:
                path.touch(exist_ok=False)  # in one step, so that two runs cannot both take it
            except FileExistsError:
                continue
            return drawn.path.replace(path), number > 1


def save_picture(picture: Image.Image, scratch: Path, of: Input) -> Drawn:
    if of.short.lower().endswith(".png") or max(picture.size) > LONGEST_JPEG_SIDE:
        picture.save(path := scratch.with_suffix(".png"), compress_level=3)
    else:
        picture.save(path := scratch.with_suffix(".jpg"), quality=92, subsampling=0, comment=b"")
    return Drawn(path, of)


@contextmanager
def recording(path: Path) -> Iterator[Callable[[Image.Image, float], None]]:
    """A function that adds a picture at a time in seconds, to H.264 that any player shows."""
    import av  # slow to load, and photos do not need it

    last = -1

    def add(picture: Image.Image, seconds: float) -> None:
        nonlocal last
        if last < 0:  # 4:2:0 colour needs even sides
            encoder.width, encoder.height = (side + side % 2 for side in picture.size)
        if picture.size != (size := (encoder.width, encoder.height)):  # a phone may turn midway
            picture = ImageOps.pad(picture, size)
        frame = av.VideoFrame.from_image(picture)
        last = frame.pts = max(round(seconds / TICK), last + 1)
        frame.time_base = TICK
        container.mux(stream.encode(frame))

    try:
        with av.open(path, "w", options={"movflags": "faststart"}) as container:
            stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "20"})
            encoder = stream.cctx
            encoder.pix_fmt, encoder.colorspace, encoder.time_base = "yuv420p", BT_601, TICK
            try:
                yield add
            finally:
                if last >= 0:
                    container.mux(stream.encode())
    except av.FFmpegError as error:
        raise BadVideo(f"It cannot be drawn: {error.strerror}. Leave out --draw.") from error
