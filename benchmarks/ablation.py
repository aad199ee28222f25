"""What stages 3 to 5 add: each is replaced by a constant, and the merge is fitted again."""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from faceparts import Detector
from faceparts.model import Model
from faceparts.store import SHIPPED
from faceparts_training import coco, default
from faceparts_training.draft import Draft
from faceparts_training.evaluation import evaluate
from faceparts_training.fitting import Fitting
from faceparts_training.graphs import Builder
from faceparts_training.photos import Share, share

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from support import DATA

# The stages left, and the weight on each of the 42 values that stands in for the geometry SVM.
NOTHING, MEAN_OUTPUT = np.zeros(42), np.tile([1 / 14, 0, 0], 14)
TRIALS = {
    "scan alone": (False, NOTHING),
    "+ cascade": (True, NOTHING),
    "+ components, by their mean output": (True, MEAN_OUTPUT),
    "+ geometry: all six stages": (True, None),
    "+ neighbours": (True, None),
    "six stages without the cascade": (False, None),
}


def linear(weights, *outputs):
    g = Builder()
    y = g.MatMul(g.input("x", [None, len(weights)]), weights)
    return g.model(**dict.fromkeys(outputs, y))


def prepare(draft, with_cascade, geometry):
    shutil.copytree(SHIPPED / "default", draft.folder, dirs_exist_ok=True)
    draft.put("cells", draft.proto("scan"))
    (draft.folder / "merge_combined.onnx").unlink()
    if not with_cascade:
        width = draft.proto("cascade_combined").graph.input[0].type.tensor_type.shape.dim[1]
        draft.put("cascade_combined", linear(np.zeros(width.dim_value), "verdicts"), threshold=-1)
    if geometry is not None:
        draft.put("geometry", linear(geometry, "outputs", "scores"))


def main():
    photos = share(default.read(sorted((DATA / "train").iterdir())), Share.CALIBRATION)
    sets = {name: coco.read(DATA / "dev" / name) for name in ("fddb", "wider")}
    with tempfile.TemporaryDirectory() as work:
        draft, store = Draft(Path(work, "draft")), Path(work, "store")
        # Without the cheaper Φ, so that the stages judge tiny faces too.
        fitting = Fitting(draft, replace(default.SETTINGS, tiny=None), [], photos)
        for trial, parts in TRIALS.items():
            prepare(draft, *parts)
            fitting.run(store / "trial", {})
            if trial == "+ neighbours":
                draft.extend(Model(store / "trial"), store / "trial", neighbours=default.NEIGHBOURS)
            print(trial, end=":")
            for name, labelled in sets.items():
                figures = evaluate(Detector(store), labelled, model="trial", min_face=10).figures
                print(
                    *(f" {name} {k} {x['ap']:.3f}" for k, x in figures["detection"].items()), end=""
                )
            print(flush=True)


if __name__ == "__main__":
    main()
