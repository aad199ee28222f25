"""Photos as people have them, to upright RGB pixels."""

import io
import os
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from faceparts import formats
from faceparts.arrays import Pixels
from faceparts.errors import BadImage
from faceparts.limits import MEBIBYTE, Limits

ImageLike = (
    bytes | bytearray | memoryview | str | os.PathLike[str] | BinaryIO | Image.Image | Pixels
)

DEFAULT_LIMITS = Limits()
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
PNG_DEPTH = 24  # where the header gives the bits of a sample
DEEP_GREYS = "I", "F", "I;16", "I;16B", "I;16L", "I;16N"
USUAL_WHITES = 1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1


class Picture:
    """An image whose header has been read. Its size is as a viewer shows it."""

    def __init__(self, source: ImageLike, limits: Limits | None = None) -> None:
        self._limits = limits or DEFAULT_LIMITS
        self._source = _bytes_or_image(source, self._limits)
        image = self._open()
        self._unread: Image.Image | None = image
        self._limits.check_size(*image.size)
        try:
            if isinstance(self._source, bytes):
                self._decoder_memory = formats.decoder_memory(image, self._source)
                self._free_reduction = formats.free_reduction(image)
            else:
                self._decoder_memory, self._free_reduction = 0, 1
                image.load()  # the caller's own, whose EXIF may follow its pixels
            self._orientation = _orientation(image)
            self._depth = _bytes_a_pixel(image, turned=self._orientation != 1)
        except Exception as error:
            raise formats.explained(error) from error
        self.width, self.height = image.size[::-1] if self._orientation > 4 else image.size

    def pixels(self, reduction: int = 1) -> int:
        """How many `decode` delivers."""
        return -(-self.width // reduction) * -(-self.height // reduction)

    def memory(self, reduction: int = 1) -> int:
        """The most bytes that `decode` holds at once, besides the file."""
        decoded = self.pixels(min(reduction, self._free_reduction))
        rows = 32 * max(self.width, self.height)  # buffers and pointers, which count in a strip
        return self._decoder_memory + self._depth * decoded + 4 * self.pixels(reduction) + rows

    def decode(self, reduction: int = 1) -> Image.Image:
        """Upright RGB, shrunk by a power of two with its sides rounded up."""
        # Letting go of the image frees its full-size pixels as soon as they have been shrunk.
        image, self._unread = self._unread or self._open(), None
        free = min(reduction, self._free_reduction)
        try:
            if free > 1 and not image.draft(None, (image.width // free, image.height // free)):
                raise ValueError("a lossless JPEG with the tables of a lossy one")
            image.load()
            image = _as_shown(image)
        except Exception as error:
            raise formats.explained(error) from error
        if self._orientation != 1:
            image = image.transpose(TO_UPRIGHT[self._orientation])
            image.info = {}  # or its EXIF would have it turned a second time
        if reduction > free:
            image = image.reduce(reduction // free)
        return image.convert("RGB") if image.mode != "RGB" or image is self._source else image

    def _open(self) -> Image.Image:
        if not isinstance(self._source, bytes):
            return self._source
        image = formats.open_image(self._source, self._limits)
        if isinstance(image, PngImageFile):
            _complete_png_info(image, self._source)
        return image


def _bytes_or_image(source: ImageLike, limits: Limits) -> bytes | Image.Image:
    if isinstance(source, bytes | bytearray | memoryview):
        limits.check_bytes(len(source))
        return bytes(source)
    if isinstance(source, Image.Image):
        return source
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, str | os.PathLike):
        with Path(source).open("rb") as file:
            return _read(file, limits)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return _read(source, limits)
    raise BadImage(
        f"A {type(source).__name__} is no image. "
        "Give a path, bytes, a file opened with 'rb', a Pillow image or a NumPy array."
    )


def _read(file: BinaryIO, limits: Limits) -> bytes:
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    data = io.BytesIO()
    while block := file.read(MEBIBYTE):
        limits.check_bytes(data.tell() + len(block))
        data.write(block)
    return data.getvalue()


def _from_array(array: Pixels) -> Image.Image:
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise BadImage(
            f"An array of shape {array.shape} is no image. "
            "Give (height, width, 3) for RGB, (height, width, 4) for RGBA or (height, width)."
        )
    if array.dtype != np.uint8:
        raise BadImage(
            f"An array of {array.dtype} does not say which value is white. "
            "Scale it to 0–255 and convert it to uint8."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _complete_png_info(image: PngImageFile, data: bytes) -> None:
    # EXIF may follow the pixels, as ImageMagick writes it, where Pillow sees it only on decoding.
    if "exif" not in image.info and (start := data.rfind(b"eXIf") + 4) > 8:
        image.info["exif"] = data[start : start + int.from_bytes(data[start - 8 : start - 4])]
    # Of 16-bit colour Pillow keeps the high bytes, but compares them with the key's low ones.
    if isinstance(key := image.info.get("transparency"), tuple) and data[PNG_DEPTH] == 16:
        image.info["transparency"] = tuple(value >> 8 for value in key)


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation that is still to be applied. What a viewer cannot read, it ignores."""
    if isinstance(image, TiffImageFile):
        return 1  # Pillow turns a TIFF itself
    try:
        # The base class's method, since a PNG's own decodes the image.
        orientation = Image.Image.getexif(image).get(Tag.Orientation)
        return int(orientation) if orientation in TO_UPRIGHT else 1
    except Exception:
        return 1


def _as_shown(image: Image.Image) -> Image.Image:
    """8-bit grey or RGB, as it looks on a white page."""
    if image.mode in DEEP_GREYS:
        return _eight_bit(image)
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        page = Image.new("RGB", image.size, "white")
        page.paste(image, mask=image)
        return page
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


def _bytes_a_pixel(image: Image.Image, turned: bool) -> int:
    """What the decoded image takes, with the copies on its way to being shown upright."""
    if image.mode in DEEP_GREYS:
        return 16
    if image.has_transparency_data:
        return 8 if image.mode == "RGBA" else 12
    return 4 if image.mode in ("1", "L", "RGB") and not turned else 8


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip. Such files seldom say which value is white, so the brightest tells."""
    values = np.asarray(image).astype(np.float32)
    transparent = values == image.info.get("transparency", np.nan)
    values[transparent | ~np.isfinite(values)] = 0
    values -= values.min(initial=0)
    brightest = float(values.max()) or 1
    values *= 255 / next((w for w in USUAL_WHITES if w / 4 < brightest <= w), brightest)
    if isinstance(image, TiffImageFile) and image.tag_v2.get(Tag.PhotometricInterpretation) == 0:
        np.subtract(255, values, out=values)  # "white is zero", which Pillow heeds up to 8 bits
    values[transparent] = 255
    return Image.fromarray(np.rint(values, out=values).astype(np.uint8))
