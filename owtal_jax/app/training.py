"""`train`, run as a command on a copy of the labels, and followed by its progress events."""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import IO, NamedTuple

from owtal_jax.app.marks import ConflictError
from owtal_jax.core import progress
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_SHOWN_LINES = 3
_TIDYING_S = 30


class Status(NamedTuple):
    state: str = "idle"
    message: str = ""
    share: float | None = None


class Training:
    """Runs are numbered folders beside the label file, each with its labels as `N.csv`.

    Args:
        on_done: Given the folder of a finished run.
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

    def start(self, labels: bytes) -> None:
        with self._lock:
            if self.status.state == "running":
                raise ConflictError("Training is already running. Wait for it, or cancel it.")
            run = self._runs / str(max(self._numbers(), default=0) + 1)
            files.write_bytes(table := run.with_suffix(self._suffix), labels)
            settings = self._settings | {"data.annotations": os.fspath(table)}
            command = [sys.executable, "-m", "owtal_jax.train", "--config=custom"]
            command += [f"--config.{key}={value}" for key, value in settings.items()]
            reading, writing = os.pipe()  # `train` stops once the reading end is closed.
            log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
            self._process = subprocess.Popen(
                [*command, f"--workdir={run}"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
                pass_fds=[writing],
                env=os.environ | {progress.CHANNEL: str(writing)},
                start_new_session=True,
            )
            os.close(writing)
            self.status, self._is_cancelled = Status("running", "Starting"), False
            arguments = self._process, reading, log, run
            self._follower = threading.Thread(target=self._follow, args=arguments, daemon=True)
            self._follower.start()

    def cancel(self) -> None:
        """Returns once the run is deleted, so that another can start or the server can stop."""
        with self._lock:
            if self._process and self._process.poll() is None:
                self._is_cancelled = True
                self._process.kill()
                self._follower.join(_TIDYING_S)

    def _numbers(self) -> list[int]:
        return [int(entry.stem) for entry in self._runs.glob("*") if entry.stem.isdecimal()]

    def _follow(
        self, process: subprocess.Popen[bytes], channel: int, log: IO[str], run: pathlib.Path
    ) -> None:
        with open(channel, "rb") as events, log:
            for event in progress.read(events):
                share = event.done / event.total if event.total else None
                self.status = Status("running", event.title, share)
            process.wait()
            log.seek(0)
            last = list(filter(None, map(str.strip, log)))[-_SHOWN_LINES:]
        if process.returncode == 0:
            try:
                self._on_done(run)
                self.status = Status("done", f"The model is in {run}.")
            except InputError as error:
                self.status = Status("failed", str(error))
        elif self._is_cancelled:
            shutil.rmtree(run, ignore_errors=True)
            run.with_suffix(self._suffix).unlink(missing_ok=True)
            self.status = Status("cancelled", "Training was cancelled.")
        else:
            errors = [line.removeprefix("error: ") for line in last if line.startswith("error: ")]
            ended = f"Training ended with status {process.returncode}."
            self.status = Status("failed", " ".join(errors or [ended, *last]))
