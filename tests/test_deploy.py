"""The image, the proxy, the Compose file and the manifests. `.ci/deploy` sets them all up."""

import io
import json
import os
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import httpx
import pillow_heif
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from clips import encode
from cluster import PROGRAMS, REPLICAS, Cluster, wait_until
from faceparts.limits import MEBIBYTE
from faceparts.settings import Settings, variable
from support import HOPPER, ROOT, free_port

IMAGE = os.environ.get("FACEPARTS_TEST_IMAGE")
SMALL = Image.open(HOPPER).reduce(4)
DEFAULTS = {name: field.default for name, field in Settings.model_fields.items()}


def needs(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


def output(*command, **options):
    return subprocess.check_output(command, text=True, cwd=ROOT, **options).strip()


def seconds_to_stop(environment):
    assert set(environment) <= set(map(variable, DEFAULTS))
    names = "drain_seconds", "shutdown_seconds"
    return sum(int(environment.get(variable(name), DEFAULTS[name])) for name in names)


def test_every_dependency_is_pinned_to_a_version_that_the_project_allows():
    lines = (ROOT / "deploy/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(needed.name)] in needed.specifier


# Compose


@pytest.fixture(scope="module")
def compose():
    needs("docker-compose")
    command = "docker-compose", "--env-file", os.devnull, "config", "--format", "json"
    return json.loads(output(*command, env={"PATH": os.environ["PATH"]}))


def test_compose_opens_only_the_proxy_and_only_to_loopback(compose):
    replica, proxy = compose["services"]["faceparts"], compose["services"]["proxy"]
    assert not {"ports", "container_name"} & set(replica)  # either would forbid a second replica
    assert [(port["host_ip"], port["published"]) for port in proxy["ports"]] == [
        ("127.0.0.1", "8000")
    ]
    assert all(compose["networks"][name]["internal"] for name in replica["networks"])
    assert set(replica["networks"]) < set(proxy["networks"])
    assert Path(proxy["volumes"][0]["source"]).samefile(ROOT / "deploy/haproxy.cfg")


def test_compose_lets_a_replica_finish(compose):
    replica = compose["services"]["faceparts"]
    grace = int(replica["stop_grace_period"].removesuffix("s"))
    assert grace > seconds_to_stop(replica["environment"])


def test_the_proxys_configuration_is_sound_as_compose_runs_it():
    needs("haproxy")
    output("haproxy", "-dW", "-c", "-f", "deploy/haproxy.cfg")  # -dW: a warning fails too


# Kubernetes


@pytest.fixture(scope="module")
def manifests():
    needs("kubectl")
    documents = yaml.safe_load_all(output("kubectl", "kustomize", "deploy/kubernetes"))
    return {document["kind"]: document for document in documents}


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_the_manifests_follow_kubernetes_schemas(manifests, version):
    schemas = pytest.importorskip("kubernetes_validate")
    for manifest in manifests.values():
        schemas.validate(manifest, version, strict=True)
    misspelt = json.loads(json.dumps(manifests["Deployment"]).replace("livenessP", "livenesP"))
    with pytest.raises(schemas.ValidationError):
        schemas.validate(misspelt, version, strict=True)


def test_the_manifests_all_mean_the_same_pods(manifests):
    specs = {kind: manifest["spec"] for kind, manifest in manifests.items()}
    pod = specs["Deployment"]["template"]
    assert (
        pod["metadata"]["labels"]
        == specs["Deployment"]["selector"]["matchLabels"]
        == specs["Service"]["selector"]
        == specs["PodDisruptionBudget"]["selector"]["matchLabels"]
        == specs["NetworkPolicy"]["podSelector"]["matchLabels"]
    )
    scaled = specs["HorizontalPodAutoscaler"]["scaleTargetRef"]["name"]
    assert scaled == manifests["Deployment"]["metadata"]["name"]
    port = {"name": specs["Service"]["ports"][0]["targetPort"], "containerPort": DEFAULTS["port"]}
    assert pod["spec"]["containers"][0]["ports"] == [port]


def test_a_pod_has_the_routes_time_and_memory_that_the_service_needs(manifests, http):
    pod = manifests["Deployment"]["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
        assert http.get(container[probe]["httpGet"]["path"]).status_code == 200
    environment = {entry["name"]: entry.get("value") for entry in container["env"]}
    assert pod["terminationGracePeriodSeconds"] > seconds_to_stop(environment)
    limits = container["resources"]["limits"]
    worker = DEFAULTS["max_decoded_bytes"] + DEFAULTS["max_queued_bytes"] + 300 * MEBIBYTE
    assert int(limits["memory"].removesuffix("Mi")) * MEBIBYTE >= int(limits["cpu"]) * worker


# The proxy, with two replicas


@pytest.fixture(scope="module")
def cluster():
    needs(*PROGRAMS)
    with Cluster() as cluster:
        cluster.start_proxy()
        cluster.start(*REPLICAS)
        yield cluster


def test_no_request_is_lost_while_a_replica_restarts(cluster):
    restarted, other = REPLICAS
    with cluster.load(clients=4, pause=0.1) as outcomes:
        wait_until(lambda: all(cluster.answered(address, "/detect") for address in REPLICAS))
        cluster.stop(restarted)
        cluster.start(restarted)
        wait_until(lambda: cluster.answered(restarted, "/detect"))
    assert set(outcomes) == {200}
    assert 0 < cluster.answered(other, "/detect") < outcomes[200]


def test_the_proxy_explains_that_no_replica_is_ready():
    needs(*PROGRAMS)
    with Cluster() as empty:
        empty.start_proxy()
        reply = httpx.get(f"{empty.url}/models", timeout=60)
    assert reply.headers["content-type"] == "application/problem+json"
    assert (reply.status_code, reply.json()["status"]) == (503, 503)
    assert reply.headers["retry-after"] == "1"


def test_the_services_own_pages_pass_the_proxy_and_others_do_not(cluster):
    def status(origin):
        return httpx.get(f"{cluster.url}/models", headers={"Origin": origin}).status_code

    assert (status(cluster.url), status("http://other.example")) == (200, 403)


def test_websockets_pass_the_proxy(cluster):
    url = cluster.url.replace("http", "ws") + "/track"
    with connect(url, origin=cluster.url, subprotocols=["bearer", "key"]) as socket:
        socket.send(HOPPER.read_bytes())
        assert json.loads(socket.recv(60))["faces"]
    with pytest.raises(InvalidStatus, match="403"):
        connect(url, origin="http://other.example")


def test_video_lines_pass_the_proxy_before_the_video_is_done(cluster):
    video = encode([SMALL] * 3000)
    with httpx.stream("POST", f"{cluster.url}/track", content=video, timeout=60) as reply:
        lines = reply.iter_lines()
        assert json.loads(next(lines))["frame"] == 0
        assert not any(cluster.answered(address, "/track") for address in REPLICAS)


def test_large_bodies_and_long_urls_pass_the_proxy(cluster):
    photo = HOPPER.read_bytes() + bytes(20 * MEBIBYTE)
    boxes = {"box": ["180.123456789,120.123456789,170.123456789,210.123456789"] * 500}
    reply = httpx.post(f"{cluster.url}/pose", params=boxes, content=photo, timeout=60)
    assert len(reply.json()["faces"]) == 500


# The image

# An engine's `--read-only`: its own mounts and process ids, and nothing writable but the volume.
CONTAIN = """
root=$1 user=$2; shift 2
mount --bind -o ro "$root" "$root"
mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
mknod -m 666 "$root/dev/null" c 1 3
mknod -m 666 "$root/dev/urandom" c 1 9
mkdir -m 1777 "$root/dev/shm"
mount -t tmpfs tmpfs "$root/tmp"
exec chroot --userspec="$user" "$root" "$@"
"""


@pytest.fixture(scope="module")
def image():
    if not IMAGE:
        pytest.skip("needs a built image: name it in FACEPARTS_TEST_IMAGE, as .ci/deploy does")
    config = json.loads(output("buildah", "inspect", "--type", "image", IMAGE))["Docker"]["config"]
    container = output("buildah", "from", "--pull-never", IMAGE)
    yield output("buildah", "mount", container), config
    output("buildah", "rm", container)


def contained(image, port, *command):
    root, config = image
    environment = [*config["Env"], "FACEPARTS_HOST=127.0.0.1", f"FACEPARTS_PORT={port}"]
    return [
        *("unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", CONTAIN, "sh"),
        *(root, config["User"], "env", "-i", *environment, *command),
    ]


def test_the_image_is_under_400_megabytes(image):
    size = int(output("du", "--summarize", "--bytes", image[0]).split()[0])
    assert size < 400e6


def test_the_image_is_not_roots_and_listens_for_its_host(image):
    _, config = image
    assert int(output(*contained(image, 0, "id", "-u"))) > 0
    assert "FACEPARTS_HOST=0.0.0.0" in config["Env"]
    assert list(config["Volumes"]) == ["/tmp"]


def test_the_image_serves_from_a_read_only_root_and_stops_cleanly(image):
    _, config = image
    port = free_port()
    pillow_heif.register_heif_opener()
    check = contained(image, port, *config["Healthcheck"]["Test"][1:])
    assert subprocess.run(check, capture_output=True).returncode == 1
    serve = contained(image, port, *config["Entrypoint"], *config["Cmd"])
    with subprocess.Popen(serve) as process, httpx.Client(timeout=60) as http:
        try:
            http.base_url = f"http://127.0.0.1:{port}"
            wait_until(lambda: process.poll() is not None or http.get("/readyz"))
            assert subprocess.run(check).returncode == 0
            first = int(output("cat", f"/proc/{process.pid}/task/{process.pid}/children"))
            assert os.statvfs(f"/proc/{first}/root").f_flag & os.ST_RDONLY
            for path in ("/", "/docs", "/openapi.json", "/metrics"):
                assert http.get(path).status_code == 200
            for model in http.get("/models").json()["models"]:
                reply = http.post(f"/components?model={model['name']}", content=HOPPER.read_bytes())
                assert reply.json()["faces"]
            for format in ("HEIF", "AVIF", "WEBP", "TIFF"):
                SMALL.save(file := io.BytesIO(), format)
                assert http.post("/detect", content=file.getvalue()).json()["faces"]
            assert len(http.post("/track", content=encode([SMALL] * 3)).text.splitlines()) == 3
            os.kill(first, signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
