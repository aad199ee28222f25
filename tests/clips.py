"""Video that the tests compose, so that where each face is in each frame is known."""

import io
from fractions import Fraction
from functools import cache

import av
import numpy as np
from PIL import Image

from support import ASTRONAUT, COFFEE, HOPPER, overlap

SIZE, RATE = (320, 240), 25
# Each photo, and the middle and the size of its face.
PEOPLE = {"astronaut": (ASTRONAUT, 226, 120, 100), "hopper": (HOPPER, 267, 224, 190)}
HEAD = 1.7  # the side of what is pasted, over the size of the face


@cache
def head(who, size):
    photo, x, y, face = PEOPLE[who]
    half, side = HEAD * face / 2, round(HEAD * size)
    return Image.open(photo).resize((side, side), box=(x - half, y - half, x + half, y + half))


@cache
def backdrop(kind="wall", size=SIZE):
    if kind == "coffee":
        return Image.open(COFFEE).resize(size)
    blotches = np.random.default_rng(0).integers(70, 190, (6, 8, 3), np.uint8)
    return Image.fromarray(blotches).resize(size)


def compose(*people, behind=None):
    """Each person is (who, x, y, size), by the middle of the face. The last is in front."""
    frame = (behind or backdrop()).copy()
    for who, x, y, size in people:
        patch = head(who, size)
        frame.paste(patch, (round(x - patch.width / 2), round(y - patch.height / 2)))
    return frame


def face_at(line, person):
    """The face of a frame's reply that is this person's, if there is one."""
    _, x, y, size = person
    truth = (x - 0.45 * size, y - 0.55 * size, 0.9 * size, 1.1 * size)
    return next((face for face in line.faces if overlap(face.box, truth) > 0.45), None)


class Pipe(io.BytesIO):
    """A muxer cannot go back in it to write sizes and an index, as in a browser's recorder."""

    def seekable(self):
        return False


def encode(
    frames, kind="mp4", codec="libx264", *, stamps=None, prepare=None, file=None, **muxer_options
):
    """`stamps` are in milliseconds, and `prepare` may change the stream before it starts."""
    file = io.BytesIO() if file is None else file
    speed = {"libx264": {"preset": "veryfast"}, "libsvtav1": {"preset": "12"}}
    speed |= {name: {"deadline": "realtime", "cpu-used": "8"} for name in ("libvpx", "libvpx-vp9")}
    speed["libx265"] = {"preset": "ultrafast", "x265-params": "log-level=none"}
    with av.open(file, "w", kind, container_options=muxer_options) as container:
        stream = container.add_stream(codec, RATE, speed.get(codec))
        encoder = stream.cctx
        encoder.width, encoder.height = frames[0].size
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        encoder.bit_rate, encoder.thread_count = 1_000_000, 1
        encoder.time_base = Fraction(1, 1000 if stamps else RATE)
        if prepare:
            prepare(stream)
        for index, image in enumerate(frames):
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = stamps[index] if stamps else index, encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue() if isinstance(file, io.BytesIO) else file.read_bytes()


def stroll(count=12):
    """One person who walks to the right: where she is in each frame, and the frames."""
    places = [("astronaut", 90 + 3 * step, 100, 60) for step in range(count)]
    return places, [compose(place) for place in places]
