"""Keys, origins, and what leaves the process."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from support import FACEPARTS, ROOT, serving
from wire import PHOTO, connected, eventually, head, log_lines, problem, read_reply

KEY, OTHER_KEY, FRIEND = "first-key", "c2Vjb25k/w==", "https://app.example"


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("trust") / "log"


@pytest.fixture(scope="module")
def guarded(log):
    env = {"FACEPARTS_API_KEYS": f"{KEY}, {OTHER_KEY}", "FACEPARTS_ALLOWED_ORIGINS": f"{FRIEND}/"}
    flags = "--log-level", "debug", "--drain-seconds", 0
    with log.open("w") as file, serving(*flags, env=env, stderr=file, stdout=file) as server:
        yield server


@pytest.fixture
def stranger(guarded):
    with httpx.Client(base_url=guarded.url, timeout=60) as client:
        yield client


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def open_socket(server, query="", **options):
    return connect(f"ws{server.url.removeprefix('http')}/track{query}", open_timeout=60, **options)


@pytest.mark.parametrize(
    "route",
    [
        *("POST /detect", "POST /pose", "POST /components", "POST /track", "POST /preview"),
        *("GET /models", "GET /metrics", "GET /nothing", "GET /healthz/", "OPTIONS /detect"),
    ],
)
def test_a_route_needs_a_key(stranger, route):
    reply = stranger.request(*route.split())
    assert "Authorization: Bearer" in problem(reply, 401)
    assert reply.headers["www-authenticate"] == "Bearer"


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/", "/docs", "/openapi.json"])
def test_health_checks_and_pages_need_none(stranger, path):
    assert stranger.get(path).status_code == 200


def test_an_open_path_leads_to_no_guarded_one(guarded):
    with connected(
        guarded, b"GET /static/../metrics HTTP/1.1\r\nHost: localhost\r\n\r\n"
    ) as connection:
        problem(read_reply(connection), 404)


@pytest.mark.parametrize("header", [f"Bearer {KEY}", f"bearer  {OTHER_KEY}"])
def test_each_key_works(stranger, header):
    assert stranger.post("/detect", content=PHOTO, headers={"Authorization": header}).json()[
        "faces"
    ]


@pytest.mark.parametrize(
    "header", [b"Bearer", b"Bearer first", b"Bearer first-key2", b"Basic first-key", b"Bearer \xff"]
)
def test_nothing_else_does(stranger, header):
    problem(stranger.get("/models", headers={"Authorization": header}), 401)


def test_the_key_is_checked_before_the_body_is_sent(guarded):
    with connected(guarded, head(1000, "Expect: 100-continue")) as connection:
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize(
    ("options", "agreed"),
    [
        ({"additional_headers": bearer(KEY)}, None),
        ({"subprotocols": [KEY]}, KEY),
        ({"subprotocols": ["bearer", quote(OTHER_KEY, safe="")]}, "bearer"),
    ],
)
def test_a_websocket_takes_the_key_as_a_header_or_a_subprotocol(guarded, options, agreed):
    with open_socket(guarded, **options) as websocket:
        websocket.send(PHOTO)
        assert '"faces"' in websocket.recv(60)
        assert websocket.subprotocol == agreed


@pytest.mark.parametrize("options", [{}, {"subprotocols": ["bearer"]}, {"query": f"?key={KEY}"}])
def test_a_websocket_without_one_is_refused(guarded, options):
    with pytest.raises(InvalidStatus, match="401"):
        open_socket(guarded, **options)


@pytest.mark.parametrize(
    ("status", "origin", "headers"),
    [
        (200, "http://localhost:8000", {"Host": "localhost:8000"}),
        (200, "http://192.168.1.5", {"Host": "192.168.1.5"}),
        (200, "http://[::1]:80", {"Host": "[::1]:80"}),
        (200, "http://nas.local:8000", {"Host": "nas.local:8000"}),
        (200, "https://faces.example", {"Host": "faces.example"}),
        (200, "https://faces.example", {"X-Forwarded-Host": "faces.example"}),
        (200, "https://faces.example", {"Sec-Fetch-Site": "same-origin"}),
        (403, "https://other.example", {}),
        (403, "null", {}),
        (403, "http://localhost:3000", {"Host": "localhost:8000"}),
        (403, "http://localhost", {"Host": "localhost", "Sec-Fetch-Site": "cross-site"}),
        (403, "http://rebound.example:8000", {"Host": "rebound.example:8000"}),
        (403, "http://127.0.0.1.rebound.example", {"Host": "127.0.0.1.rebound.example"}),
        (403, "http://rebound.example", {"X-Forwarded-Host": "rebound.example"}),
    ],
)
def test_only_the_services_own_page_may_post_to_it(http, status, origin, headers):
    reply = http.post("/detect", files={"image": PHOTO}, headers={"Origin": origin, **headers})
    assert reply.status_code == status
    assert "access-control-allow-origin" not in reply.headers
    assert status == 200 or "FACEPARTS_ALLOWED_ORIGINS" in problem(reply, 403)


def test_only_the_services_own_page_may_open_a_websocket(server):
    with open_socket(server, origin=server.url) as websocket:
        assert websocket.response.headers["x-request-id"]
    with pytest.raises(InvalidStatus, match="403"):
        open_socket(server, origin="https://other.example")


def test_with_keys_the_page_works_under_any_name_but_a_key_opens_no_other_origin(stranger):
    headers = {"Origin": "http://faces.example", **bearer(KEY)}
    assert stranger.get("/models", headers={"Host": "faces.example", **headers}).status_code == 200
    problem(stranger.get("/models", headers=headers), 403)


def test_an_allowed_origin_passes_the_preflight_and_reads_replies_and_errors(stranger):
    asks = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization",
    }
    replies = [
        stranger.options("/detect", headers={"Origin": FRIEND, **asks}),
        stranger.post("/detect", content=PHOTO, headers={"Origin": FRIEND, **bearer(KEY)}),
        stranger.post("/detect", content=PHOTO, headers={"Origin": FRIEND}),
    ]
    assert [reply.status_code for reply in replies] == [200, 200, 401]
    assert {reply.headers["access-control-allow-origin"] for reply in replies} == {FRIEND}
    refused = stranger.options("/detect", headers={"Origin": "https://other.example", **asks})
    assert "access-control-allow-origin" not in refused.headers


def test_the_log_holds_no_key_and_nothing_of_a_body(guarded, stranger, log):
    stranger.post(f"/detect?key={KEY}", content=b"private", headers=bearer(KEY))
    stranger.post("/detect", files={"image": ("private.jpg", b"private")}, headers=bearer(KEY))
    with pytest.raises(InvalidStatus):
        open_socket(guarded, f"?key={KEY}")
    stranger.get("/healthz", headers={"X-Request-Id": "last"})
    eventually(lambda: '"last"' in log.read_text())
    assert not re.search(f"{KEY}|{OTHER_KEY}|private", log.read_text())
    assert {line["level"] for line in log_lines(log)} == {"debug", "info"}


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to watch system calls")
def test_it_opens_no_connection_and_writes_no_photo(tmp_path, monkeypatch):
    trace, calls = tmp_path / "trace", "trace=connect,open,openat,creat"
    strace = ["strace", "-f", "--seccomp-bpf", "-D", "-o", str(trace), "-e", calls]
    monkeypatch.setattr("support.FACEPARTS", [*strace, *FACEPARTS])
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    with serving("--drain-seconds", 0, env=env) as server:
        large = {"image": PHOTO.ljust(5_000_000, b"\0")}
        assert httpx.post(f"{server.url}/components", files=large, timeout=60).json()["faces"]
    lines = trace.read_text().splitlines()
    written = [line for line in lines if re.search("O_WRONLY|O_RDWR", line)]
    assert written
    assert [line for line in written if "/faceparts-metrics-" not in line] == []
    assert [line for line in lines if "connect(" in line] == []


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("pose.onnx", lambda data: data[:-1], "checksum"),
        ("manifest.json", lambda data: re.sub(rb'"format": *\d+', b'"format": 99', data), "99"),
    ],
)
def test_a_bad_model_stops_the_start(tmp_path, name, damage, cause):
    file = Path(shutil.copytree(ROOT / "model_store/default", tmp_path / "mine")) / name
    file.write_bytes(damage(file.read_bytes()))
    command = [*FACEPARTS, "serve", "--port", "0", "--workers", "2", "--model-store", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True, timeout=90)
    [message] = run.stderr.splitlines()
    assert run.returncode == 1
    assert str(file.parent) in message
    assert cause in message
