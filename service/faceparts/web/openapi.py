"""What the OpenAPI document cannot tell from the routes, since they read requests themselves."""

from fastapi import FastAPI

from faceparts.describe import Json
from faceparts.query import Query
from faceparts.settings import Settings
from faceparts.web.keys import OPEN_PATHS
from faceparts.web.problems import MEDIA_TYPE, Problem
from faceparts.web.uploads import Kind

CAUSES = {
    400: "An option is unknown or cannot be used, or the form does not hold one file.",
    401: "The API key is missing or not known.",
    403: "The request comes from a web page whose origin is not allowed.",
    404: "There is no such model.",
    408: "The file took too long to arrive.",
    413: "The file, or the work that it asks for, is past a limit.",
    415: "The file is in no format that can be read.",
    422: "The file is empty, damaged or cut short.",
    503: "The service is full, or is stopping.",
}
REQUEST_ID = {
    "description": "The request's own `X-Request-Id`, or else a new one. The log has it too.",
    "required": True,
    "schema": {"type": "string"},
}
RETRY_AFTER = {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}
NUMBER = r"\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*"


def upload(query: type[Query], kind: Kind) -> Json:
    """The `openapi_extra` of a route that takes a file and `query`."""
    file = {"type": "string", "format": "binary", "description": f"The {kind} file."}
    form = {"type": "object", "properties": {kind: file}, "required": [kind]}
    options = query.model_json_schema()["properties"]
    return {
        "parameters": [_parameter(name, schema) for name, schema in options.items()],
        "requestBody": {
            "description": f"One {kind}: a multipart form's only file, whatever its field is "
            "called, or else the body itself, whatever its content type.",
            "required": True,
            "content": {
                "multipart/form-data": {"schema": form},
                "application/octet-stream": {"schema": file},
            },
        },
        **failures(400, 404, 408, 413, 415, 422, 503),
    }


def failures(*statuses: int) -> Json:
    """The `openapi_extra` of a route that may fail in these ways."""
    return {"responses": {str(status): _failure(status) for status in statuses}}


def complete(app: FastAPI, settings: Settings) -> None:
    """Add what the middleware does to every route, when the document is first asked for."""
    generate = app.openapi

    def document() -> Json:
        if app.openapi_schema:
            return app.openapi_schema
        whole = generate()
        whole["components"]["schemas"]["Problem"] = Problem.model_json_schema()
        whole["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path, operations in whole["paths"].items():
            for operation in operations.values():
                if path not in OPEN_PATHS:
                    _guard(operation, bool(settings.api_keys))
                for response in operation["responses"].values():
                    response.setdefault("headers", {})["X-Request-Id"] = REQUEST_ID
                operation["responses"] = dict(sorted(operation["responses"].items()))
        return whole

    app.openapi = document  # type: ignore[method-assign]


def _guard(operation: Json, keyed: bool) -> None:
    operation["security"] = [{"key": []}] if keyed else [{}, {"key": []}]
    operation["responses"] |= failures(401, 403)["responses"]


def _failure(status: int) -> Json:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    headers = {"Retry-After": RETRY_AFTER} if status == 503 else {}
    return {"description": CAUSES[status], "headers": headers, "content": content}


def _parameter(name: str, field: Json) -> Json:
    """A query string has no null: an option is just left out."""
    schema = field | field.get("anyOf", [{}])[0]
    schema = {key: value for key, value in schema.items() if value not in (None, [])}
    if name == "box":
        schema["items"] = {"type": "string", "pattern": f"^{NUMBER}(,{NUMBER}){{3}}$"}
    for key in ("anyOf", "title", "description"):
        schema.pop(key, None)
    return {"name": name, "in": "query", "description": field["description"], "schema": schema}
