"""Video files as phones, cameras and browsers write them, whole and damaged."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import faceparts
from clips import RATE, Pipe, backdrop, encode, face_at, stroll
from faceparts.errors import BadVideo, TooLarge, UnsupportedVideo
from faceparts.limits import Limits
from faceparts.video import frames
from support import ASTRONAUT

PLACES, IMAGES = stroll(8)
LONG = stroll(40)[1]


def assert_stroll(lines):
    assert [line.frame for line in lines] == list(range(len(PLACES)))
    assert [face_at(*pair).id for pair in zip(lines, PLACES, strict=True)] == [1] * len(PLACES)


def until_fault(video, limits=None, error=BadVideo):
    """The frames that came before the error, and its message."""
    good = []
    with pytest.raises(error) as caught:
        good.extend(frames(video, limits))
    return good, str(caught.value)


def difference(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).mean()


def setting(**values):
    return lambda stream: [setattr(stream.cctx, name, value) for name, value in values.items()]


def packets(video):
    with av.open(io.BytesIO(video)) as container:
        return [(p.pos, p.size) for p in container.demux(video=0) if p.size]


@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("mp4", "libx264", {}),  # the index at the end
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov", "file": Pipe()}),
        ("mov", "libx265", {}),
        ("mp4", "libsvtav1", {}),
        ("matroska", "libx264", {}),
        ("webm", "libvpx", {"live": "1", "file": Pipe()}),
        ("webm", "libvpx-vp9", {}),
        ("avi", "mjpeg", {}),
        ("avi", "mpeg4", {"file": Pipe()}),
        ("avi", "libx264", {}),
        ("mpegts", "libx264", {}),
    ],
)
def test_containers_and_codecs_give_the_same_frames(detector, kind, codec, options):
    lines = list(detector.track(encode(IMAGES, kind, codec, **options)))
    assert_stroll(lines)
    assert [line.time for line in lines] == pytest.approx(np.arange(8) / RATE, abs=1e-3)


@pytest.mark.parametrize(
    "values",
    [
        {"pix_fmt": "yuv420p10le", "color_trc": 18, "color_primaries": 9, "colorspace": 9},
        {"pix_fmt": "yuv420p10le", "color_trc": 16, "color_primaries": 9, "colorspace": 9},
        {"pix_fmt": "gray"},
        {"pix_fmt": "yuv444p"},
        {"flags": av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.global_header},
    ],
    ids=["HLG", "PQ", "grey", "444", "interlaced"],
)
def test_pixel_formats(detector, values):
    assert_stroll(list(detector.track(encode(IMAGES, prepare=setting(**values)))))


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_turned_as_a_player_shows_them(detector, kind, degrees, mirrored):
    flipped = [i.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else i for i in IMAGES]
    video = encode(
        [image.rotate(-degrees, expand=True) for image in flipped[:2]],
        kind,
        prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    (_, image), _ = frames(video)
    assert image.mode == "RGB"
    assert difference(image, IMAGES[0]) < 6
    assert face_at(next(detector.track(video)), PLACES[0])


def test_pixels_that_are_not_square_are_stretched(detector):
    squeezed = [image.resize((160, 240)) for image in IMAGES]
    video = encode(squeezed, prepare=setting(sample_aspect_ratio=Fraction(2)))
    assert next(frames(video))[1].size == (320, 240)
    assert_stroll(list(detector.track(video)))


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_times_follow_a_variable_rate_from_the_first_frame(detector, kind):
    stamps = [500, 533, 566, 700, 716, 900, 1400, 1433]
    lines = list(detector.track(encode(IMAGES, kind, stamps=stamps)))
    assert_stroll(lines)
    assert [line.time for line in lines] == pytest.approx([(s - 500) / 1000 for s in stamps])


def test_a_recording_that_changes_resolution_keeps_its_first_size_and_its_clock(detector):
    halves = IMAGES[:4], [image.resize((640, 480)) for image in IMAGES[4:]]
    video = io.BytesIO()
    with av.open(video, "w", "webm") as joined:
        sources = [av.open(io.BytesIO(encode(half, "webm", "libvpx"))) for half in halves]
        stream = joined.add_stream_from_template(sources[0].streams.video[0])
        coded = [packet for source in sources for packet in source.demux() if packet.size]
        for index, packet in enumerate(coded):
            packet.stream, packet.pts, packet.dts = stream, 40 * index, 40 * index
            joined.mux(packet)
    assert {image.size for _, image in frames(video)} == {(320, 240)}
    assert_stroll(list(detector.track(video)))


def test_sound_that_outlasts_the_picture_is_no_damage(detector):
    def add_sound(stream):
        sound = stream.container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 0
        stream.container.mux(sound.encode(silence) + sound.encode())

    for kind in "mp4", "matroska":
        assert_stroll(list(detector.track(encode(IMAGES, kind, prepare=add_sound))))


def test_a_path_a_file_and_a_pipe_give_the_same_lines(detector, tmp_path):
    video, path = encode(IMAGES), tmp_path / "clip: 100%d.m3u8"
    path.write_bytes(video)
    expected = list(detector.track(video))
    assert list(detector.track(path)) == list(detector.track(str(path))) == expected
    assert list(detector.track(Pipe(video))) == expected
    with path.open("rb") as file:
        assert list(detector.track(file)) == expected


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{path}\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {name}\n",
    ],
    ids=["HLS", "concat"],
)
def test_files_that_name_other_files_are_refused(detector, tmp_path, monkeypatch, playlist):
    clip, path = tmp_path / "clip.ts", tmp_path / "list.m3u8"
    clip.write_bytes(encode(IMAGES, "mpegts"))
    path.write_text(playlist.format(path=clip, name=clip.name))
    monkeypatch.chdir(tmp_path)
    for video in path, path.read_bytes():
        with pytest.raises(UnsupportedVideo, match="playlists"):
            next(detector.track(video))


def test_what_is_no_video_is_named(tmp_path):
    avif, sound = io.BytesIO(), io.BytesIO()
    backdrop(size=(32, 32)).save(avif, "AVIF")
    with av.open(sound, "w", "mp4") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux(stream.encode(silence) + stream.encode())
    assert "empty" in until_fault(b"")[1]
    assert "Send MP4" in until_fault(b"words " * 99, error=UnsupportedVideo)[1]
    assert "Send MP4" in until_fault(ASTRONAUT, error=UnsupportedVideo)[1]
    assert "photo" in until_fault(avif.getvalue(), error=UnsupportedVideo)[1]
    assert "only sound" in until_fault(sound.getvalue(), error=UnsupportedVideo)[1]
    unknown = encode(IMAGES, "matroska").replace(b"V_MPEG4/ISO/AVC", b"V_MPEG9/ISO/XYZ")
    assert "codec" in until_fault(unknown, error=UnsupportedVideo)[1]


def test_an_mp4_that_lost_its_index_says_so():
    video = encode(IMAGES)
    good, message = until_fault(video[: len(video) // 2])
    assert not good
    assert "index" in message


@pytest.mark.parametrize("within", [0, 0.5], ids=["between frames", "within a frame"])
@pytest.mark.parametrize(
    ("kind", "codec", "options"),
    [
        ("mp4", "libx264", {"movflags": "faststart"}),
        ("matroska", "libx264", {}),
        ("webm", "libvpx", {}),
        ("avi", "mjpeg", {}),
    ],
)
def test_a_file_cut_short_gives_its_good_frames_first(tmp_path, kind, codec, options, within):
    path = tmp_path / "clip"
    video = encode(LONG, kind, codec, file=path, **options)
    start, size = packets(video)[30]
    good, message = until_fault(video[: start + int(within * size)])
    assert "cut short" in message
    assert 28 <= len(good) <= 30
    for time, image in good:
        assert difference(image, LONG[round(time * RATE)]) < 6


def as_a_browser_writes(webm):
    """Neither the segment nor its clusters state a size."""
    data, place = bytearray(webm), 0
    while (place := data.find(b"\x1f\x43\xb6\x75", place) + 4) > 3:
        width = 9 - data[place].bit_length()
        data[place : place + width] = b"\x01" + b"\xff" * 7
    return bytes(data)


@pytest.mark.parametrize(
    ("kind", "codec", "options", "rewrite"),
    [
        ("webm", "libvpx", {"live": "1"}, bytes),
        ("webm", "libvpx", {"live": "1"}, as_a_browser_writes),
        ("matroska", "libx264", {"live": "1"}, bytes),
        ("mpegts", "libx264", {}, bytes),
        ("mp4", "libx264", {"movflags": "frag_every_frame+empty_moov"}, bytes),
    ],
)
def test_a_stream_that_ends_inside_a_packet_is_cut_short(kind, codec, options, rewrite):
    video = rewrite(encode(LONG, kind, codec, **options))
    assert len(list(frames(video))) == len(LONG)
    for start, size in packets(video)[20:38:3]:
        good, message = until_fault(video[: start + size // 2 | 1])
        assert "cut short" in message
        assert len(good) > 15


def test_damage_in_the_middle_costs_only_the_frames_up_to_the_next_key_frame():
    video = bytearray(encode(LONG, prepare=setting(gop_size=10, max_b_frames=0)))
    start, size = packets(video)[14]
    video[start : start + size] = bytes(size)
    good, message = until_fault(bytes(video))
    assert [round(time * RATE) for time, _ in good] == [*range(14), *range(20, 40)]
    assert "damaged, first at 0.52 s" in message


SMALL = [image.resize((64, 48)) for image in IMAGES]
SAMPLES = [
    encode(SMALL, *pair) for pair in [("mp4", "libx264"), ("webm", "libvpx"), ("avi", "mpeg4")]
]


@given(st.sampled_from(SAMPLES), st.randoms(use_true_random=True))
def test_any_damage_ends_in_frames_or_an_error_of_ours(detector, video, random):
    damaged = bytearray(video)
    for _ in range(random.randint(1, 30)):
        damaged[random.randrange(len(video))] = random.randrange(256)
    times = []
    try:
        times.extend(line.time for line in detector.track(bytes(damaged)))
    except (BadVideo, TooLarge) as error:
        assert "Send" in str(error) or "Use" in str(error) or "Scale" in str(error)
    else:
        assert times
    assert times == sorted(times)


@pytest.mark.parametrize(
    "limit", [{"max_video_bytes": 999}, {"max_video_seconds": 1}, {"max_video_pixels": 100}]
)
@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_limits_refuse_before_the_first_frame(limit, kind):
    with pytest.raises(TooLarge, match=next(iter(limit))):
        next(faceparts.Detector(limits=Limits(**limit)).track(encode(LONG, kind)))


def test_a_video_that_does_not_tell_its_length_stops_at_the_limit():
    video = encode(LONG, "webm", "libvpx", live="1", file=Pipe())
    good, message = until_fault(video, Limits(max_video_seconds=1), TooLarge)
    assert len(good) == RATE + 1
    assert "max_video_seconds" in message
