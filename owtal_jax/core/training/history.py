"""Scalars of a run, averaged over a few steps, for the report and for TensorBoard."""

import collections
import contextlib
import functools
import os
import time
from collections.abc import Mapping

import numpy as np
from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar, text

from owtal_jax.core.storage import files

Curves = dict[str, list[tuple[int, float]]]


class History:
    """Collects each step's scalars. `folder` is None in processes that write nothing."""

    def __init__(self, folder: epath.Path | None, log_every: int) -> None:
        self.curves: Curves = {}
        self.settings: Mapping[str, object] = {}
        self._folder, self._log_every = folder, log_every
        self._window: dict[str, list[float]] = collections.defaultdict(list)
        self._events: EventsWriter | None = None
        self._local: epath.Path | None = None
        self._stack = contextlib.ExitStack()

    def record(self, step: int, scalars: Mapping[str, float]) -> None:
        for name, value in scalars.items():
            self._window[name].append(value)
        if step % self._log_every == 0:
            self.flush(step)

    def flush(self, step: int) -> None:
        """Ends the current window at this step."""
        means = {name: float(np.mean(values)) for name, values in self._window.items()}
        self._window.clear()
        self.record_now(step, means)

    def record_now(self, step: int, means: Mapping[str, float]) -> None:
        """Logs values as they are, without averaging."""
        for name, mean in means.items():
            self.curves.setdefault(name, []).append((step, mean))
        if self._folder is None or not means:
            return
        event = functools.partial(Event, wall_time=time.time(), step=step)
        if self._events is None:
            self._local = self._stack.enter_context(files.locally(self._folder))
            self._local.mkdir(exist_ok=True)
            self._events = EventsWriter(os.fspath(self._local / "events"), f".{os.getpid()}")
            self._stack.callback(self._events.close)
            # Tells TensorBoard to drop what an interrupted attempt logged from here on.
            self._events.write_event(event(session_log=SessionLog(status=SessionLog.START)))
            listing = "".join(f"    {key} = {value!r}\n" for key, value in self.settings.items())
            self._events.write_event(event(summary=text("settings", listing)))
        for name, mean in means.items():
            self._events.write_event(event(summary=scalar(name, mean)))
        self._events.flush()

    def publish(self) -> None:
        """Sends the events so far to a remote directory; a local one has them already."""
        if self._folder and self._local and files.is_remote(self._folder):
            files.copy_tree(self._local, self._folder)

    def close(self) -> None:
        self._stack.close()
