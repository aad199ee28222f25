"""`faceparts train`, `evaluate` and `experiments`."""

import json
import logging
import os
import re
import shlex
import shutil
import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from faceparts.errors import FacepartsError

TRAIN_MODULES = "sklearn", "skl2onnx", "onnx", "cv2", "matplotlib"
RECIPE_FLAGS = {
    "refit": ("base", "min_face", "category"),
    "default": ("work", "scan_steps", "window_steps", "start"),
    "classic": ("work", "heads"),
}
FOLDER_HELP = "photos with COCO labels, as CVAT, Label Studio or Roboflow export them"


def add_commands(commands: Any) -> None:
    train = commands.add_parser(
        "train",
        help="make a model from labelled photos",
        description="Refit a model on your own photos, or rebuild a shipped one from its recipe.",
    )
    train.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help=FOLDER_HELP)
    train.add_argument("--name", type=_name, help="of the new model, as in ?model=NAME")
    _add_store(train, "where to write it (default: FACEPARTS_MODEL_STORE, or ./models)")
    train.add_argument(
        "--recipe",
        choices=RECIPE_FLAGS,
        default="refit",
        help="refit (the default) takes minutes; the others start from nothing",
    )
    train.add_argument("--seed", type=_at_least(0), default=0, help="of every random choice")
    refit = train.add_argument_group("refit")
    refit.add_argument("--base", metavar="NAME", help="the model to refit (the shipped default)")
    _add_label_flags(refit)
    whole = train.add_argument_group("the default and classic recipes")
    _add_work(whole)
    for network in "scan", "window":
        help = f"default: the steps of learning the {network}'s Φ"
        whole.add_argument(f"--{network}-steps", type=_at_least(1), metavar="N", help=help)
    whole.add_argument("--start", metavar="FOLDER", help="default: networks to learn on from")
    whole.add_argument("--heads", type=Path, metavar="FOLDER", help="classic: the 3-D heads")
    train.set_defaults(run=_command(_train))

    evaluate = commands.add_parser(
        "evaluate",
        help="measure a model on labelled photos",
        description="Report AP, pose and component errors, and plot them.",
    )
    evaluate.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help=FOLDER_HELP)
    evaluate.add_argument("--model", default="default", metavar="NAME", help="the model to measure")
    _add_store(evaluate, "more models, a folder each")
    _add_label_flags(evaluate)
    evaluate.add_argument("--method", default="combined", help="combined, eigen or svm")
    evaluate.add_argument("--iou", type=_overlap, help="the overlap of a match (info.iou, or 0.5)")
    _add_output(evaluate, "evaluation")
    evaluate.add_argument("--json", action="store_true", help="print JSON, not tables")
    evaluate.set_defaults(run=_command(_evaluate))

    experiments = commands.add_parser("experiments", help="rerun the two papers' experiments")
    experiments.add_argument("data", type=Path, metavar="DATA", help="holds train, dev and heads")
    _add_output(experiments, "experiments")
    _add_work(experiments)
    experiments.set_defaults(run=_command(_experiments))


def _add_store(parser: Any, help: str) -> None:
    store = os.environ.get("FACEPARTS_MODEL_STORE") or None
    parser.add_argument("--model-store", type=Path, default=store, metavar="FOLDER", help=help)


def _add_label_flags(parser: Any) -> None:
    parser.add_argument("--min-face", type=float, metavar="PIXELS", help="as the query min_face")
    parser.add_argument(
        "--category", action="append", metavar="NAME", help="a category of faces; repeatable"
    )


def _add_work(parser: Any) -> None:
    help = "keeps the progress, from which the same command carries on"
    parser.add_argument("--work", type=Path, metavar="FOLDER", help=help)


def _add_output(parser: Any, default: str) -> None:
    help = f"for the figures and plots (default: ./{default})"
    parser.add_argument("--output", type=Path, default=default, metavar="FOLDER", help=help)


def _name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", text):
        raise ArgumentTypeError("use letters, digits, '.', '_' and '-', and start with no mark")
    return text


def _at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not least <= int(text) < 2**31:
            raise ArgumentTypeError(f"must be from {least} to {2**31 - 1}")
        return int(text)

    return integer


def _overlap(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise ArgumentTypeError("must be above 0, and at most 1")
    return float(text)


def _command(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    def with_training(arguments: Namespace) -> None:
        _require("train", *TRAIN_MODULES)
        logging.basicConfig(format="%(message)s")
        logging.getLogger("faceparts_training").setLevel(logging.INFO)
        try:
            run(arguments)
        except OSError as error:
            raise FacepartsError(f"{error}. Put that right, and run the command again.") from error

    return with_training


def _require(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise FacepartsError(
            f"This needs the `{extra}` extra ({missing[0]} is missing). "
            f"Install it with: pip install 'faceparts[{extra}]'"
        )


def _train(arguments: Namespace) -> None:
    recipe = arguments.recipe
    for flag in (flag for flags in RECIPE_FLAGS.values() for flag in flags):
        if getattr(arguments, flag) is not None and flag not in RECIPE_FLAGS[recipe]:
            raise FacepartsError(
                f"--{flag.replace('_', '-')} has no use in --recipe {recipe}. Leave it out."
            )
    if recipe == "refit" and not arguments.name:
        raise FacepartsError("The new model needs a name. Give one with --name.")
    store, name = arguments.model_store or Path("models"), arguments.name or recipe
    (_refit if recipe == "refit" else _rebuild)(arguments, store / name)
    serve = shlex.join(["faceparts", "serve", "--model-store", str(store)])
    print(f"Wrote {store / name}. Run `{serve}`, and ask with ?model={name}")


def _refit(arguments: Namespace, destination: Path) -> None:
    from faceparts.store import Store
    from faceparts_training import coco, files, refit

    files.check_destination(destination)
    has_store = arguments.base and destination.parent.is_dir()
    base = Store(destination.parent if has_store else None)[arguments.base or "default"]
    if base.folder.resolve() == destination.resolve():
        raise FacepartsError(f"The refit would replace its base, {destination}. Rename it.")
    labels = coco.load(arguments.folders, arguments.category or ())
    recipe = refit.Recipe(base, arguments.min_face, arguments.seed)
    comparison = recipe.train(labels.photos, destination)
    print(f"{comparison}\n", flush=True)
    if comparison.worse:
        print(
            f"Warning: the refit is worse than {base.name} on the held-out photos, by "
            f"{', '.join(comparison.worse)}. Keep to {base.name}, or label more photos.",
            file=sys.stderr,
        )


def _rebuild(arguments: Namespace, destination: Path) -> None:
    from faceparts_training import files, runs

    files.check_destination(destination)
    recipe: Any
    if arguments.recipe == "default":
        _require("phi", "torch")
        from faceparts_training import default

        start = arguments.start
        if start and not all(Path(start, f"{name}.pt").is_file() for name in ("scan", "window")):
            raise FacepartsError(f"{start} lacks scan.pt or window.pt. Name a run's --work folder.")
        given = {key: getattr(arguments, key) for key in ("scan_steps", "window_steps", "start")}
        given = {key: value for key, value in given.items() if value}
        recipe, heads = default.Recipe(seed=arguments.seed, **given), []
    else:
        if not (arguments.heads and (arguments.heads / "heads.npz").is_file()):
            raise FacepartsError("This recipe renders faces. Name heads.npz's folder with --heads.")
        _require("train", "mitsuba")
        from faceparts_training import classic

        recipe, heads = classic.Recipe(seed=arguments.seed), [arguments.heads]
    work = arguments.work or destination.with_name(f".work-{destination.name}")
    if work.resolve().is_relative_to(destination.resolve()):
        raise FacepartsError(f"{destination} is for the model alone. Name another --work folder.")
    runs.begin(work, {"recipe": arguments.recipe, **asdict(recipe)}, arguments.folders, heads)
    recipe.train(arguments.folders, *heads, work, destination)
    if not arguments.work:
        shutil.rmtree(work)


def _evaluate(arguments: Namespace) -> None:
    from faceparts.detector import Detector
    from faceparts_training import coco
    from faceparts_training.evaluation import evaluate, tables

    detector = Detector(arguments.model_store)
    photos = coco.load(arguments.folders, arguments.category or ()).photos
    if arguments.iou:
        photos = [replace(photo, match_overlap=arguments.iou) for photo in photos]
    options = {key: getattr(arguments, key) for key in ("model", "min_face", "method")}
    evaluation = evaluate(detector, photos, **options)
    show = json.dumps if arguments.json else tables.report
    print(show(evaluation.figures), flush=True)
    names = ", ".join(path.name for path in evaluation.save(arguments.output))
    print(f"Wrote {names} in {arguments.output}", file=sys.stderr)


def _experiments(arguments: Namespace) -> None:
    _require("train", "mitsuba")
    from faceparts_training import experiments, runs

    folders = [arguments.data / name for name in ("train", "dev", "heads")]
    for folder in folders:
        if not folder.is_dir():
            raise FacepartsError(f"There is no {folder}. Name a folder with train, dev and heads.")
    work = arguments.work or arguments.output / ".work"
    runs.begin(work, {"recipe": "experiments"}, [], folders)
    experiments.run(arguments.data, work, arguments.output)
