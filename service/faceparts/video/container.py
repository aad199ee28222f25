"""A video file, opened only if it stands alone and is within the limits."""

import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from faceparts.errors import BadVideo, TooLarge, UnsupportedVideo
from faceparts.limits import Limits
from faceparts.video.endings import MATROSKA, is_cut_short

VideoLike = bytes | str | os.PathLike[str] | BinaryIO

# FFmpeg knows hundreds more, and some of them (HLS, concat) open whatever the file names.
DEMUXERS = "mov,matroska,avi,mpegts"
REMEDY = "Send MP4, MOV, MKV, WebM, AVI or MPEG-TS."
PHOTO_BRANDS = b"heic", b"heix", b"mif1", b"avif"  # photos, in the same boxes as MP4


@dataclass(frozen=True)
class Container:
    demuxer: InputContainer
    stream: VideoStream
    cut_short: bool


@contextmanager
def opened(video: VideoLike, limits: Limits) -> Iterator[Container]:
    with ExitStack() as stack:
        file = stack.enter_context(_seekable(video, limits))
        check_bytes(file.seek(0, os.SEEK_END), limits)
        file.seek(0)
        head = file.read(128)
        file.seek(0)
        demuxer = stack.enter_context(_demuxer(file, head, limits))
        stream = _video_stream(demuxer)
        check_pixels(stream.cctx.width, stream.cctx.height, limits)
        if demuxer.duration_estimation_method != "bitrate":
            check_seconds((demuxer.duration or 0) / av.time_base, limits)
        # Videos are spread over cores, as photos are.
        stream.cctx.thread_count = 1
        stream.cctx.options = {**_decoder_options(limits)}
        place, cut_short = file.tell(), is_cut_short(file, head, stream)
        file.seek(place)  # FFmpeg reads on from where it left the file
        yield Container(demuxer, stream, cut_short)


def check_bytes(size: int, limits: Limits) -> None:
    if size > limits.max_video_bytes:
        raise TooLarge(
            f"The video is larger than the {limits.max_video_bytes:,} bytes that max_video_bytes "
            "allows. Send it in parts."
        )


def check_seconds(seconds: float, limits: Limits) -> None:
    if seconds > limits.max_video_seconds:
        raise TooLarge(
            f"The video is longer than the {limits.max_video_seconds:g} seconds that "
            "max_video_seconds allows. Send it in parts."
        )


def check_pixels(width: int, height: int, limits: Limits) -> None:
    if width * height > limits.max_video_pixels:
        raise TooLarge(
            f"A frame of {width}×{height} has more than the {limits.max_video_pixels:,} pixels "
            "that max_video_pixels allows. Scale the video down."
        )


@contextmanager
def _seekable(video: VideoLike, limits: Limits) -> Iterator[BinaryIO]:
    """Never a name, which FFmpeg could take for a URL. An index may lie at the very end."""
    if isinstance(video, bytes | bytearray | memoryview):
        yield io.BytesIO(video)
    elif isinstance(video, str | os.PathLike):
        with Path(video).open("rb") as file, _seekable(file, limits) as seekable:
            yield seekable
    elif video.seekable():
        yield video
    else:
        with tempfile.TemporaryFile() as copy:
            while copy.write(video.read(1 << 20)):
                check_bytes(copy.tell(), limits)
            yield copy


def _demuxer(file: BinaryIO, head: bytes, limits: Limits) -> InputContainer:
    if not head:
        raise BadVideo(f"The video is empty. {REMEDY}")
    if head[8:12] in PHOTO_BRANDS:
        raise UnsupportedVideo(f"This is a photo, not a video. {REMEDY}")
    only_this_file = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none"}
    try:
        return av.open(
            file, "r", options=_decoder_options(limits), container_options=only_this_file
        )
    except (av.FFmpegError, OSError) as error:
        if head.startswith(MATROSKA) or head[4:8] == b"ftyp" or head[8:12] == b"AVI ":
            raise BadVideo(
                "The video's header or index is damaged or missing, as when a recording or a copy "
                "is interrupted. Send the whole file."
            ) from error
        raise UnsupportedVideo(
            f"This is no video that can be read, and playlists are not followed. {REMEDY}"
        ) from error


def _video_stream(demuxer: InputContainer) -> VideoStream:
    """The one that a player would show. No other stream is read."""
    best = demuxer.streams.best("video")
    if not isinstance(best, VideoStream) or Disposition.attached_pic in best.disposition:
        raise UnsupportedVideo("The file holds no video, only sound or other data. Send a video.")
    if best.cctx is None:
        raise UnsupportedVideo("The video's codec is unknown. Use H.264, HEVC, VP9 or AV1.")
    for stream in demuxer.streams:
        if stream.index != best.index:
            stream.discard = Discard.all
    return best


def _decoder_options(limits: Limits) -> dict[str, str]:
    """A bound on what frames may claim for themselves, with room for the decoder's padding."""
    return {"max_pixels": str(min(2 * limits.max_video_pixels + (1 << 16), (1 << 31) - 1))}
