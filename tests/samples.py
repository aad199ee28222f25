"""A short video, for the tests of the client, the command line and the manual."""

import av
from PIL import Image

from support import ASTRONAUT

FRAMES, RATE = 6, 10


def write_clip(path, size=(256, 240)):
    """The astronaut's face, sliding to the left."""
    photo = Image.open(ASTRONAUT)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", RATE, {"qmax": "3"})
        stream.cctx.width, stream.cctx.height = size
        for left in range(90, 90 + 2 * FRAMES, 2):
            picture = photo.crop((left, 0, left + size[0], size[1]))
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return path
