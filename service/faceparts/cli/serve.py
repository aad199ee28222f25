"""`faceparts serve`."""

import os
from argparse import Namespace
from typing import Any


def add_commands(commands: Any) -> None:
    parser = commands.add_parser("serve", help="answer over HTTP")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--model-store", metavar="FOLDER", help="more models, a folder each")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    import uvicorn

    if arguments.model_store:
        os.environ["FACEPARTS_MODEL_STORE"] = arguments.model_store
    address = {"host": arguments.host, "port": arguments.port}
    uvicorn.run(
        "faceparts.web.app:create_app",
        factory=True,
        workers=arguments.workers,
        access_log=False,
        **address,
    )
