"""Past a limit the refusal comes from the header alone. Below it, what people bring passes."""

import io
import re
import struct
import zlib

import pytest
from PIL import Image

from faceparts import Detector
from faceparts.errors import TooLarge
from faceparts.limits import MEBIBYTE, Limits
from faceparts.query import BoxQuery, Query
from support import HOPPER

PHONE = 16_320, 12_240  # 200 megapixels


def saved(format, mode="RGB", size=(64, 64), **options):
    file = io.BytesIO()
    Image.new(mode, size).save(file, format, **options)
    return file.getvalue()


def jpeg_claiming(width, height, **options):
    """The header of a large JPEG. Decoding the few pixels behind it is another matter."""
    data = saved("JPEG", **options)
    return data.replace(b"\x08\x00\x40\x00\x40", struct.pack(">BHH", 8, height, width), 1)


def png_claiming(width, height, mode):
    data = saved("PNG", mode)
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def prepared(data, limits=None, **options):
    return Detector(limits=limits).prepare(data, BoxQuery(**options), "pose")


@pytest.mark.parametrize(
    "source",
    [HOPPER, HOPPER.read_bytes(), io.BytesIO(HOPPER.read_bytes())],
    ids=["path", "bytes", "file"],
)
def test_bytes_are_limited_wherever_they_come_from(source):
    size = HOPPER.stat().st_size
    assert prepared(source, Limits(max_bytes=size)).run()["faces"]
    with pytest.raises(TooLarge, match="max_bytes"):
        prepared(source, Limits(max_bytes=size - 1))


@pytest.mark.parametrize(
    "source",
    [
        *(saved(format) for format in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")),
        Image.new("RGB", (64, 64)),
    ],
    ids=lambda source: type(source).__name__,
)
def test_pixels_are_limited(source):
    prepared(source, Limits(max_pixels=64 * 64))
    with pytest.raises(TooLarge, match=r"64×64.*max_pixels"):
        prepared(source, Limits(max_pixels=64 * 64 - 1))


def test_a_side_is_limited():
    with pytest.raises(TooLarge, match="no side may be longer"):
        prepared(png_claiming(1, 1_000_001, "L"))


@pytest.mark.filterwarnings("error")
def test_a_phones_200_megapixels_pass_and_need_little_memory():
    assert prepared(jpeg_claiming(*PHONE)).memory < 64 * MEBIBYTE


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [20_000, 60_000])
def test_more_pixels_are_refused_in_our_words_and_not_pillows(side):
    with pytest.raises(TooLarge, match="max_pixels"):
        prepared(jpeg_claiming(side, side))


@pytest.mark.parametrize("mode", ["1", "L", "P", "RGB", "RGBA", "I;16"])
def test_a_tiny_png_of_as_many_pixels_is_refused(mode):
    with pytest.raises(TooLarge, match="max_decoded_bytes"):
        prepared(png_claiming(*PHONE, mode))


@pytest.mark.parametrize("disposal", range(4))
def test_a_huge_gif_is_refused_before_any_canvas_is_made(disposal):
    data = saved("GIF", "P", disposal=disposal, transparency=0)
    data = data.replace(struct.pack("<HH", 64, 64), struct.pack("<HH", *PHONE))
    images = Image.core.get_stats()["new_count"]
    with pytest.raises(TooLarge, match="max_decoded_bytes"):
        prepared(data)
    assert Image.core.get_stats()["new_count"] == images


def test_a_progressive_jpeg_is_judged_by_its_coefficients():
    halved, full = (jpeg_claiming(*PHONE, progressive=True, subsampling=s) for s in (2, 0))
    assert prepared(halved).memory > 3 * PHONE[0] * PHONE[1]
    with pytest.raises(TooLarge, match="baseline JPEG"):
        prepared(full)


def test_so_is_a_jpeg_with_a_scan_for_each_colour():
    data = jpeg_claiming(*PHONE, subsampling=0)
    start = data.index(b"\xff\xda")
    with pytest.raises(TooLarge, match="max_decoded_bytes"):
        prepared(data[:start] + b"\xff\xda\0\x08\x01\x01\0\0\x3f\0" + data[start + 14 :])


def test_too_small_a_min_face_is_refused_with_one_that_passes():
    with pytest.raises(TooLarge, match="max_scan_pixels") as error:
        prepared(jpeg_claiming(*PHONE), min_face=10)
    advice = int(re.search(r"Ask for min_face=(\d+)", str(error.value))[1])
    prepared(jpeg_claiming(*PHONE), min_face=advice)
    with pytest.raises(TooLarge):
        prepared(jpeg_claiming(*PHONE), min_face=advice - 1)


def test_boxes_are_limited_and_need_no_scan():
    limits, box = Limits(max_boxes=2, max_scan_pixels=1), (180, 120, 170, 210)
    assert len(prepared(HOPPER, limits, box=[box] * 2).run()["faces"]) == 2
    with pytest.raises(TooLarge, match=r"3 boxes.*max_boxes"):
        prepared(HOPPER, limits, box=[box] * 3)


def test_the_measure_of_work_follows_what_is_asked(detector):
    queries = Query(min_face=80), Query(), Query(orientation="any")
    little, usual, much = (detector.prepare(HOPPER, query, "detect").pixels for query in queries)
    assert little < usual < much


def padded_jpeg():
    data = saved("JPEG")
    return data[:20] + bytes(MEBIBYTE) + data[20:]


def jpeg_of_many_scans():
    data = saved("JPEG", progressive=True)
    return data[:-2] + data[data.rindex(b"\xff\xda") : -2] * 1000 + data[-2:]


def png_of_many_chunks():
    data = saved("PNG")
    return data[:33] + b"\0\0\0\0IDAT\x35\xaf\x06\x1e" * 200_000 + data[33:]


@pytest.mark.parametrize("make", [padded_jpeg, jpeg_of_many_scans, png_of_many_chunks])
def test_a_small_image_in_countless_pieces_is_refused(make):
    with pytest.raises(TooLarge, match="too many pieces"):
        prepared(make()).run()
