"""One run of `detect`, `pose`, `components` or `track` over all of its files."""

import os
import sys
from argparse import Namespace
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from faceparts.cli import pool
from faceparts.cli.gallery import Gallery
from faceparts.cli.inputs import STANDARD_INPUT, Failure, Input, gather
from faceparts.cli.outputs import OUTPUTS
from faceparts.cli.report import Report
from faceparts.cli.task import Local, Remote, Task
from faceparts.cores import usable_cores
from faceparts.limits import Limits
from faceparts.query import BoxQuery, TrackQuery
from faceparts.settings import Settings

LEAST_REMOTE_JOBS = 4  # they mostly wait


def run(arguments: Namespace) -> bool:
    """Whether every file went well."""
    paths, videos = arguments.paths or [STANDARD_INPUT], arguments.command == "track"
    folder = None if arguments.draw is None else Path(arguments.draw)
    with ExitStack() as stack:
        task = _task(arguments, folder, stack)
        found = list(gather(paths, videos, folder and folder.resolve()))
        inputs = [given for given in found if isinstance(given, Input)]
        jobs = arguments.jobs or max(usable_cores(), LEAST_REMOTE_JOBS if arguments.url else 1)
        jobs = 1 if STANDARD_INPUT in paths else min(jobs, len(inputs))

        output, gallery = task.output(sys.stdout.buffer, task.command), Gallery(folder or Path())
        report = stack.enter_context(closing(Report(output, gallery, len(inputs), videos)))
        report.take(given for given in found if isinstance(given, Failure))
        for records in stack.enter_context(closing(pool.results(task, inputs, jobs))):
            report.take(records)
            report.next_file()
        report.finish()
    return not report.failures


def _task(arguments: Namespace, folder: Path | None, stack: ExitStack) -> Task:
    """Whatever would fail for every file fails here, once."""
    videos = arguments.command == "track"
    kind = TrackQuery if videos else BoxQuery
    query = kind.parse({k: v for k, v in vars(arguments).items() if k in kind.model_fields})
    settings = Settings.load({})
    limits = Limits(**settings.model_dump(include=set(Limits.model_fields)))
    place: Local | Remote = Local(arguments.model_store or settings.model_store, limits)
    if arguments.url is not None:
        place = Remote(arguments.url, os.environ.get("FACEPARTS_API_KEY"))
    place.check(query.model)
    scratch = None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    if folder or videos:
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix=".faceparts-", dir=folder)))
    return Task(
        command=arguments.command,
        options=query.model_dump(exclude_unset=True),
        place=place,
        output=OUTPUTS[arguments.format],
        limits=limits,
        draws=folder is not None,
        # Labels are kept in the folder that they describe, and name its photos from there.
        short_names=arguments.format == "coco" and _one_folder(arguments.paths),
        scratch=scratch,
    )


def _one_folder(paths: list[str]) -> bool:
    return len(paths) == 1 and Path(paths[0]).is_dir()
