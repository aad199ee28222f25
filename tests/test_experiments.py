import json

import numpy as np
import pytest
from PIL import Image
from sklearn.svm import SVC

from faceparts.anatomy import COMPONENTS
from faceparts_training import experiments
from faceparts_training.classic import Sizes
from faceparts_training.experiments.heisele import NON_FACES, detection_rates
from faceparts_training.experiments.whole_face import PolynomialSVM
from small_data import copy_some
from support import DATA, needs_data


@pytest.mark.parametrize("degree", [1, 2])
def test_the_polynomial_svm_is_libsvms(degree):
    x = np.random.default_rng(0).normal(size=(200, 6))
    is_face = x[:, 0] * x[:, 1] + x[:, 2] > 0
    ours = PolynomialSVM(degree).fit(x, is_face)
    theirs = SVC(kernel="poly", degree=degree, gamma=ours.gamma_, coef0=1, C=ours.c).fit(x, is_face)
    assert np.allclose(ours.predict(x), theirs.decision_function(x), atol=0.01)


def test_a_detection_rate_counts_the_faces_above_that_share_of_non_faces():
    outputs = {"svm": {"faces": np.array([50, 89, 91, 200]), NON_FACES: np.arange(101)}}
    assert detection_rates(outputs, 0.1) == {"svm": {"faces": 0.5}}


@needs_data
def test_one_call_redraws_every_figure(tmp_path):
    counts = {"train/aflw": 120, "train/faceless": 30, "dev/aflw2000": 30, "dev/fddb": 3}
    for name, count in counts.items():
        copy_some(name, count, tmp_path)
    (tmp_path / "heads").symlink_to(DATA / "heads")
    output, sizes = tmp_path / "output", Sizes(39, random_windows=200, growing_faces=20)

    experiments.run(tmp_path, tmp_path / "work", output, sizes)

    assert [min(Image.open(path).size) >= 300 for path in output.glob("*.png")] == [True] * 4
    results = json.loads((output / "results.json").read_bytes())
    assert tuple(results["component_sizes"]) == COMPONENTS
    assert min(map(min, results["component_sizes"].values())) >= 5
    rates = results["detection_rates"]["0.01"]
    assert len(rates) == 4
    assert rates["Components, 58×58, linear"]["Rendered, yaw to 30°"] > 0.1  # chance gives 0.01
    assert results["pose_errors"]["40"]["yaw"] < results["pose_errors"]["2"]["yaw"]
    assert results["methods"]["svm"]["accuracy"] > results["methods"]["eigen"]["accuracy"]
