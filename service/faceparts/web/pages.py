"""The page to try the service on, and the reference of its API."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles

POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # or an upgrade could leave a browser with scripts of two releases
}


def add_routes(app: FastAPI) -> None:
    """The pages link by relative URLs alone, so they work under any path prefix."""
    files = StaticFiles(directory=Path(__file__).with_name("static"))

    def serve(path: str, template: str) -> None:
        async def send(request: Request) -> Response:
            name = template.format_map(request.path_params)
            response = await files.get_response(name, request.scope)
            response.headers.update(HEADERS)
            return response

        app.add_route(path, send, methods=["GET"], include_in_schema=False)

    serve("/", "index.html")
    serve("/docs", "docs.html")
    serve("/static/{name}", "{name}")
