"""`/track` on a real server, by POST and over a WebSocket."""

import io
import json
import time
from contextlib import contextmanager

import av
import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from clips import encode, face_at, stroll
from faceparts.replies import Frame
from support import ASTRONAUT, serving

PLACES, IMAGES = stroll(8)
CLIP = encode(IMAGES, "matroska")
KEY = {"Authorization": "Bearer a-key-for-the-video-tests"}


@pytest.fixture(scope="module")
def strict():
    """A server with a key, one place for a stream, and little room."""
    settings = {"API_KEYS": KEY["Authorization"].split()[1], "MAX_STREAMS": "1"}
    settings |= {"MAX_VIDEO_BYTES": "20000000", "DRAIN_SECONDS": "0"}
    with serving(env={f"FACEPARTS_{name}": value for name, value in settings.items()}) as server:
        yield server


@pytest.fixture(scope="module")
def hour():
    """An hour in which nothing stirs: minutes of work, in a small file."""
    video = io.BytesIO()
    source = av.open(io.BytesIO(encode([IMAGES[0]] * 20, "webm", "libvpx")))
    with source, av.open(video, "w", "webm") as repeated:
        stream = repeated.add_stream_from_template(source.streams.video[0])
        coded = [bytes(packet) for packet in source.demux() if packet.size]
        for index in range(18_000):
            packet = av.Packet(coded[min(index, 19)])
            packet.stream, packet.is_keyframe = stream, not index
            packet.time_base = source.streams.video[0].time_base
            packet.pts = packet.dts = 200 * index
            repeated.mux(packet)
    return video.getvalue()


def jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


def socket_to(server, query="", **options):
    return connect(f"{server.url.replace('http', 'ws')}/track{query}", proxy=None, **options)


def post_when_free(server, video):
    for _ in range(100):
        reply = httpx.post(f"{server.url}/track", content=video, headers=KEY, timeout=60)
        if reply.status_code != 503:
            break
        time.sleep(0.1)
    return reply


@contextmanager
def streaming(server, video):
    """Waits for a place, which an earlier request gives up only just after its reply."""
    assert post_when_free(server, CLIP).status_code == 200
    deadline, url = time.monotonic() + 60, f"{server.url}/track"
    while True:
        with httpx.stream("POST", url, content=video, headers=KEY, timeout=60) as reply:
            if reply.status_code != 503 or time.monotonic() > deadline:
                yield reply.iter_lines()
                return
        time.sleep(0.1)


def test_a_body_and_a_form_give_the_lines_that_the_library_gives(http, detector):
    expected = list(detector.track(CLIP, pose_every=2))
    for upload in {"content": CLIP}, {"files": {"video": ("clip.mkv", CLIP)}}:
        reply = http.post("/track?pose_every=2", **upload)
        assert reply.headers["content-type"] == "application/x-ndjson"
        assert reply.text.endswith("}\n")
        assert [Frame.model_validate_json(line) for line in reply.text.splitlines()] == expected


@pytest.mark.parametrize(
    ("query", "body", "status", "cause"),
    [
        ("?box=1,2,3,4", CLIP, 400, "box"),
        ("?pose_every=0", CLIP, 400, "pose_every"),
        ("?model=none", CLIP, 404, "none"),
        ("", ASTRONAUT.read_bytes(), 415, "MP4"),
        ("", b"", 422, "empty"),
        ("", CLIP[:200], 422, "whole file"),
    ],
    ids=["box", "pose_every", "model", "photo", "empty", "header only"],
)
def test_a_fault_before_the_first_line_sets_the_status(http, query, body, status, cause):
    reply = http.post(f"/track{query}", content=body)
    assert (reply.status_code, reply.headers["content-type"]) == (
        status,
        "application/problem+json",
    )
    assert cause in reply.json()["detail"]


def test_a_damaged_video_gives_its_good_frames_and_then_a_problem(http):
    video = encode(IMAGES, "avi", "mjpeg")
    reply = http.post("/track", content=video[: len(video) * 2 // 3])
    *lines, last = map(json.loads, reply.text.splitlines())
    assert reply.status_code == 200
    assert [line["frame"] for line in lines] == list(range(len(lines))) != []
    assert (last["status"], last["type"]) == (422, "urn:faceparts:problem#bad-video")


def test_openapi_describes_the_lines_and_the_socket(http):
    operation = http.get("/openapi.json").json()["paths"]["/track"]["post"]
    assert operation["responses"]["200"]["content"] == {
        "application/x-ndjson": {"schema": {"$ref": "#/components/schemas/Frame"}}
    }
    names = {parameter["name"] for parameter in operation["parameters"]}
    assert "pose_every" in names and "box" not in names
    assert "WebSocket" in operation["description"]


def test_the_socket_answers_each_image_and_outlives_a_bad_one(server):
    with socket_to(server, "?pose_every=3") as socket:
        for index, (place, image) in enumerate(zip(PLACES, IMAGES, strict=True)):
            for message, status in (b"no image", 415), ("text", 422), (jpeg(image)[:900], 422):
                socket.send(message)
                assert json.loads(socket.recv(60))["status"] == status
            socket.send(jpeg(image))
            line = Frame.model_validate_json(socket.recv(60))
            assert (line.frame, face_at(line, place).id) == (index, 1)


def test_the_socket_says_what_is_wrong_with_a_query_and_closes(server):
    with socket_to(server, "?colour=red") as socket:
        assert "colour" in json.loads(socket.recv(60))["detail"]
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
        assert socket.close_code == 1008


def test_both_need_the_key(strict):
    assert httpx.post(f"{strict.url}/track", content=CLIP, timeout=60).status_code == 401
    with pytest.raises(InvalidStatus):
        socket_to(strict)


def test_a_file_past_the_limit_is_refused(strict):
    reply = post_when_free(strict, bytes(20_000_001))
    assert reply.status_code == 413
    assert "max_video_bytes" in reply.json()["detail"]


def test_a_long_video_streams_lets_photos_by_and_stops_when_its_client_leaves(strict, hour):
    with streaming(strict, hour) as lines:
        assert json.loads(next(lines))["frame"] == 0
        photo = ASTRONAUT.read_bytes()
        assert httpx.post(f"{strict.url}/detect", content=photo, headers=KEY).json()["faces"]
        # The video still holds the only place, so its first line came before its end.
        assert httpx.post(f"{strict.url}/track", content=CLIP, headers=KEY).status_code == 503
        with socket_to(strict, additional_headers=KEY) as socket:
            assert json.loads(socket.recv(60))["status"] == 503
    assert post_when_free(strict, CLIP).status_code == 200


def test_a_socket_that_closes_frees_its_place(strict):
    assert post_when_free(strict, CLIP).status_code == 200
    with socket_to(strict, additional_headers=KEY) as socket:
        socket.send(jpeg(IMAGES[0]))
        assert json.loads(socket.recv(60))["faces"]
        socket.send(jpeg(IMAGES[1]))
    assert post_when_free(strict, CLIP).status_code == 200


def test_a_server_that_must_stop_says_so_in_the_last_line(hour):
    env = {"FACEPARTS_DRAIN_SECONDS": "0", "FACEPARTS_SHUTDOWN_SECONDS": "2"}
    with serving(env=env) as server, streaming(server, hour) as lines:
        next(lines)
        server.process.terminate()
        *_, last = lines
    assert json.loads(last)["status"] == 503


def test_an_idle_socket_is_closed():
    with (
        serving(env={"FACEPARTS_MAX_UPLOAD_SECONDS": "0.5"}) as server,
        socket_to(server) as socket,
    ):
        assert json.loads(socket.recv(60))["status"] == 408
        with pytest.raises(ConnectionClosed):
            socket.recv(60)
