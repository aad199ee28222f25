"""Photos as people have them, to upright RGB pixels."""

import io
import os
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from faceparts.arrays import Pixels
from faceparts.errors import BadImage, UnsupportedFormat
from faceparts.limits import Limits

FORMATS = "JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF"

ImageLike = bytes | str | os.PathLike[str] | BinaryIO | Image.Image | Pixels


class Picture:
    """An image whose header has been read. Its size is as a viewer shows it."""

    def __init__(self, source: ImageLike, limits: Limits | None = None) -> None:
        self._image = _open(source)
        self._orientation = self._image.getexif().get(ExifTags.Base.Orientation, 1)
        sideways = self._orientation in (5, 6, 7, 8)
        self.width, self.height = self._image.size[::-1] if sideways else self._image.size

    def memory(self, reduction: int = 1) -> int:
        """The most bytes that `decode` holds at once."""
        return 4 * self.width * self.height // (reduction**2 if self._image.format == "JPEG" else 1)

    def decode(self, reduction: int = 1) -> Image.Image:
        """Upright RGB, shrunk by a power of two with its sides rounded up."""
        image, width = self._image, self._image.width
        try:
            if drafted := image.draft("RGB", (width // reduction, image.height // reduction)):
                reduction //= round(width / drafted[1][2])
            image.load()
        except OSError as error:
            raise BadImage(f"The image is damaged: {error}. Send the whole file.") from error
        image = image if self._orientation == 1 else ImageOps.exif_transpose(image)
        image = image if image.mode == "RGB" else image.convert("RGB")
        return image.reduce(reduction) if reduction > 1 else image


def _open(source: ImageLike) -> Image.Image:
    if isinstance(source, Image.Image):
        return source.copy()
    if hasattr(source, "__array_interface__"):
        return Image.fromarray(source)
    if isinstance(source, str | os.PathLike):
        source = Path(source).read_bytes()
    try:
        return Image.open(
            io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS
        )
    except UnidentifiedImageError:
        raise UnsupportedFormat(
            f"This is no image that can be read. Send {', '.join(FORMATS)}."
        ) from None
