"""Opens an image file, and reads from its header what decoding it will cost."""

import io
import re
from collections.abc import Iterator
from itertools import islice

import pillow_heif
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.TiffImagePlugin import TiffImageFile

from faceparts.errors import BadImage, FacepartsError, TooLarge, UnsupportedFormat
from faceparts.limits import MEBIBYTE, Limits


class _StillGif(GifImageFile):
    """To get ready for a second frame, Pillow would fill a canvas before any limit is checked."""

    disposal_method = property(lambda _: 0, lambda *_: None)


Image.register_open("STILL_GIF", _StillGif)
pillow_heif.register_heif_opener()

FORMATS = "JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "STILL_GIF"  # JPEG covers MPO
DECODER_BYTES = {"WEBP": 12, "AVIF": 10, "HEIF": 6}  # a pixel: planes, canvases and copies
MOST_PIECES = 400_000  # Pillow steps through a file's chunks, strips and padding in Python
MOST_SCANS = 100  # one of a few bytes costs a pass over a whole JPEG; encoders write about 10
IN_PIECES = "The image file is in too many pieces. Save it again as a plain JPEG or PNG."
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")


def open_image(data: bytes, limits: Limits) -> Image.Image:
    """The file's first or primary image, with none of its pixels decoded."""
    if not data:
        raise BadImage("The image is empty. Send the bytes of an image file.")
    if Image.MAX_IMAGE_PIXELS and limits.max_pixels > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = limits.max_pixels  # or it would refuse a phone's 200 megapixels
    try:
        image = Image.open(_Metered(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise UnsupportedFormat(
            f"The file, which starts with {data[:8]!r}, is of an unknown format, or its header is "
            "damaged or cut short. Send a whole JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
        ) from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise TooLarge(
            f"The image has more pixels than the {limits.max_pixels:,} that max_pixels allows. "
            "Scale it down."
        ) from None
    except Exception as error:
        raise explained(error) from error
    image.decodermaxblock = MEBIBYTE
    return image


def explained(error: Exception) -> FacepartsError:
    """Decoders raise almost any type of error at a bad file."""
    if isinstance(error, FacepartsError):
        return error
    if isinstance(error, MemoryError):
        return TooLarge("There is not enough memory to decode the image. Scale it down.")
    return BadImage(
        f"The image is cut short, damaged or of a rare kind: {str(error).strip().rstrip('.')}. "
        "Send the whole file, or save it again."
    )


def free_reduction(image: Image.Image) -> int:
    """By how much the decoder itself can shrink the image, without ever holding all of it."""
    lossy_jpeg = isinstance(image, JpegImageFile) and image.quantization
    return 8 if lossy_jpeg and min(image.size) >= 8 else 1


def decoder_memory(image: Image.Image, data: bytes) -> int:
    """The bytes that the decoder holds besides the pixels that it delivers."""
    pixels = image.width * image.height
    if isinstance(image, JpegImageFile):
        return len(data) + _jpeg_memory(image, data)
    if isinstance(image, TiffImageFile):
        return len(data) + _tiff_memory(image)
    deep = 4 if image.info.get("bit_depth", 8) > 8 else 0
    return len(data) + (DECODER_BYTES.get(str(image.format), 0) + deep) * pixels


def _jpeg_memory(image: JpegImageFile, data: bytes) -> int:
    """Unless the first scan holds all there is, libjpeg keeps every coefficient at full size."""
    scans = _jpeg_scans(data)
    if next(scans, 0) == image.layers and "progressive" not in image.info:
        return 0
    if list(islice(scans, MOST_SCANS, MOST_SCANS + 1)):
        raise TooLarge(IN_PIECES)
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * image.width * image.height * sum(samples) // max(*samples, 1)


def _jpeg_scans(data: bytes) -> Iterator[int]:
    """How many colours each scan holds."""
    start = 0
    for _ in range(MOST_PIECES):
        marker = JPEG_MARKER.search(data, start)
        if not marker or marker[0] == b"\xff\xd9":
            return
        start = marker.end()
        if marker[0] == b"\xff\xda":
            yield int.from_bytes(data[start + 2 : start + 3])
        start += int.from_bytes(data[start : start + 2])
    raise TooLarge(IN_PIECES)


def _tiff_memory(image: TiffImageFile) -> int:
    """A strip or a tile, which may be the whole image or more, and a copy to turn upright."""
    tags, pixels = image.tag_v2, image.width * image.height
    strip = min(int(tags[Tag.ImageWidth]) * int(tags.get(Tag.RowsPerStrip, pixels)), pixels)
    tile = int(tags.get(Tag.TileWidth, 0)) * int(tags.get(Tag.TileLength, 0))
    depth = max(tags.get(Tag.BitsPerSample, (1,))) * int(tags.get(Tag.SamplesPerPixel, 1))
    turned = 4 * pixels if tags.get(Tag.Orientation, 1) != 1 else 0
    return int(max(strip, tile) * max(depth // 8, 4) + turned)


class _Metered(io.BytesIO):
    """Stops a file of countless tiny pieces from taking minutes over a few pixels."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > MOST_PIECES:
            raise TooLarge(IN_PIECES)
        return io.BytesIO.read(self, size)
