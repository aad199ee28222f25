"""A photo as people have it gives what a clean copy gives, and anything else a clear error."""

import io
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from faceparts.errors import BadImage, FacepartsError, UnsupportedFormat
from faceparts.images import Picture
from faceparts.query import Query
from support import DATA, HOPPER, needs_data, overlap

CLEAN = Image.open(HOPPER).convert("RGB").reduce(3)
GREY = CLEAN.convert("L")
SAVING = {
    "JPEG": {"quality": 95},
    "PNG": {},
    "WEBP": {"quality": 95},
    "HEIF": {"quality": 80, "enc_params": {"preset": "ultrafast"}},
    "AVIF": {"quality": 90, "speed": 10},
    "TIFF": {},
    "BMP": {},
    "GIF": {},
}
WITH_EXIF = "JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF"
NOT_OURS = ".txt", ".ppm", ".pgm"


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **{**SAVING.get(format, {}), **options})
    return file.getvalue()


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()


def stored_for(orientation):
    """The pixels that show as `CLEAN` under this orientation."""
    image = CLEAN.copy()
    image.info["exif"] = exif({6: 8, 8: 6}.get(orientation, orientation))
    return Image.fromarray(np.asarray(ImageOps.exif_transpose(image)))


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def difference(image, expected):
    assert (image.mode, image.size) == ("RGB", expected.size)
    return np.abs(np.asarray(image, float) - np.asarray(expected.convert("RGB"))).mean()


def assert_shows(source, expected, within=5):
    picture = Picture(source)
    assert (picture.width, picture.height) == expected.size
    assert difference(picture.decode(), expected) <= within


def assert_inside(reply):
    for face in reply.faces:
        for box in (face.box, *(component.box for component in face.components)):
            assert 0 <= box.x <= box.x + box.width <= reply.image.width
            assert 0 <= box.y <= box.y + box.height <= reply.image.height


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *((format, "RGB", {}) for format in SAVING),
        *((format, "RGBA", {}) for format in SAVING if format != "JPEG"),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("PNG", "P", {}),
        ("PNG", "LA", {}),
        ("WEBP", "RGB", {"lossless": True}),
        ("TIFF", "CMYK", {"compression": "tiff_lzw"}),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        *(
            (format, "RGB", {"save_all": True, "append_images": [Image.new("RGB", CLEAN.size)]})
            for format in ("MPO", "PNG", "WEBP", "AVIF", "TIFF", "GIF")
        ),
    ],
)
def test_each_format_gives_the_face_of_a_clean_copy(detector, format, mode, options):
    data = saved(CLEAN.convert(mode), format, **options)
    assert_shows(data, CLEAN.convert(mode))
    assert overlap(detector.detect(data).faces[0].box, detector.detect(CLEAN).faces[0].box) > 0.8


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", WITH_EXIF)
def test_every_orientation_is_applied_once(format, orientation):
    data = saved(stored_for(orientation), format, exif=exif(orientation))
    assert_shows(data, CLEAN)
    assert_shows(Image.open(io.BytesIO(data)), CLEAN)
    assert_shows(Picture(data).decode(), CLEAN)


def test_a_pngs_exif_may_follow_its_pixels():
    data = saved(stored_for(6), "PNG")
    assert_shows(data[:-12] + png_chunk(b"eXIf", exif(6)[6:]) + data[-12:], CLEAN, within=0)


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "HEIF"])
@pytest.mark.parametrize(
    ("part", "damage"),
    [
        (b"MM\x00*", b"junk"),
        (b"MM\x00*\x00\x00\x00\x08", b"MM\x00*\xff\xff\xff\xff"),
        (b"\x00\x02\x01\x12", b"\xff\xff\x01\x12"),
        (b"\x01\x12\x00\x03", b"\x01\x12\x00\x02"),
        (b"\x01\x12\x00\x03\x00\x00\x00\x01\x00\x01", b"\x01\x12\x00\x03\x00\x00\x00\x01\x00\x09"),
    ],
    ids=["header", "offset", "count", "type", "value"],
)
def test_broken_exif_does_not_refuse_a_good_photo(format, part, damage):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: 1, ExifTags.Base.Artist: "someone"})
    data = saved(CLEAN, format, exif=tags.tobytes())
    assert part in data
    broken = data.replace(part, damage, 1)
    if format == "PNG":  # whose checksum must fit, as when a program wrote such EXIF
        broken = saved(CLEAN, format, exif=tags.tobytes().replace(part, damage, 1))
    assert_shows(broken, CLEAN)


@pytest.mark.parametrize(
    ("format", "dtype", "white"),
    [
        ("PNG", "<u2", 65535),
        ("HEIF", "<u2", 65535),
        ("TIFF", ">u2", 65535),
        ("TIFF", "<u2", 4095),
        ("TIFF", "<i4", 255),
        ("TIFF", "<f4", 1),
        ("TIFF", "<f4", 255),
    ],
)
def test_deep_grey_is_scaled_and_not_clipped(format, dtype, white):
    dim = GREY.point(lambda value: value * 0.7)
    deep = Image.fromarray((np.asarray(dim, float) * white / 255).astype(dtype))
    assert_shows(saved(deep, format), dim, within=2)


def test_floats_that_are_no_numbers_spoil_only_their_own_pixels():
    values = np.asarray(GREY, np.float32) / 255
    values[0, :3] = np.nan, np.inf, -np.inf
    assert_shows(saved(Image.fromarray(values), "TIFF"), GREY, within=0.1)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "HEIF", "AVIF", "TIFF"])
def test_a_transparent_area_shows_no_face(detector, format):
    hidden = CLEAN.copy()
    hidden.putalpha(0)
    data = saved(hidden, format, exact=True)
    assert_shows(data, Image.new("RGB", CLEAN.size, "white"), within=1)
    assert detector.detect(data).faces == []


@pytest.mark.parametrize(
    ("format", "mode", "key"),
    [("PNG", "RGB", (7, 0, 0)), ("PNG", "L", 7), ("PNG", "I;16", 7), ("GIF", "L", 7)],
)
def test_a_transparent_colour_shows_as_white(format, mode, key):
    image = Image.new(mode, (2, 1))
    image.putpixel((0, 0), key)
    shown = Picture(saved(image, format, transparency=key)).decode()
    assert np.asarray(shown).tolist() == [[[255] * 3, [0] * 3]]


def test_a_transparent_colour_of_16_bits_shows_as_white():
    key = b"\x12\x34" * 3
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 2, 1, 16, 2, 0, 0, 0),
        b"tRNS": key,
        b"IDAT": zlib.compress(b"\0" + key + b"\x34\x34" * 3),
        b"IEND": b"",
    }
    data = b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks.items())
    assert np.asarray(Picture(data).decode()).tolist() == [[[255] * 3, [0x34] * 3]]


@pytest.mark.parametrize("modes", [("RGBA",), ("RGBA", "RGBa"), ("LA",), ("LA", "La"), ("PA",)])
def test_half_transparent_areas_are_blended_with_white(modes):
    image = GREY.convert(modes[0])
    image.putalpha(128)
    expected = Image.blend(GREY, Image.new("L", GREY.size, 255), 0.5)
    assert_shows(image.convert(modes[-1]), expected, within=1)


@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    reduction=st.sampled_from([1, 2, 4, 8, 16, 32]),
    format=st.sampled_from(["JPEG", "PNG", "TIFF"]),
    orientation=st.integers(1, 8),
)
@settings(max_examples=150)
def test_a_reduction_rounds_the_sides_up(size, reduction, format, orientation):
    picture = Picture(saved(CLEAN.resize(size), format, exif=exif(orientation)))
    expected = -(-picture.width // reduction), -(-picture.height // reduction)
    assert picture.decode(reduction).size == expected
    assert picture.decode().size == (picture.width, picture.height)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_a_large_jpeg_gives_the_box_of_a_small_one(detector, orientation):
    stored = stored_for(orientation)
    large = stored.resize((stored.width * 19, stored.height * 19), Image.Resampling.BILINEAR)
    found = detector.detect(saved(large, "JPEG", exif=exif(orientation))).faces[0].box
    expected = [19 * value for value in dict(detector.detect(CLEAN).faces[0].box).values()]
    assert overlap(found, expected) > 0.75


@pytest.mark.parametrize("size", [(1, 1), (1, 30_000), (30_000, 1), (30_000, 5), (9, 2)])
@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_dot_or_a_strip_has_no_faces(detector, format, size):
    reply = detector.components(saved(Image.new("RGB", size, "tan"), format), orientation="any")
    assert (reply.image.width, reply.image.height, reply.faces) == (*size, [])


def test_a_face_is_found_at_the_far_end_of_a_panorama(detector):
    panorama = Image.new("RGB", (20_000, CLEAN.height), "grey")
    panorama.paste(CLEAN, (19_800, 0))
    box = detector.detect(CLEAN).faces[0].box
    found = detector.detect(saved(panorama, "JPEG")).faces[0].box
    assert overlap(found, (box.x + 19_800, box.y, box.width, box.height)) > 0.7


@given(corner=st.tuples(st.integers(0, 90), st.integers(0, 70)), side=st.integers(1, 120))
def test_boxes_lie_inside_any_crop(detector, corner, side):
    crop = CLEAN.crop((*corner, corner[0] + side, corner[1] + side))
    assert_inside(detector.components(crop, threshold=0))


@pytest.mark.filterwarnings("ignore:.*EXIF")
@pytest.mark.parametrize("share", [0.02, 0.5, 0.95])
@pytest.mark.parametrize("format", SAVING)
def test_a_truncated_file_is_called_so(detector, format, share):
    data = saved(CLEAN, format)
    with pytest.raises(BadImage, match="cut short"):
        detector.detect(data[: max(int(len(data) * share), 16)])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("format", SAVING)
def test_any_damage_gives_an_answer_or_an_error_of_our_own(detector, format):
    sound = saved(CLEAN.reduce(4), format, exif=exif(6))
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(80):
        data = bytearray(sound)
        for place in random.integers(min(len(data), 600), size=random.integers(1, 30)):
            data[place] = random.integers(256)
        try:
            job = detector.prepare(data, Query(), "components")
            if job.pixels < 1e6:
                job.run()
        except FacepartsError as error:
            outcomes.add(type(error))
    assert outcomes & {BadImage, UnsupportedFormat}


@pytest.mark.parametrize("data", [b"%PDF-1.7\n", b"<svg/>", b"\0", saved(CLEAN, "PPM")[:99]])
def test_another_format_is_refused_with_a_list_of_ours(detector, data):
    with pytest.raises(UnsupportedFormat, match="JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF"):
        detector.detect(data)


def test_every_kind_of_source_gives_the_same_reply(detector):
    data = HOPPER.read_bytes()
    written = io.BytesIO()
    written.write(data)
    pixels = np.asarray(Image.open(HOPPER))
    sources = [
        *(HOPPER, str(HOPPER), bytearray(data), memoryview(data), written, Image.open(HOPPER)),
        *(
            pixels,
            np.asfortranarray(pixels),
            np.dstack([pixels, np.full_like(pixels[..., 0], 255)]),
        ),
    ]
    assert [detector.pose(source) for source in sources] == [detector.pose(data)] * len(sources)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        (None, "NoneType is no image"),
        (io.StringIO("text"), "'rb'"),
        (np.zeros((3, 20, 30), np.uint8), r"shape \(3, 20, 30\)"),
        (np.zeros(20, np.uint8), r"shape \(20,\)"),
        (np.zeros((0, 20, 3), np.uint8), "no pixels"),
        (np.zeros((20, 20, 3)), "float64.*uint8"),
    ],
)
def test_what_is_no_image_is_explained(detector, source, cause):
    with pytest.raises(BadImage, match=cause):
        detector.detect(source)


@pytest.mark.parametrize("orientation", [1, 6])
def test_the_callers_image_is_left_as_it_was(orientation):
    data = saved(CLEAN, "JPEG", exif=exif(orientation))
    image, untouched = Image.open(io.BytesIO(data)), Image.open(io.BytesIO(data))
    for reduction in (4, 1):
        Picture(image).decode(reduction).paste("red", (0, 0, 9, 9))
    assert (image.tobytes(), image.info) == (untouched.tobytes(), untouched.info)


@needs_data
def test_other_programs_files_are_read_as_pillow_shows_them(detector):
    paths = [path for path in DATA.glob("formats/*/*.*") if path.suffix not in NOT_OURS]
    assert len(paths) > 60
    for path in paths:
        reply = detector.components(path)
        assert_inside(reply)
        assert reply.faces or not path.name.startswith("hopper"), path
        with Image.open(path) as image:
            if not (image.has_transparency_data or image.mode == "I;16" or image.width > 1000):
                assert_shows(path, ImageOps.exif_transpose(image), within=0)
