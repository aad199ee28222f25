"""The contract: routes, queries, bodies and errors."""

import asyncio
from itertools import pairwise

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faceparts.web.app import create_app
from support import ASTRONAUT, COFFEE, HOPPER
from wire import PHOTO, connected, head, problem, read_reply

FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def part(disposition, content):
    return b"--b\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (disposition, content)


@pytest.fixture(scope="module")
def expected(detector):
    reply = detector.detect(PHOTO)
    assert reply.faces
    return reply.model_dump(mode="json")


@pytest.mark.parametrize("route", ["detect", "pose", "components"])
def test_a_route_answers_as_the_call_of_its_name(http, detector, route):
    reply = http.post(f"/{route}", files={"image": PHOTO})
    assert reply.headers["content-type"] == "application/json"
    assert reply.json() == getattr(detector, route)(HOPPER).model_dump(mode="json")


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0.01},
        {"threshold": 0, "max_faces": 1},
        {"min_face": 60},
        {"method": "eigen"},
        {"method": "svm", "model": "default"},
        {"orientation": "any"},
        {"box": ["300,300,100,100", "175.5,70,100,120"]},
    ],
)
def test_queries_mean_what_the_options_do(http, detector, options):
    reply = http.post("/pose", params=options, content=ASTRONAUT.read_bytes())
    assert reply.json() == detector.pose(ASTRONAUT, **options).model_dump(mode="json")


def test_no_face_is_an_empty_list(http):
    reply = http.post("/detect?threshold=0.99", content=COFFEE.read_bytes())
    assert (reply.status_code, reply.json()["faces"]) == (200, [])


def test_models_are_listed(http, detector):
    assert http.get("/models").json() == detector.models().model_dump(mode="json")


@pytest.mark.parametrize(
    "content_type",
    ["image/png", "application/x-www-form-urlencoded", "application/json", "multipart/form-data"],
)
def test_the_body_is_the_image_whatever_its_type(http, expected, content_type):
    reply = http.post("/detect", content=PHOTO, headers={"Content-Type": content_type})
    assert reply.json() == expected


@pytest.mark.parametrize(
    "parts",
    [
        [part(b'name="file"; filename="a.jpg"', PHOTO)],
        [part(b"name=file; filename=a.jpg; filename*=utf-8''a.jpg", PHOTO)],
        [part('name="file"; filename="é;\\"人.jpg"'.encode(), PHOTO)],
        [part(b'name="image"', PHOTO)],
        [part(b'name="csrf"', b"1"), part(b'name="a"; filename="a"', PHOTO)],
        [part(b'name="a"; filename="a"', PHOTO), part(b'name="b"; filename=""', b"")],
    ],
    ids=["any name", "as .NET writes", "odd filename", "no filename", "a field", "an empty input"],
)
def test_a_forms_only_file_is_the_image(http, expected, parts):
    reply = http.post("/detect", content=b"".join(parts) + b"--b--\r\n", headers=FORM)
    assert reply.json() == expected


@given(st.lists(st.integers(-90, 90), max_size=6))
def test_a_form_may_arrive_in_any_pieces(server, expected, cuts):
    body = part(b'name="image"; filename="a"', PHOTO) + b"--b--\r\n"
    cuts = [0, *sorted(cut % len(body) for cut in cuts), len(body)]
    with connected(server, head(len(body), f"Content-Type: {FORM['Content-Type']}")) as connection:
        for start, end in pairwise(cuts):
            connection.sendall(body[start:end])
        assert read_reply(connection).json() == expected


def test_a_chunked_body_works(http, expected):
    assert http.post("/detect", content=iter([PHOTO[:9], PHOTO[9:]])).json() == expected


def test_an_offer_of_http2_is_passed_over(http, expected):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for _ in range(2):
        assert http.post("/detect", content=PHOTO, headers=offer).json() == expected


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"files": {"a": b"1", "b": b"2"}}, 400, "more than one file"),
        ({"files": {"note": (None, "hello")}}, 400, "no file"),
        ({"files": {"image": PHOTO}, "data": {"threshold": "1"}}, 400, "?threshold="),
        ({"files": {"image": PHOTO}, "data": {"note": "a" * 70_000}}, 413, "no file"),
        ({"content": part(b'name="image"', PHOTO), "headers": FORM}, 400, "cut short"),
        ({"content": b"--b\r\n\0", "headers": FORM}, 400, "malformed"),
        ({"content": b"--b", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"content": PHOTO, "headers": {"Content-Encoding": "gzip"}}, 415, "Content-Encoding"),
        ({"content": b"not an image"}, 415, "JPEG"),
        ({"content": b""}, 422, "empty"),
        ({"content": PHOTO[:5000]}, 422, "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_told_why(http, request_, status, cause):
    assert cause in problem(http.post("/detect", **request_), status)


@pytest.mark.parametrize(
    ("target", "status", "cause"),
    [
        ("/detect?treshold=1", 400, "Use threshold"),
        ("/detect?box=1,1,9,9", 400, "'box' is no option"),
        ("/detect?threshold=2", 400, "threshold"),
        ("/detect?threshold=nan", 400, "threshold"),
        ("/detect?threshold=", 400, "threshold"),
        ("/detect?threshold=0&threshold=1", 400, "more than once"),
        ("/detect?%ff=%ff", 400, "no option"),
        ("/pose?box=1,2,3", 400, "four numbers"),
        ("/pose?box=9000,0,9,9", 400, "outside"),
        ("/detect?model=../model_store/default", 404, "default"),
        ("/detect/", 404, "/docs"),
        ("/models", 405, "GET"),
    ],
)
def test_a_bad_url_is_told_why(http, target, status, cause):
    assert cause in problem(http.post(target, content=PHOTO), status)


def test_a_problems_type_names_the_error(http):
    reply = http.post("/detect?model=other", content=PHOTO)
    assert reply.json()["type"] == "urn:faceparts:problem#unknown-model"


def test_a_wrong_method_is_told_the_right_one(http):
    reply = http.get("/detect")
    assert "Use POST" in problem(reply, 405)
    assert reply.headers["allow"] == "POST"


def test_what_is_not_http_gets_a_problem(server):
    with connected(server, b"\x16\x03\x01 a TLS handshake\r\n\r\n") as connection:
        assert "HTTP/1.1" in problem(read_reply(connection), 400)


def test_pipelined_requests_are_all_answered(server):
    last = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with connected(server, (head(len(PHOTO)) + PHOTO) * 2 + last) as connection:
        assert connection.makefile("rb").read().count(b"HTTP/1.1 200 OK") == 3


def test_our_own_fault_is_a_problem_that_shows_nothing(caplog):
    app = create_app()
    app.add_route("/fault", lambda request: {}["a secret"])

    async def get():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
            return await client.get("http://localhost/fault")

    assert "secret" not in problem(asyncio.run(get()), 500)
    assert "KeyError: 'a secret'" in caplog.text
