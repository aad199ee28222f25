"""Time and memory for each format at 1.2 megapixels and at ten times that, and for huge JPEGs.

Each photo is measured in a fresh process, beside the memory that its header foretold. Linux only.
"""

import argparse
import io
import math
import multiprocessing
import re
import statistics
import time
from pathlib import Path

import numpy as np
from PIL import Image

from faceparts.detector import Detector
from faceparts.limits import MEBIBYTE
from faceparts.query import Query

PHOTO = Path(__file__).parent.parent / "tests/photos/astronaut.jpg"
PHONE_JPEG = {"format": "JPEG", "quality": 92}
FORMATS = {
    "JPEG": ("RGB", PHONE_JPEG),
    "JPEG, progressive": ("RGB", {**PHONE_JPEG, "progressive": True}),
    "JPEG, CMYK": ("CMYK", PHONE_JPEG),
    "PNG": ("RGB", {"format": "PNG", "compress_level": 1}),
    "PNG, alpha": ("RGBA", {"format": "PNG", "compress_level": 1}),
    "PNG, 16-bit grey": ("I;16", {"format": "PNG", "compress_level": 1}),
    "WebP": ("RGB", {"format": "WEBP", "method": 0}),
    "HEIC": ("RGB", {"format": "HEIF", "enc_params": {"preset": "ultrafast"}}),
    "AVIF": ("RGB", {"format": "AVIF", "speed": 10}),
    "TIFF, LZW": ("RGB", {"format": "TIFF", "compression": "tiff_lzw"}),
    "BMP": ("RGB", {"format": "BMP"}),
    "GIF": ("L", {"format": "GIF"}),
}


def photo(megapixels):
    """An enlarged portrait with a sensor's noise, so that its file is as large as a camera's."""
    width = round(math.sqrt(megapixels * 1e6 * 4 / 3))
    image = Image.open(PHOTO).crop((0, 0, 512, 384))
    image = image.resize((width, width * 3 // 4), Image.Resampling.BILINEAR)
    noise = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)
    faint = Image.new("L", (1000, 1000), 20)
    for top in range(0, image.height, 1000):
        for left in range(0, image.width, 1000):
            image.paste(Image.fromarray(noise), (left, top), faint)
    return image


def saved(image, mode, options):
    if mode == "I;16":
        image = Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257)
    file = io.BytesIO()
    (image if image.mode == mode else image.convert(mode)).save(file, **options)
    return file.getvalue()


def milliseconds(call):
    start = time.process_time()
    call()
    return (time.process_time() - start) * 1000


def resident(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def measure(data, options, repeats):
    detector, query = Detector(), Query(**options)
    detector.detect(PHOTO)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident("VmRSS")
    job = detector.prepare(data, query, "detect")
    faces = len(job.run()["faces"])
    memory = resident("VmHWM") - before
    times = [milliseconds(lambda: detector.detect(data, **options)) for _ in range(repeats)]
    return statistics.median(times), memory / MEBIBYTE, job.memory / MEBIBYTE, faces


def against_pillow(data, pairs):
    detector = Detector()
    calls = lambda: detector.detect(data), lambda: Image.open(io.BytesIO(data)).load()
    times = [[milliseconds(call) for call in calls] for _ in range(pairs + 1)]
    return np.median(times[1:], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--usual", type=float, nargs="*", default=[1.2, 12], metavar="MEGAPIXELS")
    parser.add_argument("--huge", type=float, nargs="*", default=[120, 200], metavar="MEGAPIXELS")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["faceparts.detector"])

    with processes.Pool(1, maxtasksperchild=1) as fresh:

        def row(name, megapixels, data, **options):
            ms, used, foretold, faces = fresh.apply(measure, (data, options, arguments.repeats))
            print(
                f"| {name} | {megapixels:g} | {len(data) / 1e6:.1f} | {ms:.0f} | {used:.0f} "
                f"| {foretold:.0f} | {faces} |",
                flush=True,
            )

        print("| Photo | Megapixels | File, MB | CPU, ms | Memory, MiB | Foretold, MiB | Faces |")
        print("|---|---|---|---|---|---|---|")
        for megapixels in arguments.usual:
            image = photo(megapixels)
            for name, (mode, options) in FORMATS.items():
                row(name, megapixels, saved(image, mode, options))
            row("JPEG, `min_face=10`", megapixels, saved(image, "RGB", PHONE_JPEG), min_face=10)
        for megapixels in arguments.huge:
            row("JPEG", megapixels, saved(photo(megapixels), "RGB", PHONE_JPEG))

        data = saved(photo(12), "RGB", PHONE_JPEG)
        ours, pillows = fresh.apply(against_pillow, (data, 3 * arguments.repeats))
    print(
        f"\nA 12-megapixel JPEG of {len(data) / 1e6:.1f} MB is answered in {ours:.0f} ms of CPU. "
        f"Pillow decodes it in full in {pillows:.0f} ms."
    )


if __name__ == "__main__":
    main()
