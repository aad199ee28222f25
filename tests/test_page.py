"""The page and the API reference, in a real browser against a real server."""

import io
import json
import os
import re
import shutil
import subprocess
from urllib.parse import urlsplit

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from playwright.sync_api import expect

from browsing import CHROMIUM, chromium
from faceparts.anatomy import COMPONENTS
from faceparts.rotation import to_matrices
from support import ASTRONAUT, COFFEE, HOPPER, ROOT, overlap, serving

KEY = "a/key+with=(odd):signs"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
UPRIGHT = Image.open(ASTRONAUT).crop((100, 0, 420, 240))  # not square, and the face off centre
STORED_AS = {
    3: Image.Transpose.ROTATE_180,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    8: Image.Transpose.ROTATE_270,
}
SCORE = re.compile(r"^[01]\.\d\d$")

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl on PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    film = tmp_path_factory.mktemp("camera") / "face.y4m"
    luma, *chroma = UPRIGHT.convert("YCbCr").split()
    frame = luma.tobytes() + b"".join(plane.reduce(2).tobytes() for plane in chroma)
    film.write_bytes(b"YUV4MPEG2 W320 H240 F5:1 Ip A1:1 C420jpeg\nFRAME\n" + frame)
    camera = "--use-fake-device-for-media-stream", f"--use-file-for-fake-video-capture={film}"
    with chromium(*camera) as browser:
        yield browser


@pytest.fixture(scope="module")
def locked():
    with serving(env={"FACEPARTS_API_KEYS": KEY}) as server:
        yield server


@pytest.fixture
def visit(browser, server):
    """Opens a page. Any script error, breach of the policy or foreign request fails the test."""
    faults, pages = [], []

    def visit(url=server.url, route=None, **options):
        def check_request(request):
            if urlsplit(request.url).netloc != urlsplit(url).netloc:
                faults.append(request.url)

        def check_message(message):
            if message.type == "error" and "Failed to load resource" not in message.text:
                faults.append(message.text)

        usual = {"viewport": {"width": 960, "height": 720}, "permissions": ["camera"]}
        page = browser.new_page(**usual | options, reduced_motion="reduce")
        pages.append(page)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check_message)
        page.on("request", check_request)
        page.on("websocket", check_request)
        if route:
            page.route("**/*", route)
        page.goto(url)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not faults


@pytest.fixture(scope="module")
def pair():
    both = Image.new("RGB", (640, 300))
    both.paste(UPRIGHT, (0, 30))
    both.paste(Image.open(HOPPER).resize((256, 300)), (350, 0))
    return encoded(both)


def encoded(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def give(page, content, name="photo.jpg"):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.set_input_files("#file", file)


def show(page, content, name="photo.jpg"):
    give(page, content, name)
    expect(page.locator("#source")).to_contain_text(f"{name} · ")


def drawn_boxes(page):
    """Best first, in the image's pixels."""
    read = "all => all.map(r => ['x', 'y', 'width', 'height'].map(n => +r.getAttribute(n)))"
    return page.locator("#overlay .box").evaluate_all(read)[::-1]


def boxes_of(faces):
    return [list(face["box"].values()) for face in faces]


def run_command(page, folder, **env):
    command = ["bash", "-c", page.text_content("#command")]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | env, capture_output=True, check=True, input=b""
    )
    return json.loads(done.stdout)


def assert_box_frames_the_face(page, box):
    """What the screen shows within the drawn box is what `box` holds in the upright photo."""
    place = page.locator("#overlay .chosen .box").evaluate(
        "r => r.getBoundingClientRect().toJSON()"
    )
    page.locator("#overlay").evaluate("overlay => overlay.style.opacity = 0")
    seen = Image.open(io.BytesIO(page.screenshot(clip=place)))
    meant = UPRIGHT.crop((box.x, box.y, box.x + box.width, box.y + box.height))
    seen, meant = (np.ravel(image.convert("L").resize((12, 12))) for image in (seen, meant))
    assert np.corrcoef(seen, meant)[0, 1] > 0.9


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize("path", ["/", "/docs", "/static/page.js"])
def test_pages_need_no_key_and_may_load_nothing_from_elsewhere(http, locked, path):
    response = http.get(locked.url + path)
    assert response.status_code == 200
    policy = dict(
        rule.split(" ", 1) for rule in response.headers["content-security-policy"].split("; ")
    )
    assert policy["default-src"] == "'none'"
    assert {policy[name] for name in policy if name.endswith("-src")} == {"'none'", "'self'"}


@pytest.mark.parametrize("name", ["missing.js", "..%2Fpages.py", "%2E%2E", "a%00b"])
def test_only_the_static_files_are_served(http, name):
    assert http.get(f"/static/{name}").status_code == 404


def test_a_preview_is_reduced_and_needs_the_key(http, locked):
    strip = encoded(Image.new("RGB", (6000, 80)), "PNG")
    assert Image.open(io.BytesIO(http.post("/preview", content=strip).content)).size == (1500, 20)
    assert http.post(f"{locked.url}/preview", content=strip).status_code == 401


def test_a_photo_shows_what_the_service_answers(visit, http):
    page, photo = visit(), ASTRONAUT.read_bytes()
    show(page, photo)
    faces = http.post("/components", content=photo).json()["faces"]
    assert drawn_boxes(page) == boxes_of(faces)

    rows = page.locator("#components li").all_text_contents()
    labels, scores = zip(*(row.rsplit(" ", 1) for row in rows), strict=True)
    assert tuple(label.lower().replace(" ", "_") for label in labels) == COMPONENTS
    meant = [component["score"] for component in faces[0]["components"]]
    assert list(map(float, scores)) == pytest.approx(meant, abs=0.0051)
    expect(page.locator("#close-up rect")).to_have_count(14)


def test_the_axes_follow_the_pose_convention(visit, http):
    reply, pose = http.post("/components", content=ASTRONAUT.read_bytes()).json(), (40, 25, -30)
    reply["faces"][0]["pose"] = dict(zip(("yaw", "pitch", "roll"), pose, strict=True))
    page = visit()
    page.route("**/components?*", lambda route: route.fulfill(json=reply))
    show(page, ASTRONAUT.read_bytes())

    read = "l => [l.x2.baseVal.value - l.x1.baseVal.value, l.y2.baseVal.value - l.y1.baseVal.value]"
    names = "ear", "crown", "nose"
    drawn = np.array([page.locator(f".chosen .{name}").evaluate(read) for name in names]).T
    meant = (to_matrices(np.array([pose]))[0] * (1, -1, 1))[:2]
    assert drawn / np.linalg.norm(drawn[0]) == pytest.approx(meant, abs=1e-3)
    expect(page.locator("#roll")).to_have_text("−30°")


@pytest.mark.parametrize(
    "format, orientation", [("JPEG", 6), ("JPEG", 5), ("WEBP", 3), ("TIFF", 8), ("HEIF", 6)]
)
def test_overlays_sit_right_on_turned_photos_of_any_format(visit, detector, format, orientation):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    page = visit()
    show(page, encoded(UPRIGHT.transpose(STORED_AS[orientation]), format, exif=exif.tobytes()))
    assert_box_frames_the_face(page, detector.detect(UPRIGHT).faces[0].box)


@needs_curl
def test_the_slider_shows_the_faces_that_its_command_returns(visit, pair, tmp_path):
    (tmp_path / "photo.jpg").write_bytes(pair)
    page = visit()
    show(page, pair)
    for threshold in "0.05", "0.5", "0.99":
        page.get_by_label("Threshold").fill(threshold)
        expect(page.locator("#command")).to_contain_text(f"threshold={threshold}")
        assert drawn_boxes(page) == boxes_of(run_command(page, tmp_path)["faces"])


def test_the_slider_hides_and_counts_weaker_faces(visit, http, pair):
    reply = http.post("/components?max_faces=2", content=pair).json()
    reply["faces"][0]["score"], reply["faces"][1]["score"] = 0.8, 0.3
    page = visit()
    page.route("**/components?*", lambda route: route.fulfill(json=reply))
    show(page, pair)
    for threshold, count, summary in (
        ("0.3", 2, "2 faces"),
        ("0.31", 1, "1 face, and 1 below the threshold"),
        ("0.9", 0, "No face, and 2 below the threshold"),
    ):
        page.get_by_label("Threshold").fill(threshold)
        expect(page.get_by_role("status")).to_have_text(summary)
        assert len(drawn_boxes(page)) == count


@needs_curl
def test_a_file_name_stays_text_on_the_page_and_in_the_shell(visit, tmp_path):
    page, photo = visit(), encoded(UPRIGHT)
    for name in '<img src=x> it\'s $(touch a) `touch b`; "é"!*.jpg', "-", "one\ntwo\x1b.jpg":
        (tmp_path / name).write_bytes(photo)
        show(page, photo, name)
        assert page.text_content("#command").isprintable()
        assert run_command(page, tmp_path)["image"] == {"width": 320, "height": 240}
        assert page.locator("main img").count() == 0
    assert len(list(tmp_path.iterdir())) == 3


def test_another_model_is_asked_about_the_same_photo(visit, tmp_path):
    shutil.copytree(ROOT / "model_store/default", tmp_path / "mine")
    with serving("--model-store", tmp_path) as server:
        page = visit(server.url)
        show(page, encoded(UPRIGHT))
        with page.expect_response("**/components?*model=mine") as asked:
            page.get_by_label("Model").select_option("mine")
        assert asked.value.json()["model"]["name"] == "mine"
        expect(page.locator("#components b")).to_have_text([SCORE] * 14)
        expect(page.locator("#command")).to_contain_text("model=mine")


def test_photos_can_be_dropped_and_pasted(visit):
    page = visit()
    send = """([bytes, name]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], name));
        document.dispatchEvent(name === "dropped.jpg"
            ? new DragEvent("drop", {dataTransfer: data})
            : new ClipboardEvent("paste", {clipboardData: data}));
    }"""
    for name in "dropped.jpg", "pasted.jpg":
        page.evaluate(send, [list(encoded(UPRIGHT)), name])
        expect(page.locator("#source")).to_contain_text(f"{name} · 320 × 240")


def test_a_bad_file_or_no_face_leaves_nothing_of_the_last_photo(visit, http):
    page = visit()
    show(page, encoded(UPRIGHT))
    give(page, b"not a photo", "notes.txt")
    detail = http.post("/components", content=b"not a photo").json()["detail"]
    expect(page.get_by_role("alert")).to_have_text(f"notes.txt: {detail}")
    expect(page.locator("#picture")).to_be_hidden()

    page.get_by_label("Threshold").fill("0.9")
    show(page, COFFEE.read_bytes())
    expect(page.get_by_role("status")).to_contain_text("No face")
    expect(page.locator("#error")).to_be_empty()
    expect(page.locator("#components b")).to_have_text(["–"] * 14)


def test_a_busy_service_is_tried_again_and_a_lost_one_is_reported(visit):
    page, busy = visit(), {"status": 503, "headers": {"Retry-After": "1"}}
    page.route("**/components?*", lambda route: route.fulfill(**busy), times=1)
    show(page, encoded(UPRIGHT))
    page.context.set_offline(True)
    give(page, encoded(UPRIGHT))
    expect(page.get_by_role("alert")).to_contain_text("The service did not answer")


def test_a_late_reply_does_not_replace_a_newer_photo(visit):
    page, held = visit(), []
    page.route("**/components?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/components?*"):
        give(page, COFFEE.read_bytes(), "slow.jpg")
    with page.expect_event("requestfailed") as dropped:
        show(page, encoded(UPRIGHT), "quick.jpg")
    assert dropped.value == held[0].request
    expect(page.locator("#error")).to_be_empty()


def test_the_keyboard_alone_is_enough(visit, pair, tmp_path):
    page = visit(permissions=["clipboard-read"])

    def tab_to(selector):
        for _ in range(10):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab does not reach {selector}")

    with page.expect_file_chooser() as chooser:
        tab_to("#choose")
        page.keyboard.press("Enter")
    (tmp_path / "pair.jpg").write_bytes(pair)
    chooser.value.set_files(tmp_path / "pair.jpg")
    expect(page.locator("#face-title")).to_contain_text("Face 1 of")
    tab_to("#threshold")
    page.keyboard.press("ArrowLeft")
    tab_to("#next")
    page.keyboard.press("Space")
    expect(page.locator("#face-title")).to_contain_text("Face 2 of")
    tab_to("#copy")
    page.keyboard.press("Enter")
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == page.text_content("#command")
    assert "threshold=0.49" in copied


def test_a_phone_needs_no_sideways_scrolling_and_a_tap_chooses_a_face(visit, server, pair):
    page = visit(**PHONE)
    show(page, pair, "a_long_name" * 12 + ".jpg")
    assert fits_the_screen(page)
    page.locator("#overlay .reach").nth(-2).tap()
    expect(page.locator("#face-title")).to_contain_text("Face 2 of")
    page.goto(f"{server.url}/docs")
    expect(page.locator("#post-detect")).to_be_visible()
    assert fits_the_screen(page)


def test_the_camera_shows_boxes_and_scores_until_it_is_stopped(visit, detector):
    page = visit()
    page.get_by_role("button", name="Start the camera").click()
    expect(page.locator("#components b")).to_have_text([SCORE] * 14)
    meant = detector.detect(UPRIGHT).faces[0].box
    assert max(overlap(box, meant) for box in drawn_boxes(page)) > 0.7

    with page.expect_websocket() as reopened:
        page.get_by_label("Threshold").fill("0.4")
    assert reopened.value.url.endswith("/track?threshold=0.4")
    reopened.value.wait_for_event("framereceived")
    with reopened.value.expect_event("close"):
        page.get_by_role("button", name="Stop the camera").click()
    assert not page.locator("video").evaluate("video => video.srcObject.active")
    expect(page.locator("#error")).to_be_empty()


def test_a_refused_tracker_turns_the_camera_off_and_says_why(visit):
    page, problem = visit(), json.dumps({"status": 503, "detail": "The service is full."})
    page.route_web_socket("**/track?*", lambda socket: socket.send(problem))
    page.reload()
    page.get_by_role("button", name="Start the camera").click()
    expect(page.get_by_role("alert")).to_have_text("The service is full.")
    assert not page.locator("video").evaluate("video => video.srcObject.active")


def test_a_blocked_camera_is_explained(visit):
    page = visit(permissions=["clipboard-read"])  # which denies every other permission
    page.get_by_role("button", name="Start the camera").click()
    expect(page.get_by_role("alert")).to_contain_text("The camera is blocked")
    expect(page.get_by_role("button", name="Start the camera")).to_be_visible()


@needs_curl
def test_a_key_is_asked_for_once_and_never_shown(visit, locked, tmp_path):
    page, urls = visit(locked.url), []
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    field = page.get_by_label("API key")
    expect(field).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("needs a key")

    give(page, encoded(UPRIGHT))
    field.fill("wrong")
    field.press("Enter")
    expect(page.locator("#key-error")).to_contain_text("did not accept")
    field.fill(f" {KEY} ")
    field.press("Enter")
    expect(page.locator("#components b")).to_have_text([SCORE] * 14)
    (tmp_path / "photo.jpg").write_bytes(encoded(UPRIGHT))
    assert run_command(page, tmp_path, FACEPARTS_API_KEY=KEY)["faces"]

    page.reload()
    page.get_by_role("button", name="Start the camera").click()
    expect(page.locator("#components b")).to_have_text([SCORE] * 14)
    assert not any(KEY[-5:] in text for text in [page.content(), *urls])


def test_both_pages_work_under_a_path_prefix(visit, server):
    prefix = f"{server.url}/faces/v1/"

    def strip_prefix(route):
        if route.request.url.startswith(prefix):
            route.continue_(url=route.request.url.replace("/faces/v1", "", 1))
        else:
            route.abort()

    page = visit(prefix, route=strip_prefix)
    show(page, encoded(UPRIGHT))
    expect(page.locator("#command")).to_contain_text(f"{prefix}components")
    page.get_by_role("link", name="API").click()
    expect(page.locator("#post-detect .terminal")).to_contain_text(f"{prefix}detect")


def test_the_reference_shows_every_call_query_and_field(visit, server, http):
    api = http.get("/openapi.json").json()
    page = visit(f"{server.url}/docs#Pose")
    expect(page.locator("#Pose")).to_be_in_viewport()
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            terms = page.locator(f"#{method}{path.replace('/', '-')} dt").all_text_contents()
            queries = [query["name"] for query in operation.get("parameters", [])]
            assert {*queries, *operation["responses"]} <= set(terms)
    for name, schema in api["components"]["schemas"].items():
        assert page.locator(f"#{name} dt").all_text_contents() == list(schema["properties"])
    broken = "all => all.map(a => a.hash).filter(hash => !document.querySelector(hash))"
    assert page.locator("a[href^='#']").evaluate_all(broken) == []
    assert not re.search(r"undefined|\[object|`", page.inner_text("main"))
