"""`train`, run as a command on a copy of the labels, and followed by its progress events."""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import NamedTuple

from owtal_jax.app import results
from owtal_jax.app.marks import ConflictError
from owtal_jax.core import progress
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

FEW_VIDEOS = 30  # With fewer checked ones, a fifth of them would say little of each class.

_FOLDS = 3
_SHOWN_LINES = 3
_TIDYING_S = 30


class Status(NamedTuple):
    state: str = "idle"
    message: str = ""
    share: float | None = None


class _CancelledError(Exception):
    pass


class Training:
    """Runs are numbered folders beside the label file, each with its labels as `N.csv`.

    Args:
        on_done: Given the folder of a finished run, and again once it is cross-validated.
    """

    def __init__(
        self,
        videos: pathlib.Path,
        labels: pathlib.Path,
        overrides: Mapping[str, str],
        on_done: Callable[[pathlib.Path], None],
    ) -> None:
        self.status, self._runs = Status(), labels.with_name(f"{labels.stem}_runs")
        self._settings = {**overrides, "data.features": os.fspath(videos.absolute())}
        self._suffix, self._on_done = labels.suffix, on_done
        self._lock, self._is_cancelled = threading.Lock(), False
        self._process: subprocess.Popen[bytes] | None = None

    def latest(self) -> pathlib.Path | None:
        runs = (self._runs / str(number) for number in sorted(self._numbers(), reverse=True))
        return next((run for run in runs if (run / "report.html").exists()), None)

    def start(self, labels: bytes, scorable: int) -> None:
        """`scorable` counts the checked videos, which alone can be scored."""
        with self._lock:
            if self.status.state == "running":
                raise ConflictError("Training is already running. Wait for it, or cancel it.")
            run = self._runs / str(max(self._numbers(), default=0) + 1)
            files.write_bytes(run.with_suffix(self._suffix), labels)
            self.status, self._is_cancelled = Status("running", "Starting"), False
            folds = min(scorable, _FOLDS) if 1 < scorable < FEW_VIDEOS else 0
            self._worker = threading.Thread(target=self._work, args=(run, folds), daemon=True)
            self._worker.start()

    def cancel(self) -> None:
        """Returns once the run is deleted, so that another can start or the server can stop."""
        with self._lock:
            if self.status.state != "running":
                return
            self._is_cancelled = True
            if self._process:
                self._process.kill()
        self._worker.join(_TIDYING_S)

    def _numbers(self) -> list[int]:
        return [int(entry.stem) for entry in self._runs.glob("*") if entry.stem.isdecimal()]

    def _work(self, run: pathlib.Path, folds: int) -> None:
        table = run.with_suffix(self._suffix)
        given = self._settings | {"data.annotations": os.fspath(table)}
        flags = ["--config=custom", *(f"--config.{key}={value}" for key, value in given.items())]
        try:
            # Where the folds give the score, the model can learn from every video.
            untested = ["--config.data.test_subsets="] * bool(folds)
            self._run("", "owtal_jax.train", *flags, *untested, f"--workdir={run}")
            self._on_done(run)
        except _CancelledError:
            shutil.rmtree(run, ignore_errors=True)
            table.unlink(missing_ok=True)
            self.status = Status("cancelled", "Training was cancelled.")
        except (InputError, OSError) as error:
            self.status = Status("failed", str(error))
        else:
            note = self._cross_validate(run, folds, flags) if folds else ""
            self.status = Status("done", f"The model is in {run}. {note}".strip())

    def _cross_validate(self, run: pathlib.Path, folds: int, flags: list[str]) -> str:
        """Returns why there is no score, if there is none."""
        folder = results.folds_of(run)
        try:
            # In one process, which reports its progress and ends with the server.
            own = f"--folds={folds}", "--parallel=1", f"--output={folder}"
            self._run("The model is in use. Scoring it: ", "owtal_jax.sweep", *flags, *own)
            self._on_done(run)
        except (_CancelledError, InputError, OSError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            return f"It was not scored. {error}"
        return ""

    def _run(self, lead: str, *command: str) -> None:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            with self._lock:
                if self._is_cancelled:
                    raise _CancelledError
                reading, writing = os.pipe()  # The command stops once the reading end is closed.
                self._process = process = subprocess.Popen(
                    [sys.executable, "-m", *command],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    pass_fds=[writing],
                    env=os.environ | {progress.CHANNEL: str(writing)},
                    start_new_session=True,
                )
                os.close(writing)
            self.status = Status("running", f"{lead}Starting")
            with open(reading, "rb") as events:
                for event in progress.read(events):
                    share = event.done / event.total if event.total else None
                    self.status = Status("running", lead + event.title, share)
            if process.wait() == 0:
                return
            if self._is_cancelled:
                raise _CancelledError
            log.seek(0)
            last = list(filter(None, map(str.strip, log)))[-_SHOWN_LINES:]
        errors = [line.removeprefix("error: ") for line in last if line.startswith("error: ")]
        raise InputError(" ".join(errors or [f"It ended with status {process.returncode}.", *last]))
