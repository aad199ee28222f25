"""Workers, stopping, metrics and the log."""

import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from support import FACEPARTS, serving
from wire import PHOTO, connected, eventually, head, log_lines, metric, problem, read_reply


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("operations") / "log"


@pytest.fixture(scope="module")
def server(log):
    env = {"FACEPARTS_WORKER": "3"}
    with log.open("w") as file, serving("--workers", 2, env=env, stderr=file) as server:
        yield server


def logged(log, reply):
    wanted = reply.headers["x-request-id"]
    return eventually(lambda: [x for x in log_lines(log) if x.get("request_id") == wanted])[0]


def refuses_connections(server):
    try:
        with connected(server):
            return False
    except ConnectionError:
        return True


def accept_request(connection):
    """Leaves a request whose body the server is waiting for."""
    connection.sendall(head(len(PHOTO), "Expect: 100-continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"


def test_a_request_is_logged_under_the_id_in_its_reply(http, log):
    line = logged(log, http.post("/detect", content=PHOTO))
    assert line.items() >= {"method": "POST", "path": "/detect", "status": 200}.items()
    assert line["ms"] > 0


def test_a_callers_id_is_kept_if_it_is_plain(http):
    def identifier(given):
        return http.get("/nothing", headers={"X-Request-Id": given}).headers["x-request-id"]

    assert identifier("trace-1") == "trace-1"
    assert len({identifier(odd) for odd in ('"}', "a" * 200, "")}) == 3
    assert identifier('"}').isalnum()


def test_a_path_stays_text_in_the_log(http, log):
    assert logged(log, http.get("/%0A%22%1B%C2%9B"))["path"] == '/\n"\x1b\x9b'
    assert log.read_text().replace("\n", "").isprintable()


def test_a_misspelt_variable_is_pointed_out(server, log):
    assert "Did you mean FACEPARTS_WORKERS?" in log_lines(log)[0]["message"]


def test_strangers_add_no_series_to_the_metrics(http, server):
    http.get("/made-up")
    eventually(lambda: metric(server, "faceparts_requests_total", route="other", status="404"))
    assert "made-up" not in http.get("/metrics").text


def test_metrics_sum_over_workers_and_outlive_one_that_is_replaced(server, log):
    replies = []

    def post(_):
        return httpx.post(f"{server.url}/pose?min_face=100", content=PHOTO, timeout=60)

    def answered_by(count):
        with ThreadPoolExecutor(4) as pool:
            replies.extend(pool.map(post, range(4)))
        workers = {logged(log, reply)["pid"] for reply in replies}
        return len(workers) == count and workers

    os.kill(min(eventually(lambda: answered_by(2))), signal.SIGKILL)
    eventually(lambda: "Replacing it" in log.read_text())
    eventually(lambda: answered_by(3))
    assert {reply.status_code for reply in replies} == {200}
    assert metric(server, "faceparts_requests_total", route="/pose") == len(replies)
    assert metric(server, "faceparts_request_seconds_count", route="/pose") == len(replies)
    assert metric(server, "faceparts_worker_restarts_total") == 1
    assert metric(server, "faceparts_workers") == 2


def test_on_sigterm_it_turns_unready_then_stops_listening_and_finishes_what_it_accepted():
    with serving("--drain-seconds", 3) as server, connected(server) as connection:
        accept_request(connection)
        client = httpx.Client(base_url=server.url, timeout=60)
        assert client.get("/readyz").status_code == 200
        server.process.terminate()
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert "stopping" in problem(client.get("/readyz"), 503)
        assert client.post("/detect", content=PHOTO).status_code == 200
        eventually(lambda: refuses_connections(server))
        connection.sendall(PHOTO)
        assert read_reply(connection).json()["faces"]
        assert server.process.wait(60) == 0


def test_a_request_that_never_ends_does_not_keep_it_running():
    flags = "--drain-seconds", 0, "--shutdown-seconds", 1, "--max-upload-seconds", 600
    with serving(*flags) as server, connected(server) as connection:
        accept_request(connection)
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_workers_do_not_outlive_a_killed_supervisor():
    with serving() as server:
        server.process.kill()
        eventually(lambda: refuses_connections(server))


def test_it_listens_on_loopback(server, log):
    assert any(f"Listening on {server.url}." in line["message"] for line in log_lines(log))


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        run = subprocess.run([*FACEPARTS, "serve", "--port", port], capture_output=True, text=True)
    [message] = run.stderr.splitlines()
    assert run.returncode == 1
    assert f"port {port}" in message
