"""The application: its routes, and the middleware around them."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from faceparts.settings import Settings
from faceparts.web import openapi, pages, photos, status, track
from faceparts.web.keys import Keys
from faceparts.web.origins import Origins
from faceparts.web.problems import Problems, refuse_unrouted
from faceparts.web.records import Records
from faceparts.web.service import Service

DESCRIPTION = """\
Finds faces, their head pose and 14 facial components.

Coordinates are pixels from the top left of the image as a viewer shows it. Angles are degrees.
Errors are RFC 9457 problem documents, whose `detail` names the cause and the remedy.
"""


def create_app(settings: Settings | None = None) -> FastAPI:
    settings = settings or Settings.load({})
    app = FastAPI(
        title="faceparts",
        version=version("faceparts"),
        description=DESCRIPTION,
        docs_url=None,  # FastAPI's pages load scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: refuse_unrouted},
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    app.state.service = service = Service(settings)
    photos.add_routes(app, service)
    track.add_routes(app, service)
    status.add_routes(app, service)
    pages.add_routes(app)
    openapi.complete(app, settings)
    _add_middleware(app, settings)
    return app


def _add_middleware(app: FastAPI, settings: Settings) -> None:
    """From the innermost outwards."""
    app.add_middleware(Keys, settings.api_keys)
    app.add_middleware(Origins, settings)
    app.add_middleware(Problems)
    if settings.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            allow_private_network=True,
            expose_headers=["Retry-After", "X-Request-Id"],
        )
    app.add_middleware(Records, {getattr(route, "path", "") for route in app.routes})
