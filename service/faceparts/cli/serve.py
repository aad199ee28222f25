"""`faceparts serve`."""

import os
from argparse import SUPPRESS, ArgumentParser, Namespace
from typing import Any


def add_commands(commands: Any) -> None:
    # The flags come from the settings, which are slow to import. So that other commands need not
    # wait for them, this parser knows no flags and only hands its words on.
    parser = commands.add_parser(
        "serve", help="answer over HTTP", add_help=False, prefix_chars="\0"
    )
    parser.add_argument("flags", nargs="*")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    from faceparts.settings import Settings

    settings = Settings.load(vars(_parser().parse_args(arguments.flags)))
    # The workers fill the cores. BLAS would add a thread for each core of the host to each one.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"

    from faceparts.web.server import serve

    serve(settings)


def _parser() -> ArgumentParser:
    from faceparts.settings import Settings, flag

    parser = ArgumentParser(
        prog="faceparts serve",
        usage="%(prog)s [--SETTING VALUE ...]",
        description="Answer over HTTP. Each flag is a variable too: --port is FACEPARTS_PORT.",
        epilog="A size may have a unit, as in 20MB or 1GiB.",
        argument_default=SUPPRESS,
    )
    own, limits = parser.add_argument_group("settings"), parser.add_argument_group("limits")
    for name, field in Settings.model_fields.items():
        stated = isinstance(field.default, int | float | str)
        (limits if name.startswith("max_") else own).add_argument(
            flag(name),
            metavar=name.rpartition("_")[2].upper(),
            help=f"{field.description} Default: {field.default}." if stated else field.description,
        )
    return parser
