"""Pillow images and arrays as files, with no pixel changed. Only this module needs Pillow."""

import io
from typing import Any

from .errors import BadImage

try:
    from PIL import ExifTags, Image
except ImportError as error:
    raise ImportError("Sending an array needs Pillow. Run `pip install pillow`.") from error

PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B"
TIFF_MODES = *PNG_MODES, "CMYK", "LAB", "I", "I;16L", "F"
UNCOMPRESSED = 4_000_000  # pixels: up to here, compressing costs more than it saves on a LAN
TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def encoded(source: Any) -> bytes:
    """Upright and without its EXIF, which may say where it was taken."""
    image = _upright(source) if isinstance(source, Image.Image) else _from_array(source)
    if not image.width or not image.height:
        raise BadImage("The image has no pixels. Give one of at least 1×1.")
    if image.mode not in TIFF_MODES:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    file, large = io.BytesIO(), image.width * image.height > UNCOMPRESSED
    # TIFF is the quicker, but has no place for a transparent colour.
    if image.mode in PNG_MODES and (large or image.has_transparency_data):
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "TIFF", compression="tiff_adobe_deflate" if large else "raw")
    return file.getvalue()


def _upright(image: Image.Image) -> Image.Image:
    """A copy, since saving writes to an image and threads may share this one."""
    try:
        image.load()
    except OSError as error:
        raise BadImage(f"The image is cut short or damaged: {error}. Give a whole one.") from error
    try:
        turn = TO_UPRIGHT[image.getexif()[ExifTags.Base.Orientation]]
    except Exception:  # as a viewer does, ignore EXIF that is missing or broken
        return image.copy()
    return image.transpose(turn)


def _from_array(array: Any) -> Image.Image:
    shape, kind = (array.__array_interface__[key] for key in ("shape", "typestr"))
    if kind != "|u1" or len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise BadImage(
            f"An array of {getattr(array, 'dtype', kind)} and shape {shape} is no image. Give "
            "uint8 as (height, width, 3) for RGB, (height, width, 4) for RGBA or (height, width)."
        )
    return Image.fromarray(array[..., 0] if shape[2:] == (1,) else array)
