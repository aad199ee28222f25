"""An image at ever smaller sizes, and the square windows cut from it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from faceparts.arrays import Floats, Pixels

SMALLEST_LEVEL = 14  # pixels on the longer side: a face that overflows the frame fits the scan here
MOST_STRETCH = 1.2  # how far a window's level may be enlarged before a finer one is used


class Pyramid:
    """Levels of RGBX pixels, finest first, with `scales` in level pixels per image pixel.

    `image` is RGB, and may be the photo at a reduced `scale`. The fourth channel means nothing:
    it makes a pixel one 32-bit word, as Pillow holds it and as int8 convolutions like it.
    """

    def __init__(self, image: Image.Image, scale: float = 1, levels_per_octave: int = 1) -> None:
        shrinks = [2 ** (-step / levels_per_octave) for step in range(levels_per_octave)]
        images = [image] + [_shrunk(image, shrink) for shrink in shrinks[1:]]
        while max(images[-levels_per_octave].size) >= 2 * SMALLEST_LEVEL:
            images.append(images[-levels_per_octave].reduce(2))
        self.levels: Sequence[Pixels] = [_pixels(level) for level in images]
        self.shapes = [(level.height, level.width) for level in images]
        self.scales = scale * 2 ** (np.arange(len(images), dtype=np.float32) / -levels_per_octave)

    def windows(self, centres: Floats, sides: Floats, size: int) -> Pixels:
        """Squares of the image as (n, size, size, 4) pixels. Past an edge, the edge repeats.

        Each comes from the coarsest level that holds enough detail, so the nearest pixel is
        nearly as good as an interpolated one, at a tenth of the cost.
        """
        chosen = (sides[:, None] * self.scales[1:] >= size / MOST_STRETCH).sum(axis=1)
        steps = (np.arange(size, dtype=np.float32) + 0.5) / size - 0.5
        samples = centres[:, :, None] + sides[:, None, None] * steps
        samples = np.maximum(samples * self.scales[chosen, None, None], 0).astype(np.intp)
        words = np.empty((len(sides), size, size), np.uint32)
        for index in set(chosen.tolist()):
            level, here = self.levels[index], chosen == index
            height, width, _ = level.shape
            columns = np.minimum(samples[here, 0], width - 1)
            rows = np.minimum(samples[here, 1], height - 1) * width
            words[here] = level.view(np.uint32).take(rows[:, :, None] + columns[:, None, :])
        return words.view(np.uint8).reshape(-1, size, size, 4)


def mirrored(windows: Pixels) -> Pixels:
    return np.ascontiguousarray(windows.view(np.uint32)[:, :, ::-1]).view(np.uint8)


def _shrunk(image: Image.Image, shrink: float) -> Image.Image:
    width, height = (max(int(side * shrink), 1) for side in image.size)
    # Naming the source box keeps the scale exact although the size is rounded.
    box = (0, 0, min(width / shrink, image.width), min(height / shrink, image.height))
    return image.resize((width, height), Image.Resampling.BILINEAR, box)


def _pixels(image: Image.Image) -> Pixels:
    return np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(-1, image.width, 4)
