"""The `faceparts` command. Modules add their subcommands, and import late to keep help quick."""

import argparse
import os
import sys
from typing import Any

from faceparts.cli import find, serve, train
from faceparts.errors import FacepartsError

INTERRUPTED, PIPE_CLOSED = 130, 141  # as shells report SIGINT and SIGPIPE


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="faceparts",
        description="Find faces, their head pose and their components.",
        epilog="`faceparts COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (serve, find, train):
        module.add_commands(commands)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except BrokenPipeError:
        # The reader has all that it wants, as `head` does. Python would flush again on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(PIPE_CLOSED)
    except (FacepartsError, OSError) as error:
        sys.exit(f"faceparts: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print("faceparts", version("faceparts"))
        parser.exit()
