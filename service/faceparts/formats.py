"""Opens an image file within limits, and reads from its header what decoding it will cost."""

import io
import re
import struct
import zlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import pillow_heif
from PIL import AvifImagePlugin, BmpImagePlugin, Image, TiffImagePlugin, WebPImagePlugin
from PIL.ExifTags import Base as Tag
from PIL.GifImagePlugin import GifImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from faceparts.errors import BadImage, FacepartsError, TooLarge, UnsupportedFormat
from faceparts.limits import MEBIBYTE, Limits

MOST_PIECES = 400_000  # Pillow steps through a file's chunks, strips and padding in Python
MOST_JPEG_SEGMENTS = 200  # each scan of a few bytes costs a pass over the image; encoders write 20
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")


def open_image(data: bytes, limits: Limits) -> ImageFile:
    """The file's first or primary image, with none of its pixels decoded."""
    if not data:
        raise BadImage("The image is empty. Send the bytes of an image file.")
    failure: FacepartsError | None = None
    reset = _limits.set(limits)
    try:
        # Not `Image.open`, which cannot tell a damaged file from one of an unknown format.
        for name, (accepts, read) in READERS.items():
            if accepts(data[:16]):
                try:
                    return read(data)
                except Exception as error:
                    failure = explained(error, name)  # AVIF and HEIC share some first bytes
    finally:
        _limits.reset(reset)
    raise failure or UnsupportedFormat(
        f"The file starts with {data[:8]!r}, so it is no image that can be read. "
        f"Send the bytes of one of these: {', '.join(READERS)}."
    )


def explained(error: Exception, format_name: str | None) -> FacepartsError:
    """Decoders raise almost any type of error at a bad file."""
    if isinstance(error, FacepartsError):
        return error
    if isinstance(error, MemoryError):
        return TooLarge("There is not enough memory to decode the image. Scale it down.")
    return BadImage(
        f"The {format_name or 'given'} image is cut short, damaged or of a rare kind: "
        f"{str(error).strip().rstrip('.')}. Send the whole file, or save it again."
    )


def free_reduction(image: Image.Image) -> int:
    """By how much the decoder itself can shrink the image, without ever holding all of it."""
    return 8 if isinstance(image, _Jpeg) and not image._lossless and min(image.size) >= 8 else 1


def decoder_memory(image: Image.Image) -> int:
    """The bytes that the decoder holds besides the file and the pixels that it delivers."""
    pixels = image.width * image.height
    match image:
        case _Jpeg(buffered=True):
            samples = [across * down for _, across, down, _ in image.layer]
            return 2 * pixels * sum(samples) // max(*samples, 1)
        case TiffImagePlugin.TiffImageFile():
            return _tiff_memory(image)
        case WebPImagePlugin.WebPImageFile():
            return 12 * pixels  # two canvases and a copy
        case AvifImagePlugin.AvifImageFile():
            return 10 * pixels  # planes of up to 16 bits, RGB and a copy
        case pillow_heif.HeifImageFile():
            return (6 if image.info["bit_depth"] == 8 else 10) * pixels
        case BmpImagePlugin.BmpImageFile():
            return 3 * pixels if image.tile and image.tile[0].codec_name == "bmp_rle" else 0
    return 0


def _tiff_memory(image: TiffImagePlugin.TiffImageFile) -> int:
    """A strip or a tile, which may be the whole image or more, and a copy to turn upright."""
    tags, pixels = image.tag_v2, image.width * image.height
    strip = min(tags[Tag.ImageWidth] * tags.get(Tag.RowsPerStrip, pixels), pixels)
    tile = tags.get(Tag.TileWidth, 0) * tags.get(Tag.TileLength, 0)
    depth = max(tags.get(Tag.BitsPerSample, (1,))) * tags.get(Tag.SamplesPerPixel, 1)
    turned = 4 * pixels if tags.get(Tag.Orientation, 1) != 1 else 0
    return int(max(strip, tile) * max(depth // 8, 4) + turned)


class _Metered(io.BytesIO):
    """Stops a file of countless tiny pieces from taking minutes over a few pixels."""

    _reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads += 1
        if self._reads > MOST_PIECES:
            raise _in_too_many_pieces()
        return io.BytesIO.read(self, size)


def _in_too_many_pieces() -> TooLarge:
    return TooLarge("The image file is in too many pieces. Save it again as a plain JPEG or PNG.")


class _Jpeg(JpegImageFile):
    """An MPO too, whose first picture is an ordinary JPEG."""

    def __init__(self, data: bytes) -> None:
        super().__init__(file := _Metered(data))
        self.decodermaxblock = MEBIBYTE
        # Unless the first scan holds all there is, libjpeg keeps every coefficient at full size.
        scan_of_all = data.startswith(b"\xff\xda", file.tell() - 8 - 2 * self.layers)
        self.buffered = "progressive" in self.info or not scan_of_all
        if self.buffered:
            _count_segments(data, file.tell())

    def _read_dpi_from_exif(self) -> None:
        """Of no use here, and broken EXIF must not refuse a good photo."""


def _count_segments(data: bytes, start: int) -> None:
    for _ in range(MOST_JPEG_SEGMENTS):
        marker = JPEG_MARKER.search(data, start)
        if not marker or marker[0] == b"\xff\xd9":
            return
        start = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    raise _in_too_many_pieces()


class _Gif(GifImageFile):
    """Only the first frame is read, so no canvas need be filled for the second on opening."""

    disposal_method: Any = property(lambda self: 0, lambda self, method: None)


def _png(data: bytes) -> PngImageFile:
    """Leaves out the chunks that change no pixel, and moves EXIF before the pixels.

    Pillow refuses a PNG for a long or damaged comment, and decodes it to look for later EXIF.
    """
    view, start = memoryview(data), 8
    head, pixels = [view[:start]], []
    for _ in range(MOST_PIECES // 4):
        if start + 12 > len(data):
            break
        length, kind = struct.unpack_from(">I4s", data, start)
        chunk = view[start : start + length + 12]
        if kind == b"IDAT":
            pixels.append(chunk)
        elif kind in (b"IHDR", b"PLTE", b"tRNS") or _is_sound_exif(chunk):
            head.append(chunk)
        elif kind == b"IEND":
            break
        start += len(chunk)
    else:
        raise _in_too_many_pieces()
    image = PngImageFile(io.BytesIO(b"".join(head + pixels)))
    if "transparency" in image.info and image.tile[0].args == "RGB;16B":
        # Pillow keeps each sample's high byte, but would compare it with the key's low one.
        image.info["transparency"] = tuple(value >> 8 for value in image.info["transparency"])
    return image


def _is_sound_exif(chunk: memoryview) -> bool:
    start = bytes(chunk[4:29])
    is_exif = start.startswith(b"eXIf") or start[4:] == b"Raw profile type exif"  # ImageMagick's
    return is_exif and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])


def _avif(data: bytes) -> ImageFile:
    try:
        return AvifImagePlugin.AvifImageFile(io.BytesIO(data))
    except Exception:
        # Broken EXIF is hidden under another name. An AVIF's container says which way is up.
        return AvifImagePlugin.AvifImageFile(io.BytesIO(data.replace(b"Exif", b"none", 1)))


def _metered(reader: type[ImageFile]) -> Callable[[bytes], ImageFile]:
    return lambda data: reader(_Metered(data))


READERS: dict[str, tuple[Any, Callable[[bytes], ImageFile]]] = {
    "JPEG": (Image.OPEN["JPEG"][1], _Jpeg),
    "PNG": (Image.OPEN["PNG"][1], _png),
    "WebP": (Image.OPEN["WEBP"][1], _metered(WebPImagePlugin.WebPImageFile)),
    "AVIF": (Image.OPEN["AVIF"][1], _avif),
    "HEIC": (
        lambda start: pillow_heif.get_file_mimetype(start).startswith("image/hei"),
        _metered(pillow_heif.HeifImageFile),
    ),
    "TIFF": (Image.OPEN["TIFF"][1], _metered(TiffImagePlugin.TiffImageFile)),
    "BMP": (Image.OPEN["BMP"][1], _metered(BmpImagePlugin.BmpImageFile)),
    "GIF": (Image.OPEN["GIF"][1], _metered(_Gif)),
}

# Pillow's bomb guard refuses a phone's 200 megapixels, and its only setting is global. So our
# limits stand in for it while `open_image` runs, and a host program's own images keep theirs.
_limits: ContextVar[Limits | None] = ContextVar("limits", default=None)
_pillows_guard = Image._decompression_bomb_check


def _guard(size: tuple[int, int], **options: Any) -> None:
    if limits := _limits.get():
        limits.check_size(*size)
    else:
        _pillows_guard(size, **options)


Image._decompression_bomb_check = _guard
