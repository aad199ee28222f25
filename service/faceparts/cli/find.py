"""The arguments of `faceparts detect`, `pose`, `components` and `track`."""

import os
import signal
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import Any

COMMANDS = {
    "detect": "a box and a score for each face",
    "pose": "as detect, with each head's yaw, pitch and roll",
    "components": "as pose, with a score and a position for 14 components",
    "track": "follow faces through videos",
}


def add_commands(commands: Any) -> None:
    for name, summary in COMMANDS.items():
        parser = commands.add_parser(
            name,
            help=summary,
            usage="%(prog)s [OPTIONS] PATH...",
            description=f"{summary.capitalize()}.",
            epilog="A bad file is named on standard error and passed over. The status is then 1.",
        )
        _add_files(parser, name)
        _add_query(parser, name)
        _add_place(parser)
        parser.set_defaults(run=partial(_run, parser), command=name)


def _add_files(parser: ArgumentParser, command: str) -> None:
    kind, line = ("video", "frame") if command == "track" else ("photo", "photo")
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help=f"a {kind}, a folder, or - for standard input"
    )
    parser.add_argument(
        "--format",
        choices=["json", "csv"] if command == "track" else ["json", "csv", "coco"],
        default="json",
        help=f"what to print (default: json, one line a {line})",
    )
    parser.add_argument("--draw", metavar="FOLDER", help=f"save each {kind} with its faces drawn")


def _add_query(parser: ArgumentParser, command: str) -> None:
    # What is not given is left out, so that the defaults and the checks are the service's own.
    add = partial(parser.add_argument_group("what to find").add_argument, default=SUPPRESS)
    add("--threshold", metavar="SCORE", help="the lowest score to return (default: 0.5)")
    add("--min-face", metavar="PIXELS", help="how small a face to look for (default: by the size)")
    add("--max-faces", metavar="N", help="only the best N faces")
    add("--model", metavar="NAME", help="default, classic, or one from the model store")
    add("--method", choices=["combined", "eigen", "svm"], help="the cascade's judge")
    add("--orientation", choices=["upright", "any"], help="any: sideways and upside down too")
    if command in ("pose", "components"):
        add("--box", action="append", metavar="X,Y,W,H", help="look only here (repeatable)")
    if command == "track":
        add("--pose-every", metavar="N", help="frames between fresh pose estimates (default: 5)")


def _add_place(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where to run")
    either = group.add_mutually_exclusive_group()
    either.add_argument("--url", help="ask this service, with the key in FACEPARTS_API_KEY if any")
    either.add_argument("--model-store", metavar="FOLDER", help="more models, a folder each")
    group.add_argument("--jobs", type=_count, metavar="N", help="files at once (default: by cores)")


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _run(parser: ArgumentParser, arguments: Namespace) -> None:
    if not arguments.paths and sys.stdin.isatty():
        parser.error("name a file or a folder, or pipe one in")
    # Files are spread over the cores, so threads within one sum would only contend with them.
    for variable in "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        os.environ.setdefault(variable, "1")
    # By an exception, so that workers are stopped and scratch files removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    from faceparts.cli.batch import run

    if not run(arguments):
        sys.exit(1)
