"""Where a run's results go: entries to standard output, all else to standard error."""

import sys
import threading
from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from tqdm import tqdm

from faceparts.cli.gallery import Drawn, Gallery
from faceparts.cli.inputs import Failure
from faceparts.cli.outputs import Output

tqdm.monitor_interval = 0  # its thread would be running when workers are forked
tqdm.set_lock(threading.RLock())  # its own lock would start a process just to clean up after it


class Report:
    def __init__(self, output: Output, gallery: Gallery, files: int, videos: bool) -> None:
        self.failures = 0
        self._output, self._gallery = output, gallery
        self._by_frame = videos and files == 1
        self._bar = tqdm(
            total=None if self._by_frame else files,
            unit=" frames" if self._by_frame else " videos" if videos else " photos",
            disable=not sys.stderr.isatty() or (files <= 1 and not videos),
            leave=False,
            miniters=1,
        )
        self._shares_terminal = not self._bar.disable and sys.stdout.isatty()

    def take(self, records: Iterable[Drawn | Failure | Any]) -> None:
        for record in records:
            if isinstance(record, Failure):
                self._fail(record)
            elif isinstance(record, Drawn):
                self._keep(record)
            else:
                with tqdm.external_write_mode() if self._shares_terminal else nullcontext():
                    self._output.write(record)
                    self._output.file.flush()
                if self._by_frame:
                    self._bar.update()

    def next_file(self) -> None:
        if not self._by_frame:
            self._bar.update()

    def finish(self) -> None:
        self.close()
        self._output.finish()
        self._output.file.flush()
        if self.failures > 1:
            self._say(f"{self.failures} files failed.")

    def close(self) -> None:
        self._bar.close()

    def _keep(self, drawn: Drawn) -> None:
        try:
            path, renamed = self._gallery.add(drawn)
        except OSError as error:
            self._fail(Failure(drawn.of.name, f"Its drawing cannot be saved: {error}."))
        else:
            if renamed:
                self._say(f"{drawn.of.name}: drawn as {path}, since its own name is taken.")

    def _fail(self, failure: Failure) -> None:
        self.failures += 1
        self._say(f"{failure.name}: {failure.cause}")

    def _say(self, message: str) -> None:
        # A file's name may hold a newline, or a terminal's control codes.
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
        tqdm.write(f"faceparts: {shown}", sys.stderr)
