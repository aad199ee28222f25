"""What docker-compose.yml runs, without containers: the shipped proxy in front of two replicas."""

import os
import re
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import yaml

from support import FACEPARTS, HOPPER, ROOT, free_port

PROGRAMS = "haproxy", "dnsmasq"
REPLICAS = "127.0.0.2", "127.0.0.3"  # Linux gives loopback all of 127.0.0.0/8
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
DRAIN_SECONDS = COMPOSE["services"]["faceparts"]["environment"]["FACEPARTS_DRAIN_SECONDS"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if condition():
                return
        time.sleep(0.2)
    raise TimeoutError(f"still not so after {seconds} seconds")


class Cluster(ExitStack):
    def __init__(self):
        super().__init__()
        self._port, self._replica_port = free_port(), free_port()
        self._replicas = {}
        self._http = self.enter_context(httpx.Client(timeout=60))
        self.url = f"http://127.0.0.1:{self._port}"

    def start_proxy(self):
        """dnsmasq stands in for Docker's DNS, which gives a service's name all its addresses."""
        dns_port = free_port()
        self._run(
            *("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"),
            *("--listen-address=127.0.0.1", "--bind-interfaces", f"--port={dns_port}"),
            *(f"--host-record=faceparts,{address}" for address in REPLICAS),
        )
        self.proxy = self._run(
            *("haproxy", "-db", "-f", ROOT / "deploy/haproxy.cfg"),
            LISTEN=f"127.0.0.1:{self._port}",
            NAMESERVER=f"127.0.0.1:{dns_port}",
            REPLICA_PORT=str(self._replica_port),
        )
        wait_until(lambda: self._http.get(f"{self.url}/healthz"))

    def start(self, *addresses):
        """Returns once the proxy sends each of these replicas requests."""
        for address in addresses:
            self._replicas[address] = self._run(
                *(*FACEPARTS, "serve", "--host", address, "--port", str(self._replica_port)),
                *("--workers", "1", "--drain-seconds", DRAIN_SECONDS, "--log-level", "warning"),
            )

        def reached():
            self._http.get(f"{self.url}/models")
            return all(self.answered(address, "/models") for address in addresses)

        wait_until(reached)

    def stop(self, address):
        self._replicas[address].terminate()
        self._replicas[address].wait(60)

    def answered(self, address, route):
        """How many requests this replica has answered since it started."""
        metrics = self._http.get(f"http://{address}:{self._replica_port}/metrics").text
        count = re.search(rf'_requests_total{{route="{route}",status="200"}} (\S+)', metrics)
        return round(float(count[1])) if count else 0

    @contextmanager
    def load(self, clients, pause=0.0):
        """Clients that never try again. At the end, the counter holds how their requests ended."""
        photo, done, outcomes = HOPPER.read_bytes(), threading.Event(), Counter()

        def client():
            ends = []
            with httpx.Client(base_url=self.url, timeout=60) as http:
                while not done.wait(pause):
                    try:
                        ends.append(http.post("/detect", content=photo).status_code)
                    except httpx.TransportError as error:
                        ends.append(type(error).__name__)
            return ends

        with ThreadPoolExecutor(clients) as threads:
            running = [threads.submit(client) for _ in range(clients)]
            try:
                yield outcomes
            finally:
                done.set()
        outcomes.update(end for client in running for end in client.result())

    def _run(self, *command, **env):
        process = self.enter_context(subprocess.Popen(command, env={**os.environ, **env}))
        self.callback(process.terminate)
        return process
