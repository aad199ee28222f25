import numpy as np
import pytest
from PIL import Image

from faceparts import Detector
from faceparts.anatomy import COMPONENTS
from faceparts.pyramid import Pyramid
from faceparts.query import METHODS
from faceparts.runtime import Graph
from faceparts_training import coco, exports
from faceparts_training.classic import Recipe, Sizes, grey, growing, views
from faceparts_training.classic.components import GrownComponents, components_graph
from faceparts_training.classic.edges import with_edges
from faceparts_training.classic.heads import Heads
from faceparts_training.classic.rendering import Light, Studio, project
from faceparts_training.classic.scan import OUTSHONE, Templates, cells_graph
from faceparts_training.errors import TooLittleData
from faceparts_training.evaluation import evaluate
from faceparts_training.graphs import Builder
from faceparts_training.stages.cascade import write_view
from faceparts_training.stages.pose import PoseEstimator
from small_data import copy_some
from support import ASTRONAUT, COFFEE, DATA, HOPPER, needs_data, overlap

SMALL = Sizes(
    rendered_faces=26,
    random_windows=300,
    growing_faces=26,
    scenes=8,
    calibration_scenes=3,
    posed_faces=150,
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def hopper_box(detector):
    return detector.detect(HOPPER).faces[0].box


@pytest.fixture(scope="module")
def astronaut_box(detector):
    return detector.detect(ASTRONAUT).faces[0].box


@pytest.fixture(scope="module")
def heads():
    return Heads(DATA / "heads")


@pytest.mark.parametrize("method", ["combined", "svm"])
def test_an_svm_puts_the_face_first(detector, hopper_box, method):
    reply = detector.detect(HOPPER, model="classic", method=method, min_face=40, threshold=0)
    assert overlap(reply.faces[0].box, hopper_box) > 0.5


def test_a_face_outranks_everything_in_a_photo_without_one(detector):
    face, other = (
        detector.detect(photo, model="classic", min_face=30, threshold=0).faces[0]
        for photo in (HOPPER, COFFEE)
    )
    assert face.score > 0.7 > other.score


def test_no_false_window_outranks_the_astronaut(detector, astronaut_box):
    assert overlap(detector.detect(ASTRONAUT, model="classic").faces[0].box, astronaut_box) > 0.5


def test_eigenfaces_alone_find_a_bare_face(detector, astronaut_box):
    faces = detector.detect(ASTRONAUT, model="classic", method="eigen", min_face=60).faces
    assert overlap(faces[0].box, astronaut_box) > 0.5


def test_components_lie_as_on_a_face(detector):
    face = detector.components(HOPPER, model="classic", min_face=60).faces[0]
    at = {component.name: component.center for component in face.components}
    assert at["right_eye"].x < at["nose"].x < at["left_eye"].x
    assert at["left_eyebrow"].y < at["left_eye"].y < at["nose"].y < at["mouth"].y


@pytest.mark.parametrize("size", [(1, 1), (9, 300), (11, 10), (300, 21)])
def test_an_image_of_any_shape_is_answered(detector, size):
    assert not detector.detect(Image.new("RGB", size, "grey"), model="classic").faces


@needs_data
def test_profiles_are_found_on_both_sides(detector):
    photos = coco.read(DATA / "dev/aflw2000")
    for side in -1, 1:
        profiles = [photo for photo in photos if 50 < side * photo.poses[0, 0] < 80][:12]
        pose = evaluate(detector, profiles, model="classic", min_face=80).figures["pose"]
        assert pose["found"] >= 0.33
        assert pose["yaw"] < 22


def test_phi_hardly_changes_with_the_light():
    window = np.asarray(Image.open(HOPPER).convert("L").resize((58, 58)))[None]
    bright, dim = grey.vectors(window)[0], grey.vectors(window // 2 + 20)[0]
    assert np.corrcoef(bright, dim)[0, 1] > 0.98
    assert np.allclose(grey.vectors(window[..., ::-1].copy())[0], bright[grey.MIRROR], atol=0.01)


def test_an_edge_is_as_strong_whichever_side_is_the_lighter():
    upright = np.tile(np.sign(np.arange(20, dtype="f") - 9.5), (20, 1))
    edges = with_edges(np.reshape([upright, -upright, upright.T], (3, 400)))[:, 400:]
    assert np.allclose(edges[0], edges[1], atol=1e-4)
    assert edges.reshape(3, 4, 100).max(axis=2).argmax(axis=1).tolist() == [0, 0, 2]


@pytest.mark.parametrize("method", METHODS)
def test_a_patch_detector_is_exported_exactly(random, method):
    is_face = np.arange(300) % 2 == 0
    faces = np.outer(is_face, random.normal(0, 0.15, 400))
    x, fresh = (random.normal(size=(2, 300, 400)) + faces).astype("f")
    detector = views.PatchDetector(method, eigenfaces=4, dimensions=20, gamma=2).fit(x, is_face)
    g = Builder()
    verdicts = grey.run(g.model(y=write_view(detector, g, g.input("x", [None, 400]))), fresh)[:, 0]
    assert np.allclose(verdicts, detector.predict(fresh), atol=0.01)
    assert verdicts[is_face].mean() > verdicts[~is_face].mean()


def test_the_scan_of_a_mirror_image_is_the_mirrored_scan(random):
    patches = random.normal(size=(300, 400))
    labels = random.normal(0, 30, (200, 3)), random.normal(0, 0.1, (200, 3))
    templates = Templates(clusters=2).fit(patches[:200], *labels, patches[200:])
    scan = Graph(cells_graph(templates).SerializeToString())
    level = Pyramid(Image.open(HOPPER).resize((64, 48))).levels[0]
    (cells,), (mirrored,) = scan(level), scan(level[:, ::-1].copy())
    assert cells.shape == (24, 32, 5)
    assert 0.5 < (cells[..., 0] == OUTSHONE).mean() < 1
    assert np.allclose(mirrored[:, ::-1] * [1, -1, 1, 1, 1], cells, atol=1e-3)


def test_a_component_grows_toward_what_tells_faces_apart(random):
    faces, others = random.random((2, 300, 58, 58))
    faces[:, 27:32, 27:37] += 0.25  # about the seed, and to its right
    pixels = np.full((300, 2), 29)
    left, top, right, bottom = growing.grow(faces, pixels, others, pixels)
    assert right >= 7
    assert max(-left, -top, bottom) <= 4


def test_the_bound_is_dimensions_over_the_squared_margin():
    assert growing.error_bound(25, growing.margin(np.array([1.0, 3.0]))) == 100


def test_components_are_found_where_they_were_drawn_and_exported_exactly(random):
    windows = random.integers(100, 140, (240, 58, 58), dtype=np.uint8)
    pixels = random.integers(24, 34, (120, 2))
    for window, (x, y) in zip(windows, pixels, strict=False):
        window[y - 1 : y + 2, x - 1 : x + 2] = 255
    points = (pixels[:, None] + 0.5) / 58 - 0.5
    svms = GrownComponents(np.array([[-3, -2, 5, 4]])).fit(windows[:120], points, windows[120:])
    peaks = grey.run(components_graph(svms), windows)
    assert np.allclose(peaks, svms.predict(windows), atol=1e-3)
    assert np.abs(peaks[:120, 1:] - points[:, 0]).mean() < 1 / 58
    assert peaks[:120, 0].min() > peaks[120:, 0].max()


def test_packing_a_graph_shrinks_it_and_keeps_its_answers(random):
    x = random.normal(size=(200, 400)).astype("f")
    estimator = PoseEstimator(dimensions=100, c=10).fit(x, 10 * x[:, :3])
    whole, packed = (exports.whole(estimator, "x", "y") for _ in range(2))
    assert views.packed(packed).ByteSize() < 0.8 * whole.ByteSize()
    assert np.allclose(grey.run(packed, x), grey.run(whole, x), atol=0.1)


@needs_data
@pytest.mark.parametrize("pose", [(0, 0, 0), (25, 10, 15), (-25, -10, -15)])
def test_reference_points_are_carried_through_the_rendering(heads, pose):
    head, pose = heads.morph("White_M_1", "Hispanic_F_1", 0.4), np.array(pose, float)
    skin, nose = head.surfaces[0], head.points[COMPONENTS.index("nose")]
    u, v = (skin.uv[np.linalg.norm(skin.vertices - nose, axis=1).argmin()] * 256).astype(int)
    skin.texture[:] = 0
    skin.texture[v - 1 : v + 2, u - 1 : u + 2] = 1
    window = Studio(head).photograph(pose, Light(backdrop=0))
    spot = np.argwhere(window > 80).mean(axis=0)[::-1] + 0.5
    assert np.allclose(spot, (project(nose[None], pose[None])[0, 0] + 0.5) * 58, atol=1)


@needs_data
def test_the_light_falls_from_its_azimuth(heads):
    studio = Studio(heads.morph("White_M_1", "White_M_1", 0))
    left, right = (studio.photograph(np.zeros(3), Light(a, 0, 0.1)) for a in (-60, 60))
    assert left[:, :29].mean() > right[:, :29].mean() + 10


@needs_data
def test_no_tested_head_is_like_a_trained_one(heads):
    trained, tested = ({n.removeprefix("X_").split("_")[0] for n in own} for own in heads.split())
    assert trained and tested and not trained & tested


@needs_data
def test_a_small_run_gives_a_model_and_carries_on_to_the_same_one(tmp_path):
    folders = [copy_some("train/aflw", 800, tmp_path), copy_some("train/faceless", 400, tmp_path)]
    store, work = tmp_path / "store", tmp_path / "work"
    Recipe(sizes=SMALL).train(folders, DATA / "heads", work, store / "small")
    (work / "draft/geometry.onnx").unlink()
    Recipe(sizes=SMALL).train(folders, DATA / "heads", work, store / "again")
    detector, unseen = Detector(store), coco.read(DATA / "train/aflw")[-100:]
    assert detector.store["small"].manifest.version == detector.store["again"].manifest.version
    pose = evaluate(detector, unseen, model="small", min_face=40).figures["pose"]
    assert pose["found"] > 0.3
    assert pose["yaw"] < 25


@needs_data
def test_boxes_alone_are_refused_before_any_work(tmp_path):
    folders = [copy_some("train/people", 40, tmp_path)]
    with pytest.raises(TooLittleData, match="pose and keypoints"):
        Recipe().train(folders, DATA / "heads", tmp_path / "work", tmp_path / "model")
    assert not (tmp_path / "work").exists()


def test_a_folder_without_heads_is_named(tmp_path):
    with pytest.raises(TooLittleData, match=r"heads\.npz"):
        Heads(tmp_path)
