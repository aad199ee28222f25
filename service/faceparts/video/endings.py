"""Whether a file is cut short. FFmpeg takes the end of any file for the end of its video."""

import os
from typing import BinaryIO

from av.video.stream import VideoStream

MATROSKA, CLUSTER = b"\x1a\x45\xdf\xa3", b"\x1f\x43\xb6\x75"
CLUSTER_STARTS = b"\xe7", b"\xbf", b""  # its time or its checksum, unless the file ends first
TAIL = 8 << 20  # bytes, which hold the last cluster of any usual recording
MOST_ELEMENTS = 20_000  # followed in that cluster
TS_SYNC, TS_PACKETS = 0x47, (188, 204)


def is_cut_short(file: BinaryIO, head: bytes, stream: VideoStream) -> bool:
    """By the length that it states or, if it was written as a stream, by how it ends."""
    size = file.seek(0, os.SEEK_END)
    if head.startswith(MATROSKA):
        segment = sum(_element(head, 0))
        start, length = _element(head, segment)
        return start + length > size if length else _ends_in_an_element(_tail(file, size, TAIL))
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") < 0xFFFFFFFF
    if stream.container.format.name == "mpegts":
        return all(_tail(file, size, packet)[0] != TS_SYNC for packet in TS_PACKETS)
    index = stream.index_entries
    return bool(len(index)) and index[len(index) - 1].pos + index[len(index) - 1].size > size


def _tail(file: BinaryIO, size: int, most: int) -> bytes:
    file.seek(max(size - most, 0))
    return file.read()


def _ends_in_an_element(tail: bytes) -> bool:
    """Follows the last cluster's elements to the end of the file, or past it."""
    place = tail.rfind(CLUSTER)
    start, _ = _element(tail, place)
    if place < 0 or tail[start : start + 1] not in CLUSTER_STARTS:
        return False
    for _ in range(MOST_ELEMENTS):
        if place >= len(tail) or not tail[place]:  # zeros are padding
            return place > len(tail)
        place = sum(_element(tail, place))
    return False


def _element(data: bytes, place: int) -> tuple[int, int]:
    """Where its content starts, and its length, or 0 if that is unknown: RFC 8794, sections 4–6."""
    place += _width(data, place)
    width = _width(data, place)
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(data[place : place + width]) & unknown
    return place + width, 0 if length == unknown else length


def _width(data: bytes, place: int) -> int:
    return 9 - int.from_bytes(data[place : place + 1]).bit_length()
