"""/track on one core: accuracy on a labelled clip and its variants, speed beside a peer, memory.

Needs the clips and the scoreboard, which runs the peer. Linux only.
"""

import argparse
import io
import os
import re
import statistics
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import av
import httpx
import numpy as np
from PIL import ImageOps

from faceparts.video import frames

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests"))

from clips import encode  # noqa: E402
from support import DATA, serving  # noqa: E402

CORES = os.sched_getaffinity(0)
SPEED_CLIPS = "again.mkv", "bird.mkv"


@contextmanager
def on_first_core():
    """Processes that start meanwhile stay there."""
    os.sched_setaffinity(0, {min(CORES)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def variants(clip, folder):
    """The clip itself, then in grey, mirrored and backwards, each beside its boxes."""
    yield clip
    images = [image for _, image in frames(clip)]
    boxes = np.loadtxt(clip.with_name(f"{clip.stem}_boxes.csv"), delimiter=",")
    mirrored = boxes.copy()
    mirrored[:, 0] = images[0].width - boxes[:, 0] - boxes[:, 2]
    for name, shown, truth in [
        ("grey", [ImageOps.grayscale(image).convert("RGB") for image in images], boxes),
        ("mirrored", [ImageOps.mirror(image) for image in images], mirrored),
        ("backwards", images[::-1], boxes[::-1]),
    ]:
        np.savetxt(folder / f"{name}_boxes.csv", truth, delimiter=",")
        encode(shown, file=folder / f"{name}.mp4")
        yield folder / f"{name}.mp4"


def repeated(clip, times):
    video = io.BytesIO()
    with av.open(video, "w", "matroska") as joined:
        stream, start = None, 0
        for _ in range(times):
            with av.open(clip) as source:
                stream = stream or joined.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + start, packet.dts + start
                        packet.stream = stream
                        joined.mux(packet)
                start += source.streams.video[0].duration
    return video.getvalue()


def peak_memory(video, query):
    """The frames, and the peak of a fresh server's worker in MB."""
    with serving("--log-level", "warning") as server:
        url, pid = f"{server.url}/track", server.process.pid
        with httpx.stream("POST", url, params=query, content=video, timeout=600) as reply:
            count = sum('"faces"' in line for line in reply.raise_for_status().iter_lines())
        (worker,) = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        status = Path(f"/proc/{worker}/status").read_text()
    return count, int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1000


def accuracy(score, url, query):
    with tempfile.TemporaryDirectory() as folder:
        for clip in variants(DATA / "video/david.mp4", Path(folder)):
            figures = score.track(clip, url, None, query)
            print(
                f"{clip.stem}: found {figures['found']:.3f}, {figures['id_changes']} id changes, "
                f"{figures['other_faces_per_frame']:.3f} other faces a frame"
            )


def speed(score, url, query, rounds):
    for name in SPEED_CLIPS:
        clip, rates = DATA / "video" / name, []
        score.track(clip, url, None, query)  # warms the worker up
        for _ in range(rounds):
            ours = score.track(clip, url, None, query)
            with on_first_core():
                peer = score.track(clip, None, "yunet-n", {})
            rates.append((ours["frames_per_second"], peer["frames_per_second"]))
        ours, peer = map(statistics.median, zip(*rates, strict=True))
        print(f"{name}: {ours:.0f} frames a second, YuNet-n {peer:.0f}: {ours / peer:.2f} times")


def memory(query):
    clips = (repeated(DATA / "video/david.mp4", times) for times in (1, 10))
    (few, short), (many, long) = (peak_memory(clip, query) for clip in clips)
    print(
        f"memory: {short:.1f} MB for {few} frames, {long:.1f} for {many}: {long / short - 1:+.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["accuracy", "speed", "memory"])
    parser.add_argument("--model", default="default")
    parser.add_argument("--rounds", type=int, default=5, help="for the median speed")
    parser.add_argument("--scoreboard", type=Path, default=DATA.parent / "scoreboard")
    args = parser.parse_args()
    query = {"model": args.model}
    if args.only != "memory":
        sys.path.append(str(args.scoreboard))
        import score

        with on_first_core(), serving("--log-level", "warning") as server:
            os.sched_setaffinity(0, CORES)  # the client is no part of what is measured
            if args.only != "speed":
                accuracy(score, server.url, query)
            if args.only != "accuracy":
                speed(score, server.url, query, args.rounds)
    if args.only in (None, "memory"):
        memory(query)


if __name__ == "__main__":
    main()
