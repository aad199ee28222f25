"""Learning Φ, from photos to a folder that the service loads."""

import json
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image

from faceparts.pyramid import Pyramid
from faceparts.runtime import Graph
from faceparts_training import coco
from faceparts_training.photos import Share, is_held_out, share
from support import ASTRONAUT, DATA, FACEPARTS, HOPPER, ROOT, needs_data, serving

torch = pytest.importorskip("torch", reason="needs PyTorch: install the `phi` extra")

from faceparts_training.phi import quantise  # noqa: E402
from faceparts_training.phi.descent import Descent  # noqa: E402
from faceparts_training.phi.muon import Muon  # noqa: E402
from faceparts_training.phi.networks import ScanNetwork, TinyNetwork, WindowNetwork, as_input  # noqa: E402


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


def test_an_interrupted_descent_ends_where_an_unbroken_one_does(tmp_path):
    def loss(network, random):
        pixels = np.random.default_rng(random.getrandbits(32)).integers(256, size=(2, 32, 32, 3))
        return network(as_input(pixels.astype(np.uint8))).square().mean()

    unbroken = Descent(ScanNetwork, tmp_path / "unbroken.pt", steps=6, seed=1)
    unbroken.run(loss, until=6)
    Descent(ScanNetwork, tmp_path / "broken.pt", steps=6, seed=1).run(loss, until=3)
    resumed = Descent(ScanNetwork, tmp_path / "broken.pt", steps=6, seed=1)
    assert resumed.step == 3
    resumed.run(loss, until=6)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict())
    further = Descent(ScanNetwork, tmp_path / "further/broken.pt", steps=6, seed=2, start=tmp_path)
    assert further.step == 0
    torch.testing.assert_close(further.network.state_dict(), unbroken.network.state_dict())


def test_a_loss_that_is_no_number_stops_the_descent_and_spares_its_checkpoint(tmp_path):
    def loss(factor):
        return lambda network, _: factor * network(torch.randn(2, 3, 32, 32)).mean()

    descent = Descent(ScanNetwork, tmp_path / "scan.pt", steps=6, seed=1)
    descent.run(loss(1), until=2)
    with pytest.raises(FloatingPointError, match="step 2"):
        descent.run(loss(np.nan), until=4)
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
    descent.run(lambda network, _: network(pixels).mean(), until=1)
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


def correlations(a, b):
    pairs = zip(a.reshape(-1, a.shape[-1]).T, b.reshape(-1, b.shape[-1]).T, strict=True)
    return [np.corrcoef(x, y)[0, 1] for x, y in pairs if x.std() and y.std()]


def test_the_8_bit_graphs_follow_their_networks():
    torch.manual_seed(0)
    pyramid, random = Pyramid(Image.open(HOPPER).convert("RGB")), np.random.default_rng(0)
    windows = pyramid.windows(random.uniform(0, 500, (64, 2)), random.uniform(30, 300, 64), 56)
    samples, level = windows[..., :3].copy(), pyramid.levels[1][:, :-3].copy()
    scan, window = ScanNetwork(), WindowNetwork()
    with torch.no_grad():
        for _ in range(40):  # settles the batch statistics
            scan(as_input(samples[:16])), window(as_input(samples[:16]))
        (cells,) = Graph(quantise.scan_map(scan, samples).SerializeToString())(level)
        vectors, _ = Graph(quantise.window(window, samples).SerializeToString())(windows)
        true_cells = scan.cells(as_input(level[None, ..., :3].copy()))
        true_vectors = window(as_input(samples))["vector"]
    assert np.median(correlations(cells, true_cells.numpy())) > 0.98
    assert np.median(correlations(vectors, true_vectors.numpy())) > 0.98


def test_the_8_bit_graph_for_tiny_faces_follows_its_network():
    network = TinyNetwork()
    network.load_state_dict(torch.load(ROOT / "checkpoints/default/tiny.pt")["network"])
    pyramid, random = Pyramid(Image.open(HOPPER).convert("RGB")), np.random.default_rng(0)
    windows = pyramid.windows(random.uniform(0, 500, (200, 2)), random.uniform(30, 400, 200), 28)
    samples = windows[..., :3].copy()
    (vectors,) = Graph(quantise.tiny(network, samples).SerializeToString())(windows)
    with torch.no_grad():
        true_vectors = network.layers(as_input(samples)).flatten(1)
    assert np.median(correlations(vectors, true_vectors.numpy())) > 0.98
