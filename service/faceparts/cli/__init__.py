"""The `faceparts` command. Each module adds its subcommands, and imports late to keep help quick."""

import argparse
import sys

from faceparts.cli import find, serve, train
from faceparts.errors import FacepartsError


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="faceparts", description="Find faces, their head pose and their components."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (serve, find, train):
        module.add_commands(commands)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except FacepartsError as error:
        sys.exit(f"faceparts: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
