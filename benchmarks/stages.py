"""Where the time of a call goes, stage by stage: `python benchmarks/stages.py PHOTO_FOLDER`."""

import argparse
import time
from collections import Counter
from pathlib import Path

from faceparts import Detector, images, job, pyramid

spent, windows = Counter(), Counter()


def timed(stage, function):
    def call(*arguments, **options):
        start = time.thread_time()
        result = function(*arguments, **options)
        spent[stage] += time.thread_time() - start
        if stage in ("Φ on windows", "4 components", "tiny faces"):
            windows[stage] += len(arguments[0])
        return result

    return call


def instrument(model):
    images.Picture.decode = timed("decode", images.Picture.decode)
    pyramid.Pyramid.__init__ = timed("pyramid", pyramid.Pyramid.__init__)
    model.scan = timed("1 scan", model.scan)
    pyramid.Pyramid.windows = timed("cut windows", pyramid.Pyramid.windows)
    model.phi, model.pose = timed("Φ on windows", model.phi), timed("2 pose", model.pose)
    if model.manifest.tiny:
        model.tiny = timed("tiny faces", model.tiny)
        model.merge_tiny = timed("6 merge", model.merge_tiny)
    if model.manifest.neighbours:
        model.neighbours = timed("6 merge", model.neighbours)
    model.cascade["combined"] = timed("3 cascade", model.cascade["combined"])
    model.components = timed("4 components", model.components)
    model.geometry = timed("5 geometry", model.geometry)
    model.merge["combined"] = timed("6 merge", model.merge["combined"])
    model.refinement = timed("6 merge", model.refinement)
    model.suppress = timed("6 merge", model.suppress)
    model.visibility = timed("component scores", model.visibility)
    job.describe = timed("reply", job.describe)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--call", default="components", choices=["detect", "pose", "components"])
    parser.add_argument("--model", default="default")
    parser.add_argument("--model-store")
    parser.add_argument("--min-face", type=float)
    parser.add_argument("--every", type=int, default=1, help="use every Nth photo")
    args = parser.parse_args()
    paths = sorted(path for path in args.folder.iterdir() if path.suffix != ".json")[:: args.every]
    finder = Detector(args.model_store)
    call, options = getattr(finder, args.call), {"model": args.model, "min_face": args.min_face}
    call(paths[0], **options)
    instrument(finder.store[args.model])
    for path in paths:
        timed("all", call)(path.read_bytes(), **options)
    total = spent.pop("all")
    spent["the rest"] = total - spent.total()
    for stage, seconds in [*spent.items(), ("all", total)]:
        reached = f"  {windows[stage] / len(paths):.1f} windows" if stage in windows else ""
        print(f"{stage:18}{1000 * seconds / len(paths):7.2f} ms{seconds / total:5.0%}{reached}")


if __name__ == "__main__":
    main()
