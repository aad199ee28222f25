"""Limits on what is sent, and on how much a worker takes on."""

import asyncio
import select
import threading
import urllib.request
from contextlib import ExitStack
from dataclasses import dataclass, field

import httpx
import pytest
from starlette.requests import ClientDisconnect

from faceparts.settings import Settings
from faceparts.web.problems import Refusal
from faceparts.web.workload import Workload
from support import serving
from wire import PHOTO, blank_png, connected, eventually, head, metric, problem, read_reply

LIMIT = 3_000_000


@pytest.fixture(scope="module")
def server():
    flags = "--max-bytes 3MB --max-queued-bytes 4MB --max-queued-requests 1 --max-boxes 2"
    with serving(*flags.split(), "--drain-seconds", 0) as server:
        yield server


@pytest.mark.parametrize("as_form", [False, True])
def test_the_limit_is_on_the_file_to_the_byte(http, as_form):
    def post(size):
        file = PHOTO.ljust(size, b"\0")
        return http.post(
            "/detect", **({"files": {"image": file}} if as_form else {"content": file})
        )

    assert post(LIMIT).json()["faces"]
    assert "3,000,000 bytes" in problem(post(LIMIT + 1), 413)


@pytest.mark.parametrize("headers", [[], ["Expect: 100-continue"]])
def test_a_declared_size_is_refused_before_any_of_it_is_sent(server, headers):
    with connected(server, head(10**12, *headers)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_chunked_upload_is_refused_before_it_ends(server):
    chunk = b"%x\r\n%s\r\n" % (LIMIT + 1, bytes(LIMIT + 1))
    with connected(server, head(None) + chunk) as connection:
        assert "max_bytes" in problem(read_reply(connection), 413)
        assert connection.recv(1) == b""


def test_a_client_that_reads_only_after_sending_still_gets_the_reason(server):
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.urlopen(f"{server.url}/detect", bytes(10 * LIMIT))


def test_the_detectors_limits_are_settings(http):
    assert "max_boxes" in problem(http.post("/pose?" + "box=0,0,9,9&" * 3, content=PHOTO), 413)


def test_a_body_that_trickles_runs_out_of_time():
    with (
        serving("--max-upload-seconds", 0.5, "--drain-seconds", 0) as server,
        connected(server, head(len(PHOTO))) as connection,
    ):

        def refused():
            connection.sendall(b"\0")
            return select.select([connection], [], [], 0)[0]

        eventually(refused)
        assert "max_upload_seconds" in problem(read_reply(connection), 408)


def test_a_url_has_a_limit(server):
    with connected(server, head(0, target="/pose?" + "box=0,0,9,9&" * 6000)) as connection:
        assert "fewer boxes" in problem(read_reply(connection), 414)


def test_a_header_cannot_be_endless(server):
    start = b"GET /healthz HTTP/1.1\r\nName: ".ljust(2**20 + 1, b"a")
    with connected(server, start) as connection:
        assert "head" in problem(read_reply(connection), 431)


def test_uploads_fill_the_memory_for_large_files_only_and_until_they_leave(server, http):
    large = PHOTO.ljust(2_000_000, b"\0")

    def refusal():
        with connected(server, head(LIMIT) + large) as held:
            reply = http.post("/detect", content=large)
            # Whichever comes second is refused, and that may be the one that we hold open.
            if reply.status_code == 200 and not select.select([held], [], [], 1)[0]:
                reply = http.post("/detect", content=large)
            assert http.post("/detect", content=PHOTO).status_code == 200
            return reply.status_code != 200 and reply

    reply = eventually(refusal)
    assert "max_queued_bytes" in problem(reply, 503)
    assert reply.headers["retry-after"] == "1"
    eventually(lambda: http.post("/detect", content=large).status_code == 200)


def test_stalled_uploads_hold_no_place_in_the_queue(server, http):
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(connected(server, head(LIMIT) + b"\0"))
        assert http.post("/detect", content=PHOTO).status_code == 200
    eventually(lambda: metric(server, "faceparts_requests_total", status="499") >= 20)


def test_more_huge_photos_than_fit_are_told_to_retry(server, http):
    huge = blank_png(6000)
    with ExitStack() as stack:
        connections = [stack.enter_context(connected(server, head(len(huge)))) for _ in range(6)]
        for connection in connections:
            connection.sendall(huge)
        assert http.post("/detect", content=PHOTO).status_code == 200
        assert httpx.get(f"{server.url}/healthz", timeout=60).status_code == 200
        replies = [read_reply(connection) for connection in connections]
    assert {reply.status_code for reply in replies} == {200, 503}
    refused = next(reply for reply in replies if reply.status_code == 503)
    assert "max_queued_requests" in problem(refused, 503)
    assert refused.headers["retry-after"] == "1"


@dataclass
class Job:
    """Ends only when it is let go, so that the order of events is certain."""

    pixels: int = 100
    memory: int = 0
    go: threading.Event = field(default_factory=threading.Event)
    ran: bool = False

    def run(self):
        self.ran = self.go.wait(60)
        return threading.current_thread()


def ready(**cost):
    job = Job(**cost)
    job.go.set()
    return job


def start(workload, job, gone=False):
    return asyncio.create_task(workload.run(lambda _: job, b"", "", lambda: asyncio.sleep(0, gone)))


@pytest.mark.parametrize("cost", [{"pixels": 10**8}, {"memory": 10**9}])
def test_photos_pass_a_huge_photo_and_a_video_but_another_huge_one_waits(cost):
    async def scenario():
        workload, huge, second, video = Workload(Settings()), Job(**cost), ready(**cost), Job()
        slow = [start(workload, job) for job in (huge, second)]
        slow.append(asyncio.create_task(workload.step(video.run)))
        for pixels in (100, 100, 10**7):
            await start(workload, ready(pixels=pixels))
        assert not (huge.ran or second.ran or video.ran)
        huge.go.set()
        video.go.set()
        await asyncio.gather(*slow)

    asyncio.run(scenario())


def test_quick_photos_need_no_thread_and_leave_the_loop_a_turn_between_them():
    async def scenario():
        workload, jobs, done = Workload(Settings()), [ready() for _ in range(20)], set()
        assert await start(workload, ready()) is not threading.current_thread()  # not yet timed
        tasks = [start(workload, job) for job in jobs]
        while len(jobs) not in done:
            done.add(sum(job.ran for job in jobs))
            await asyncio.sleep(0)
        assert done == set(range(21))
        assert set(await asyncio.gather(*tasks)) == {threading.current_thread()}

    asyncio.run(scenario())


def test_a_photo_whose_client_has_left_is_not_worked_on():
    async def scenario():
        workload, first, second = Workload(Settings()), Job(), ready()
        ahead, behind = start(workload, first), start(workload, second, gone=True)
        await asyncio.sleep(0)
        first.go.set()
        await ahead
        with pytest.raises(ClientDisconnect):
            await behind
        assert not second.ran

    asyncio.run(scenario())


def test_streams_are_counted():
    workload = Workload(Settings(max_streams=1))
    for _ in range(2):
        with workload.stream(), pytest.raises(Refusal, match="max_streams"), workload.stream():
            pass
