"""Learning Φ, from photos to a folder that the service loads."""

import json
import shutil
import subprocess
from random import Random

import cv2
import httpx
import numpy as np
import pytest
from PIL import Image
from sklearn.linear_model import LinearRegression

from faceparts import Detector, boxes
from faceparts.model import Model
from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts_training import coco, default
from faceparts_training.draft import Draft
from faceparts_training.evaluation import evaluate
from faceparts_training.graphs import Builder
from faceparts_training.photos import Photo, Share, is_held_out, share
from faceparts_training.placement import Placement
from faceparts_training.variants import variants
from support import ASTRONAUT, COFFEE, DATA, FACEPARTS, HOPPER, ROOT, needs_data, serving

torch = pytest.importorskip("torch", reason="needs PyTorch: install the `phi` extra")

from faceparts_training import neighbours  # noqa: E402
from faceparts_training.neighbours import features  # noqa: E402
from faceparts_training.neighbours.network import NeighbourNetwork  # noqa: E402
from faceparts_training.phi import mining, quantise, windows  # noqa: E402
from faceparts_training.phi.augment import Source  # noqa: E402
from faceparts_training.phi.contrast import GREY, evened, write_evened  # noqa: E402
from faceparts_training.phi.descent import Descent  # noqa: E402
from faceparts_training.phi.layouts import TINY, WINDOW  # noqa: E402
from faceparts_training.phi.muon import Muon  # noqa: E402
from faceparts_training.phi.networks import ScanNetwork, TinyNetwork, WindowNetwork, as_input  # noqa: E402
from faceparts_training.phi.rounding import input_moments, rounded  # noqa: E402
from faceparts_training.phi.sources import Sources  # noqa: E402
from faceparts_training.phi.window_lesson import (  # noqa: E402
    NON_FACES,
    PORTRAITS,
    SCENE_FACES,
    USUAL,
    WindowLesson,
)


def few_photos(source, target, count):
    """`count` photos from each share of a labelled folder."""
    photos = [photo for photo in coco.read(source) if not is_held_out(photo)]
    names = {photo.path.name for part in Share for photo in share(photos, part)[:count]}
    labels = json.loads((source / "labels.json").read_bytes())
    labels["images"] = [image for image in labels["images"] if image["file_name"] in names]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [label for label in labels["annotations"] if label["image_id"] in ids]
    target.mkdir()
    (target / "labels.json").write_text(json.dumps(labels))
    for name in names:
        (target / name).symlink_to(source / name)
    return target


@needs_data
def test_a_tiny_run_gives_a_model_that_is_served(tmp_path):
    counts = {"wider": 20, "aflw": 80, "faceless": 5}
    folders = [few_photos(DATA / "train" / name, tmp_path / name, n) for name, n in counts.items()]
    flags = [
        "--recipe",
        "default",
        "--scan-steps",
        "500",
        "--window-steps",
        "350",
        "--name",
        "tiny",
    ]
    places = ["--work", tmp_path / "work", "--model-store", tmp_path / "store"]
    subprocess.run([*FACEPARTS, "train", *folders, *flags, *places], check=True)
    with serving("--model-store", tmp_path / "store") as server:
        query = {"model": "tiny", "box": ["180,64,92,112", "400,10,90,100"]}
        reply = httpx.post(f"{server.url}/components", params=query, content=ASTRONAUT.read_bytes())
    face, wall = reply.json()["faces"]
    assert face["score"] > wall["score"]
    assert len(face["components"]) == 14
    assert Model(tmp_path / "store/tiny").manifest.neighbours


def test_the_neighbours_graph_answers_as_its_network_does():
    torch.manual_seed(0)
    network, random = NeighbourNetwork(), np.random.default_rng(0)
    torch.nn.init.normal_(network.head.weight)
    torch.nn.init.ones_(network.head.bias)  # gains, which have no bound
    corners = boxes.around(random.uniform(0, 500, (12, 2)), random.uniform(10, 40, (12, 2)))
    rows = np.column_stack([corners, random.normal(0, 3, 12)]).astype("f")
    known = Graph(features.graph().SerializeToString())(rows, rows)
    changes = network(*map(torch.from_numpy, known)).detach().numpy()

    (revised,) = Graph(network.graph().SerializeToString())(rows, rows)
    extents = boxes.extents(corners)
    assert revised[:, 4] - rows[:, 4] == pytest.approx(changes[:, 4], abs=1e-4)
    assert revised[:, :4] == pytest.approx(
        boxes.around(
            boxes.centres(corners) + changes[:, :2] * extents, extents * np.exp(changes[:, 2:4])
        ),
        abs=0.01,
    )


@needs_data
def test_neighbours_that_are_learned_improve_on_faces_judged_alone(tmp_path):
    alone, photos = Model(ROOT / "tests/models/format-5"), coco.read(DATA / "train/wider")
    draft = Draft(shutil.copytree(alone.folder, tmp_path / "draft"))
    varied = variants(photos[::5], 2, 0, "neighbours", default.ENLARGED)
    draft.put("neighbours", neighbours.fit(alone, varied, default.NEIGHBOURS, seed=0))
    draft.extend(alone, tmp_path / "store/format-5", format=6, neighbours=default.NEIGHBOURS)
    labelled = coco.read(DATA / "dev/wider")[::2]
    before, after = (
        evaluate(Detector(store), labelled, model="format-5", min_face=10).figures["detection"]
        for store in (alone.folder.parent, tmp_path / "store")
    )
    assert after["hard"]["ap"] > before["hard"]["ap"] + 0.005


class Noise:
    """A lesson that takes no photos."""

    def __init__(self, factor=1):
        self.factor = factor

    def examples(self, random):
        generator = np.random.default_rng(random.getrandbits(32))
        return {"pixels": generator.integers(256, size=(2, 32, 32, 3), dtype=np.uint8)}

    def loss(self, network, batch):
        return self.factor * network(as_input(batch["pixels"])).square().mean()


def test_an_interrupted_descent_ends_where_an_unbroken_one_does(tmp_path):
    unbroken = Descent(ScanNetwork, tmp_path / "unbroken.pt", steps=6, seed=1)
    unbroken.run(Noise(), until=6)
    Descent(ScanNetwork, tmp_path / "broken.pt", steps=6, seed=1).run(Noise(), until=3)
    resumed = Descent(ScanNetwork, tmp_path / "broken.pt", steps=6, seed=1)
    assert resumed.step == 3
    resumed.run(Noise(), until=6)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())
    further = Descent(ScanNetwork, tmp_path / "further/broken.pt", steps=6, seed=2, start=tmp_path)
    assert further.step == 0
    torch.testing.assert_close(further.network.state_dict(), unbroken.network.state_dict())


@pytest.mark.skipif(not torch.cuda.device_count(), reason="needs a GPU")
def test_a_descent_learns_on_a_gpu_and_carries_on_without_one(tmp_path):
    def loss(descent):
        pixels = torch.from_numpy(Noise().examples(Random(0))["pixels"])
        return Noise().loss(descent.learned(), {"pixels": pixels}).item()

    on_gpu = Descent(ScanNetwork, tmp_path / "scan.pt", steps=400, seed=1, device="cuda")
    before = loss(on_gpu)
    on_gpu.run(Noise(), until=390)
    on_cpu = Descent(ScanNetwork, tmp_path / "scan.pt", steps=400, seed=1)
    assert on_cpu.step == 390
    on_cpu.run(Noise(), until=400)
    assert loss(on_cpu) < before / 2


def test_a_loss_that_is_no_number_stops_the_descent_and_spares_its_checkpoint(tmp_path):
    descent = Descent(ScanNetwork, tmp_path / "scan.pt", steps=6, seed=1)
    descent.run(Noise(), until=2)
    with pytest.raises(FloatingPointError, match="step 2"):
        descent.run(Noise(np.nan), until=4)
    assert Descent(ScanNetwork, tmp_path / "scan.pt", steps=6, seed=1).step == 2


def test_a_step_stays_finite_when_most_gradients_have_all_but_vanished():
    for seed in range(30):
        torch.manual_seed(seed)
        slopes = torch.randn(256, 1536) * 1e-3
        slopes[:200] *= torch.logspace(-42, -10, 200)[:, None]
        weight = torch.zeros(256, 1536)
        weight.grad = slopes[torch.randperm(256)]
        optimiser = Muon([weight])
        optimiser.param_groups[0]["lr"] = 1
        optimiser.step()
        assert 0 < weight.abs().max() < 10


def test_a_unit_that_has_stopped_firing_is_woken(tmp_path):
    descent, pixels = Descent(ScanNetwork, tmp_path / "scan.pt", 6, 1), torch.randn(8, 3, 64, 64)
    stem = descent.network.fine[0]
    stem.norm.bias.data[0] = -20
    assert not stem(pixels)[:, 0].any()
    descent.run(Noise(), until=1)
    assert stem(pixels)[:, 0].any()


def test_a_start_of_another_shape_is_passed_over_with_a_warning(tmp_path, caplog):
    torch.save({"network": WindowNetwork().state_dict()}, tmp_path / "scan.pt")
    started, fresh = (
        Descent(ScanNetwork, tmp_path / "work/scan.pt", steps=6, seed=1, start=start)
        for start in (tmp_path, None)
    )
    torch.testing.assert_close(started.network.state_dict(), fresh.network.state_dict())
    assert "another shape" in caplog.text


def test_the_shipped_checkpoints_fit_the_networks():
    networks = {"scan": ScanNetwork(), "window": WindowNetwork(), "tiny": TinyNetwork()}
    for name, network in networks.items():
        weights = torch.load(ROOT / f"checkpoints/default/{name}.pt")["network"]
        assert weights.keys() == network.state_dict().keys()
        network.load_state_dict(weights)


@pytest.mark.parametrize("layout", [WINDOW, TINY])
@pytest.mark.parametrize("side", [26, 41, 56, 90])
def test_a_network_learns_from_the_windows_that_it_is_served(layout, side, tmp_path):
    """A pixel's colour says where it came from."""
    xs, ys = np.meshgrid(np.arange(256), np.arange(256))
    image = Image.fromarray(np.dstack([xs, ys, xs * 0]).astype(np.uint8))
    image.save(tmp_path / "ramp.png")
    source = Source(Photo(tmp_path / "ramp.png", *[np.empty(0)] * 5))
    crop = windows.cut(source, Placement((120, 140), 1, side), layout, cv2.BORDER_REPLICATE)
    (served,) = layout.cut(Pyramid(image), np.array([[120, 140]]), np.array([side]))
    assert np.abs(windows.sampled(crop, layout) - served[..., :3].astype(int)).max() <= 2
    assert np.ptp(served[..., 0]) == pytest.approx(side * (2 if layout.rim else 1), abs=4)


def evened_by_a_graph(crops):
    g, width = Builder(), crops.shape[1]
    even = write_evened(g, g.input("windows", [None, width, width, 4], np.uint8), width)
    return Graph(g.model(even=even).SerializeToString())(crops)[0][..., :3].copy()


@pytest.mark.parametrize("layout", [WINDOW, TINY])
@pytest.mark.parametrize("seed", range(3))
def test_a_window_is_evened_alike_for_learning_and_for_serving(layout, seed):
    pyramid, random = Pyramid(Image.open(ASTRONAUT)), np.random.default_rng(seed)
    crops = layout.cut(pyramid, random.uniform(0, 500, (99, 2)), random.uniform(30, 400, 99))
    crops //= random.integers(1, 6, (99, 1, 1, 1), np.uint8)
    crops[..., 3] = random.integers(256, size=crops.shape[:3])  # it must count for nothing
    gaps = (as_input(evened_by_a_graph(crops)) - evened(as_input(crops[..., :3].copy()))).abs() * 64
    # The graph subtracts a whole mean, and the gain is at most seven.
    assert gaps.max() < 4
    assert gaps.mean() < 1


def test_a_face_in_shadow_is_evened_to_nearly_what_it_is_in_the_light():
    lit = WINDOW.cut(Pyramid(Image.open(ASTRONAUT)), np.array([[224, 120]]), np.array([150]))
    shaded = lit // 3 + 10
    before = np.abs(lit.astype(int) - shaded)[..., :3].mean()
    after = np.abs(evened_by_a_graph(lit).astype(int) - evened_by_a_graph(shaded)).mean()
    assert after < before / 6


@pytest.mark.parametrize("level", [0, 77, 255])
def test_a_blank_window_is_evened_to_grey(level):
    assert (evened_by_a_graph(np.full((1, 56, 56, 4), level, np.uint8)) == GREY).all()


def correlations(a, b):
    pairs = zip(a.reshape(-1, a.shape[-1]).T, b.reshape(-1, b.shape[-1]).T, strict=True)
    return [np.corrcoef(x, y)[0, 1] for x, y in pairs if x.std() and y.std()]


def test_the_8_bit_graphs_follow_their_networks():
    torch.manual_seed(0)
    pyramid, random = Pyramid(Image.open(HOPPER).convert("RGB")), np.random.default_rng(0)
    crops = WINDOW.cut(pyramid, random.uniform(0, 500, (64, 2)), random.uniform(30, 300, 64))
    samples, level = crops[..., :3].copy(), pyramid.levels[1][:, :-3].copy()
    scan, window = ScanNetwork(), WindowNetwork()
    with torch.no_grad():
        for _ in range(40):  # settles the batch statistics
            scan(as_input(samples[:16])), window(as_input(samples[:16]))
        (cells,) = Graph(quantise.scan_map(scan, samples).SerializeToString())(level)
        vectors, _ = Graph(quantise.window(window, samples).SerializeToString())(crops)
        true_cells = scan.cells(as_input(level[None, ..., :3].copy()))
        true_vectors = window(as_input(samples))["vector"]
    assert np.median(correlations(cells, true_cells.numpy())) > 0.98
    assert np.median(correlations(vectors, true_vectors.numpy())) > 0.98


def test_the_8_bit_graph_for_tiny_faces_follows_its_network():
    network = TinyNetwork()
    network.load_state_dict(torch.load(ROOT / "checkpoints/default/tiny.pt")["network"])
    pyramid, random = Pyramid(Image.open(ASTRONAUT)), np.random.default_rng(0)
    crops = TINY.cut(pyramid, random.uniform(0, 500, (1000, 2)), random.uniform(30, 400, 1000))
    samples = crops[..., :3].copy()
    (vectors,) = Graph(quantise.tiny(network, samples).SerializeToString())(crops)
    with torch.no_grad():
        true_vectors = network.layers(evened(as_input(samples))).flatten(1)
        odds = network.head(true_vectors)[:, 0].numpy()
    assert np.median(correlations(vectors, true_vectors.numpy())) > 0.98
    # With each weight rounded to the nearest, this is over 0.2.
    assert np.std(LinearRegression().fit(vectors, odds).predict(vectors) - odds) < 0.16


@pytest.mark.parametrize("seed", range(5))
def test_rounded_filters_err_less_on_another_photo_than_the_nearest_ones(seed):
    seen, unseen = (as_input(np.array(Image.open(p))[None]) for p in (HOPPER, ASTRONAUT))
    filters = np.random.default_rng(seed).uniform(-63, 63, (16, 3, 4, 4))

    def error(whole):
        return torch.conv2d(unseen.double(), torch.tensor(whole - filters), stride=2).std()

    with torch.autocast("cpu"):  # as on a CPU with bfloat16
        moments = input_moments(torch.nn.Conv2d(3, 16, 4, 2), seen)
    whole = rounded(filters, moments, 63)
    assert set(whole.ravel()) <= set(range(-63, 64))
    assert error(whole) < error(np.rint(filters)) / 2


def boxed(path, *faces):
    count = len(faces)
    unknown = np.full((count, 3), np.nan), np.full((count, 14, 2), np.nan), np.zeros((count, 14))
    return Photo(path, np.reshape(faces, (-1, 4)), *unknown, np.empty((0, 4)))


def mistakes_on_the_astronaut(*labels):
    """The shipped scan's false, poor and usual windows, with the photos that they refer to."""
    network = ScanNetwork()
    network.load_state_dict(torch.load(ROOT / "checkpoints/default/scan.pt")["network"])
    sources = Sources([boxed(ASTRONAUT, *labels)])
    return *mining.mine(network.eval(), sources, seed=0), sources


def test_a_window_is_mined_as_false_poor_or_neither_by_how_it_fits_its_label():
    face, roomy, wall = [178, 64, 270, 176], [158, 40, 290, 200], [400, 10, 490, 110]

    def on_face(windows):
        return (boxes.overlaps(windows.boxes, np.array([face])) > 0.7).sum()

    assert [on_face(windows) for windows in mistakes_on_the_astronaut()[:2]] == [1, 0]
    assert [on_face(windows) for windows in mistakes_on_the_astronaut(face)[:2]] == [0, 0]
    false, poor, _, sources = mistakes_on_the_astronaut(wall, roomy)
    assert (on_face(false), on_face(poor), len(poor)) == (0, 1, 1)
    assert poor.draw_with_face(sources, Random(0))[1] == 1


@pytest.mark.parametrize("labelled", [True, False])
def test_a_usual_window_is_shown_where_it_was_proposed_and_marked_by_its_label(labelled):
    face = np.float32([178, 64, 270, 176])
    *_, usual, _ = mistakes_on_the_astronaut(*[face] * labelled)
    usual = usual[boxes.overlaps(usual.boxes, face[None])[:, 0] > 0.7]
    assert len(usual) == 1

    scenes = [boxed(ASTRONAUT, *[face] * labelled), boxed(ASTRONAUT, face), boxed(COFFEE)]
    sources = Sources([*scenes, boxed(HOPPER, [60, 20, 450, 450])])
    batch = WindowLesson(sources, usual_windows=usual).examples(Random(0))
    plain = PORTRAITS + SCENE_FACES
    assert {len(rows) for rows in batch.values()} == {plain + NON_FACES + USUAL}
    assert batch["is_face"].sum() == plain + USUAL * labelled
    if labelled:
        expected = np.log(boxes.extents(face) / WINDOW.sides(usual.boxes))
        assert np.median(batch["box"][plain : plain + USUAL, 2:], 0) == pytest.approx(
            expected, abs=0.05
        )
