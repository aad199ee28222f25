"""An image at ever smaller sizes, and the square windows cut from it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from PIL import Image

from faceparts.arrays import Floats, Pixels

SMALLEST_LEVEL = 14  # pixels on the longer side: a face that overflows the frame fits the scan here
MOST_STRETCH = 1.2  # how far a window's level may be enlarged before a finer one is used
RIM_STRIDE = 4  # how many times as far apart the pixels of a window's rim are
THUMBNAIL = 128  # pixels on the longer side, at the most
MOST_GAIN = 8  # a darker photo holds little but noise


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

    @property
    def thumbnail_level(self) -> int:
        return sum(max(shape) > THUMBNAIL for shape in self.shapes[:-1])

    def brightened(self, white: int) -> Pyramid:
        """By the largest whole factor that keeps it under `white`: faint edges hardly wake Φ."""
        # A few pixels settle most photos. A small lit face in the dark needs a closer look.
        if not white or 2 * _brightest(self.levels[self.thumbnail_level][::4, ::4]) > white:
            return self
        close = min(int((self.scales[1:] >= self.scales[0] / 4).sum()), self.thumbnail_level)
        if (gain := min(white // _brightest(self.levels[close]), MOST_GAIN)) < 2:
            return self

        def level(index: int) -> Pixels:
            pixels: Pixels = np.minimum(self.levels[index], 255 // gain)
            pixels *= gain
            return pixels

        return LazyPyramid(self.scales, self.shapes, level)

    def windows(self, centres: Floats, sides: Floats, size: int, rim: int = 0) -> Pixels:
        """Squares of the image of `size` pixels, inside any rim. Past an edge, the edge repeats.

        Each comes from the coarsest level that holds enough detail, so the nearest pixel is
        nearly as good as an interpolated one, at a tenth of the cost.
        """
        chosen = (sides[:, None] * self.scales[1:] >= size / MOST_STRETCH).sum(axis=1)
        steps = window_steps(size, rim)
        samples = centres[:, :, None] + sides[:, None, None] * steps
        samples = np.maximum(samples * self.scales[chosen, None, None], 0).astype(np.intp)
        words = np.empty((len(sides), len(steps), len(steps)), np.uint32)
        for index in set(chosen.tolist()):
            level, here = self.levels[index], chosen == index
            height, width, _ = level.shape
            columns = np.minimum(samples[here, 0], width - 1)
            rows = np.minimum(samples[here, 1], height - 1) * width
            words[here] = level.view(np.uint32).take(rows[:, :, None] + columns[:, None, :])
        return words.view(np.uint8).reshape(*words.shape, 4)


class LazyPyramid(Pyramid):
    """Each level is made when it is first needed."""

    def __init__(
        self, scales: Floats, shapes: list[tuple[int, int]], make_level: Callable[[int], Pixels]
    ) -> None:
        self.scales, self.shapes = cast(Any, scales), shapes
        self.levels = _Levels(len(scales), make_level)


class _Levels(Sequence[Pixels]):
    def __init__(self, count: int, make: Callable[[int], Pixels]) -> None:
        self._indices, self._make = range(count), make
        self._made: dict[int, Pixels] = {}

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, slice):
            return [self[index] for index in self._indices[which]]
        if (index := self._indices[which]) not in self._made:
            self._made[index] = self._make(index)
        return self._made[index]


@cache
def window_steps(size: int, rim: int) -> Floats:
    """Where the pixels of a window's row lie, in sides from its centre."""
    even = (np.arange(-rim, size + rim, dtype=np.float32) + 0.5) / size - 0.5
    return np.asarray(even + (RIM_STRIDE - 1) * (even - even.clip(-0.5, 0.5)))


def mirrored(windows: Pixels) -> Pixels:
    return np.ascontiguousarray(windows.view(np.uint32)[:, :, ::-1]).view(np.uint8)


def _brightest(pixels: Pixels) -> int:
    return int(pixels[..., :3].max(initial=1))


def _shrunk(image: Image.Image, shrink: float) -> Image.Image:
    width, height = (max(int(side * shrink), 1) for side in image.size)
    # Naming the source box keeps the scale exact although the size is rounded.
    box = (0, 0, min(width / shrink, image.width), min(height / shrink, image.height))
    return image.resize((width, height), Image.Resampling.BILINEAR, box)


def _pixels(image: Image.Image) -> Pixels:
    return np.frombuffer(image.tobytes("raw", "RGBX"), np.uint8).reshape(-1, image.width, 4)
