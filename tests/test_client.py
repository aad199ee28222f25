"""The client against a real service, and against a scripted one for what must go wrong."""

import asyncio
import inspect
import io
import json
import os
import pickle
import subprocess
import sys
import threading
import time
import typing
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import ExifTags, Image

import faceparts.replies
import faceparts_client as sdk
from faceparts_client import uploads
from samples import FRAMES, write_clip
from support import ASTRONAUT, COFFEE, HOPPER, ROOT

NO_FACES = {
    "image": {"width": 1, "height": 1},
    "model": {"name": "default", "version": "1"},
    "min_face": 10,
    "faces": [],
}
FINE = 200, {}, NO_FACES
FULL = 503, {}, {"type": "about:blank", "status": 503, "detail": "The queue is full."}
HANG_UP = None


class Blocking:
    """An `AsyncClient` that is used as a `Client` is, so that each test covers both."""

    def __init__(self, *arguments, **keywords):
        self.inner, self.run = sdk.AsyncClient(*arguments, **keywords), asyncio.Runner()

    def __enter__(self):
        self.wait(self.inner.__aenter__())
        return self

    def __exit__(self, *error):
        with self.run:
            self.wait(self.inner.__aexit__(*error))

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            arguments = [getattr(argument, "original", argument) for argument in arguments]
            result = call.original(*arguments, **keywords)
            return self.iterate(result) if inspect.isasyncgen(result) else self.wait(result)

        call.original = getattr(self.inner, name)
        return call

    def wait(self, awaitable):
        return self.run.get_loop().run_until_complete(awaitable)

    def iterate(self, generator):
        try:
            while (item := self.wait(anext(generator, None))) is not None:
                yield item
        finally:
            self.wait(generator.aclose())


@pytest.fixture(scope="module", params=[sdk.Client, Blocking], ids=["sync", "async"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def client(kind, server):
    with kind(server.url) as client:
        yield client


@pytest.fixture(scope="module")
def plain(server):
    with sdk.Client(server.url) as client:
        yield client


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the client has waited, which take no time here."""
    seconds, sleep = [], asyncio.sleep

    async def note(pause):
        seconds.extend([pause] if pause else [])
        await sleep(0)

    monkeypatch.setattr(time, "sleep", seconds.append)
    monkeypatch.setattr(asyncio, "sleep", note)
    return seconds


@contextmanager
def scripted(kind, *script, **keywords):
    """A client of a server that gives these answers in turn, and the requests that it got."""
    requests, answers = [], iter(script)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(self)
            answer = next(answers)
            if answer := answer(self) if callable(answer) else answer:
                status, headers, body = answer
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/behind/proxy/"
        try:
            with kind(url, verify=False, **keywords) as client:  # certificates are slow to load
                yield client, requests
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("call", "query"),
    [
        ("detect", {"threshold": 0.2, "min_face": 30, "max_faces": None, "method": "svm"}),
        ("pose", {"box": np.array([[180, 60, 95, 115], [-5.5, 0, 40, 40]]), "model": "default"}),
        ("components", {"orientation": "any", "min_face": 60, "max_faces": 1}),
    ],
)
def test_replies_are_those_of_the_detector(client, detector, call, query):
    reply = getattr(client, call)(ASTRONAUT, **query)
    query = {name: np.asarray(value).tolist() for name, value in query.items()}
    assert reply.faces
    assert reply.model_dump() == getattr(detector, call)(ASTRONAUT, **query).model_dump()


def test_models_and_components_by_name(client, detector):
    assert client.models().model_dump() == detector.models().model_dump()
    assert client.components(ASTRONAUT).faces[0].component("mouth").name == "mouth"


def test_every_kind_of_file_is_sent_whole(kind):
    data = ASTRONAUT.read_bytes()[:4000]
    just_written = io.BytesIO()
    just_written.write(data)
    reader, writer = os.pipe()
    os.write(writer, data)
    os.close(writer)
    with scripted(kind, *[FINE] * 7) as (client, requests), os.fdopen(reader, "rb") as pipe:
        for source in data, bytearray(data), memoryview(data), just_written, pipe:
            client.detect(source)
        client.detect(ASTRONAUT)
        client.detect(str(ASTRONAUT))
        assert not pipe.closed and not just_written.closed
    assert [r.body for r in requests] == [data] * 5 + [ASTRONAUT.read_bytes()] * 2


def portrait():
    return Image.open(ASTRONAUT).crop((130, 20, 331, 231))


def reopened(image, format_name, orientation):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = orientation
    image.save(file, format_name, exif=exif)
    return Image.open(file)


def with_info(image, **info):
    image.info.update(info)
    return image


def see_through():
    image = portrait()
    image.putalpha(Image.linear_gradient("L").resize(image.size).point(lambda a: 255 - a // 2))
    return image


IMAGES = {
    **{m: lambda m=m: portrait().convert(m) for m in ("L", "P", "CMYK", "YCbCr", "F", "I", "HSV")},
    **{m: lambda m=m: see_through().convert(m) for m in ("RGBA", "LA", "PA")},
    "16-bit": lambda: Image.fromarray(np.asarray(portrait().convert("L")) * np.uint16(257)),
    "transparent index": lambda: with_info(portrait().quantize(24), transparency=3),
    "transparent grey": lambda: with_info(portrait().convert("L"), transparency=180),
    "sideways JPEG": lambda: reopened(portrait().rotate(90, expand=True), "JPEG", 6),
    "sideways TIFF": lambda: reopened(portrait().rotate(-90, expand=True), "TIFF", 8),
    "mirrored PNG": lambda: reopened(see_through(), "PNG", 2),
    "broken EXIF": lambda: with_info(portrait(), exif=b"Exif\0\0nonsense"),
    "once a JPEG in a TIFF": lambda: with_info(portrait(), compression="jpeg"),
    "array": lambda: np.asarray(portrait()),
    "array with strides": lambda: np.asarray(portrait())[:, ::-1],
    "array of one channel": lambda: np.asarray(portrait())[..., 1:2],
    "large array": lambda: np.pad(np.asarray(portrait()), [(0, 1800), (0, 1800), (0, 0)]),
}


@pytest.mark.parametrize("make", IMAGES.values(), ids=IMAGES)
def test_pixels_give_the_faces_that_they_give_in_process(plain, detector, make):
    reply = plain.components(make(), threshold=0.1)
    assert reply.faces
    assert reply.model_dump() == detector.components(make(), threshold=0.1).model_dump()


@pytest.mark.parametrize(
    ("image", "query", "error"),
    [
        (b"hello", {}, "UnsupportedFormat"),
        (b"", {}, "BadImage"),
        (ASTRONAUT.read_bytes()[:9000], {}, "BadImage"),
        (np.zeros((40, 40, 3)), {}, "BadImage"),
        (np.zeros((3, 40, 40), np.uint8), {}, "BadImage"),
        (None, {}, "BadImage"),
        (io.StringIO("text"), {}, "BadImage"),
        (COFFEE, {"threshold": 2}, "BadQuery"),
        (COFFEE, {"treshold": 0.2}, "BadQuery"),
        (COFFEE, {"box": (1, 2, 30, 40)}, "BadQuery"),
        (COFFEE, {"model": "a&threshold=1"}, "UnknownModel"),
        (COFFEE, {"box": [(1, 2, 3, 4)] * 1001}, "TooLarge"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_are_named_as_in_process(client, detector, image, query, error):
    with pytest.raises(faceparts.FacepartsError) as local:
        detector.pose(image, **query)
    with pytest.raises(sdk.ServiceError) as remote:
        client.pose(image, **query)
    assert type(remote.value).__name__ == type(local.value).__name__ == error


def test_an_error_carries_its_problem_even_through_pickle(client):
    with pytest.raises(sdk.UnknownModel, match="no model 'other'") as caught:
        client.detect(COFFEE, model="other")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.detail) == (404, error.problem["detail"])
    assert error.request_id


def test_a_file_far_past_the_limit_is_refused_with_the_reason(client, tmp_path):
    with (tmp_path / "huge.jpg").open("wb") as file:
        file.truncate(129 << 20)
    with pytest.raises(sdk.TooLarge):
        client.detect(tmp_path / "huge.jpg")


def test_track_gives_the_detectors_frames(client, detector, tmp_path):
    clip = write_clip(tmp_path / "clip.mp4")
    frames = [frame.model_dump() for frame in client.track(clip, pose_every=2)]
    assert len(frames) == FRAMES and frames[-1]["faces"]
    assert frames == [frame.model_dump() for frame in detector.track(clip, pose_every=2)]
    with pytest.raises(sdk.BadVideo):
        list(client.track(b"hello"))


def test_frames_come_as_they_arrive_and_a_late_problem_is_raised(kind):
    seen = threading.Event()
    problem = {"type": "urn:faceparts:problem#bad-video", "status": 422, "detail": "Cut short."}

    def stream(handler):
        handler.wfile.write(b'HTTP/1.0 200 OK\r\n\r\n{"frame": 0, "time": 0, "faces": []}\n')
        if seen.wait(30):
            handler.wfile.write(json.dumps(problem).encode() + b"\n")

    with scripted(kind, stream) as (client, _):
        frames = client.track(b"video")
        assert next(frames).frame == 0
        seen.set()
        with pytest.raises(sdk.BadVideo, match="Cut short"):
            next(frames)


def test_many_gives_a_reply_or_an_error_each_in_order(client):
    photos = [ASTRONAUT, b"hello", "missing.jpg", HOPPER, COFFEE]
    results = list(client.many(client.pose, iter(photos), concurrency=2, max_faces=1))
    assert [result.image for result in results] == photos
    assert [result.reply and result.reply.image.height for result in results] == (
        [512, None, None, 600, 300]
    )
    assert [type(r.error) for r in results[1:3]] == [sdk.UnsupportedFormat, FileNotFoundError]
    with pytest.raises(TypeError, match="one path"):
        list(client.many(client.pose, "photos"))


def test_many_keeps_to_its_concurrency_and_takes_photos_only_as_needed(kind):
    together, flying, most = threading.Barrier(3), [], []

    def answer(_):
        flying.append(1)
        most.append(len(flying))
        together.wait(30)
        flying.pop()
        return FINE

    photos = iter([b"photo"] * 12)
    with scripted(kind, *[answer] * 12) as (client, _):
        results = client.many(client.detect, photos, concurrency=3)
        first = next(results)
        assert photos.__length_hint__() == 6
        assert [result.error for result in (first, *results)] == [None] * 12
    assert max(most) == 3


def test_retries_back_off_and_send_the_whole_file_again(kind, pauses):
    data = os.urandom(uploads.HELD + 1)
    with scripted(kind, FULL, HANG_UP, (502, {}, b"<html>"), FINE) as (client, requests):
        assert client.detect(io.BytesIO(data)).faces == []
    assert [request.body == data for request in requests] == [True] * 4
    assert 0.125 <= pauses[0] <= 0.25 <= pauses[1] <= 0.5 <= pauses[2] <= 1


def test_retry_after_is_honoured_as_seconds_or_as_a_date(kind, pauses):
    waits = "7", formatdate(time.time() + 50, usegmt=True), "soon", "3600"
    script = [(503, {"Retry-After": wait}, FULL[2]) for wait in waits]
    with scripted(kind, *script) as (client, _), pytest.raises(sdk.Busy) as caught:
        client.detect(b"photo")
    assert len(pauses) == 3 and 7 < pauses[0] < 8 and 20 < pauses[1] < 51 and pauses[2] <= 1
    assert caught.value.retry_after == 3600


@pytest.mark.parametrize(
    ("answer", "error", "words", "attempts"),
    [
        (FULL, sdk.Busy, "queue is full", 3),
        (HANG_UP, sdk.Unreachable, "connection to http://127.0.0.1", 3),
        ((401, {}, {"status": 401, "detail": "No key."}), sdk.Unauthorized, "No key", 1),
        ((413, {}, b"<html>"), sdk.TooLarge, "proxy", 1),
        ((500, {}, [1]), sdk.ServiceError, "500", 1),
        ((200, {}, b"<html>"), sdk.ServiceError, "Check the URL", 1),
        ((307, {"Location": "/elsewhere"}, b""), sdk.ServiceError, "307", 1),
    ],
)
def test_only_passing_faults_are_retried(kind, pauses, answer, error, words, attempts):
    with scripted(kind, *[answer] * 9, retries=2) as (client, requests):
        with pytest.raises(error, match=words):
            client.detect(b"photo")
        assert len(requests) == attempts


def test_silence_is_a_timeout_and_is_not_retried(kind, pauses):
    over = threading.Event()
    with scripted(kind, lambda _: over.wait(30) and HANG_UP, timeout=0.5) as (client, _):
        with pytest.raises(sdk.Timeout):
            client.detect(b"photo")
        over.set()
    assert not pauses


def test_the_key_a_path_prefix_and_own_headers_are_sent(kind):
    with scripted(kind, FINE, api_key="secret\n", headers={"X-Team": "a"}) as (client, requests):
        client.detect(b"photo", threshold=0.3)
    assert requests[0].path == "/behind/proxy/detect?threshold=0.3"
    assert requests[0].headers["Authorization"] == "Bearer secret"
    assert requests[0].headers["X-Team"] == "a"


@pytest.mark.parametrize("given", [("localhost:8000",), ("http://",), ("http://a", "se\ncret")])
def test_a_bad_url_or_key_is_refused_at_once(given):
    with pytest.raises(ValueError, match=r"URL|key") as caught:
        sdk.Client(*given)
    assert "cret" not in str(caught.value)


def test_replies_are_in_step_with_the_detector_and_openapi(http):
    def shape(schema):
        """Names, types and what is required, without the prose."""
        if "$ref" in schema:
            return schema["$ref"].rpartition("/")[2]
        fields = {name: shape(field) for name, field in schema.get("properties", {}).items()}
        items = shape(schema["items"]) if "items" in schema else None
        return schema["type"], schema.get("enum"), schema.get("required"), fields, items

    documented = http.get("/openapi.json").json()["components"]["schemas"]
    for name in "DetectReply", "PoseReply", "ComponentsReply", "Frame", "ModelsReply":
        ours = getattr(sdk, name).model_json_schema()
        assert ours == getattr(faceparts.replies, name).model_json_schema()
        for part, schema in {**ours.pop("$defs"), name: ours}.items():
            assert shape(schema) == shape(documented[part])


@pytest.mark.parametrize("call", ["detect", "pose", "components", "track"])
def test_options_are_in_step_with_the_detector_and_openapi(http, call):
    def keywords(owner):
        [typed] = typing.get_args(typing.get_type_hints(getattr(owner, call))["options"])
        return typing.get_type_hints(typed)

    documented = http.get("/openapi.json").json()["paths"][f"/{call}"]["post"]["parameters"]
    assert keywords(sdk.Client) == keywords(sdk.AsyncClient) == keywords(faceparts.Detector)
    assert set(keywords(sdk.Client)) == {p["name"] for p in documented if p["in"] == "query"}


def test_the_client_needs_no_numerical_library(server):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["numpy", "onnxruntime", "PIL", "faceparts"]))
from faceparts_client import Client
print(Client({server.url!r}).detect({str(HOPPER)!r}).image.height)
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT / "client")
    assert output == b"600\n"
