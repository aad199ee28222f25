"""`classic` on dev/fddb: its cascade stage by each method, and the time that a photo takes."""

import sys
import time
from pathlib import Path

from faceparts import Detector
from faceparts_training import coco
from faceparts_training.evaluation.tables import table
from faceparts_training.experiments.li import MIN_FACE, compare_stages

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import DATA


def main(every=1):
    detector, photos = Detector(), coco.read(DATA / "dev/fddb")[:: int(every)]
    print(table("Cascade stage", compare_stages(detector.store["classic"], photos)))
    files, began = [photo.path.read_bytes() for photo in photos], time.process_time()
    for file in files:
        detector.detect(file, model="classic", min_face=MIN_FACE)
    milliseconds = 1000 * (time.process_time() - began) / len(files)
    print(f"\nA photo at min_face={MIN_FACE}: {milliseconds:.0f} ms of CPU time")


if __name__ == "__main__":
    main(*sys.argv[1:])
