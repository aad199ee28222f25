"""What `faceparts train` costs and gains: on masked faces, on phone photos, and at its bounds."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import ExifTags, Image

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import DATA, FACEPARTS


def as_phone_photos(source: Path, count: int, folder: Path) -> Path:
    """Enlarged to 12 megapixels, and stored sideways."""
    labels, exif = json.loads((source / "labels.json").read_bytes()), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    images, annotations = [], []
    for entry in labels["images"][:count]:
        scale, name = (12e6 / entry["width"] / entry["height"]) ** 0.5, f"{entry['id']}.jpg"
        image = Image.open(source / entry["file_name"]).transpose(Image.Transpose.ROTATE_90)
        size = [round(side * scale) for side in image.size]
        image.resize(size, Image.Resampling.BILINEAR).save(folder / name, exif=exif)
        images.append({"id": entry["id"], "file_name": name})
        own = (label for label in labels["annotations"] if label["image_id"] == entry["id"])
        annotations += [{**label, "bbox": [n * scale for n in label["bbox"]]} for label in own]
    (folder / "labels.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return folder


def measure(name: str, folder: Path, store: Path) -> None:
    command = [*FACEPARTS, "train", str(folder), "--name", name, "--model-store", str(store)]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{name} failed")
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"== {name}: {wall:.0f} s, {cpu:.0f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB at most\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["phone", "mafa", "wider"])
    only = parser.parse_args().only
    for name in [only] if only else ["phone", "mafa", "wider"]:
        with tempfile.TemporaryDirectory() as work:
            folder = DATA / "train" / name
            if name == "phone":
                folder = as_phone_photos(DATA / "train/mafa", 40, Path(work))
            measure(name, folder, Path(work, "store"))


if __name__ == "__main__":
    main()
