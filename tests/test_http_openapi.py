"""The OpenAPI document tells the truth."""

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings

from faceparts.query import BoxQuery, Query, TrackQuery
from support import HOPPER, serving

KEY = {"Authorization": "Bearer key"}


@pytest.fixture(scope="module")
def server():
    with serving("--api-keys", "key", "--drain-seconds", 0, "--log-level", "warning") as server:
        yield server


@pytest.fixture(scope="module")
def document(server):
    return httpx.get(f"{server.url}/openapi.json", timeout=60).json()


@pytest.fixture(scope="module")
def schema(server, document):
    # No schema can say which bytes are an image, or which boxes lie inside it.
    accepted = {"expected-statuses": [200, 400, 404, 413, 415, 422]}
    config = schemathesis.Config.from_dict(
        {"base-url": server.url, "checks": {"positive_data_acceptance": accepted}}
    )
    return schemathesis.openapi.from_dict(document, config=config)


def fuzz(examples):
    return settings(max_examples=examples, suppress_health_check=list(HealthCheck))


def test_it_is_valid_and_lists_every_route(schema, document):
    schema.validate()
    assert document["paths"].keys() == {
        *("/detect", "/pose", "/components", "/track"),
        *("/models", "/healthz", "/readyz", "/metrics"),
    }


@pytest.mark.parametrize(
    ("path", "query"),
    [("/detect", Query), ("/pose", BoxQuery), ("/components", BoxQuery), ("/track", TrackQuery)],
)
def test_it_describes_every_option(document, path, query):
    parameters = document["paths"][path]["post"]["parameters"]
    assert {p["name"] for p in parameters if p["description"]} == query.model_fields.keys()


@pytest.mark.parametrize("path", ["/models", "/healthz", "/readyz", "/metrics"])
def test_a_plain_route_keeps_to_it(schema, path):
    schema[path]["GET"].Case().call_and_validate(headers=KEY)


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode), ids=lambda mode: mode.value)
@pytest.mark.parametrize("path", ["/detect", "/pose", "/components", "/track"])
def test_generated_requests_get_documented_replies(schema, path, mode):
    @fuzz(15)
    @given(schema[path]["POST"].as_strategy(generation_mode=mode))
    def check(case):
        case.call_and_validate(headers=KEY, timeout=60)

    check()


@pytest.mark.parametrize("path", ["/detect", "/pose", "/components"])
def test_generated_queries_on_a_real_photo_get_documented_replies(schema, path):
    statuses, media_type = set(), "application/octet-stream"

    @fuzz(15)
    @given(schema[path]["POST"].as_strategy(media_type=media_type, body=HOPPER.read_bytes()))
    def check(case):
        case.query = {name: value for name, value in (case.query or {}).items() if name != "model"}
        reply = case.call_and_validate(headers=KEY, timeout=60)
        statuses.add(reply.status_code)
        assert reply.status_code == 200 or "box" in case.query

    check()
    assert 200 in statuses
