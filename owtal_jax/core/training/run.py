"""A run directory: claimed by one job at a time, and only for the run that it holds."""

import contextlib
import dataclasses
import logging
import os
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.config.options import Data, DataOptions, RuntimeOptions, TrainOptions
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import synthetic
from owtal_jax.core.features.splits import require_data
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.storage import files, guards, locks
from owtal_jax.core.training import resuming
from owtal_jax.core.training.checkpoints import Checkpoints
from owtal_jax.core.training.history import History

FORMAT_VERSION = 2

logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Run:
    folder: epath.Path
    devices: Devices
    train: TrainOptions
    runtime: RuntimeOptions
    checkpoints: Checkpoints
    history: History

    def begin(
        self, config: ConfigDict, identity: Mapping[str, Any], steps: int, tfds: list[str]
    ) -> None:
        """Records what this run is, or checks that the directory holds the same one.

        Args:
            config: Every setting, from which the run resumes.
            identity: The settings and data fingerprints that decide the weights.
            steps: The steps asked for, which may exceed an earlier attempt's.
            tfds: The folders of its shards, for the reader.
        """
        self.history.settings = settings = flatten(config)
        inputs = guards.input_paths(settings)
        record = {
            "format_version": FORMAT_VERSION,
            "finished": False,
            "steps": steps,
            "model_steps": self.devices.on_lead(lambda: self._check(config, identity, steps)),
            "config": settings,
            "overrides": resuming.overrides_of(config),
            "identity": identity,
            "tfds": tfds,
            "inputs": [os.path.abspath(os.path.expanduser(path)) for path in inputs],
        }
        self.devices.on_lead(lambda: files.write_json(self.folder / "config.json", record))

    def place_data(self, data: Data, generated: synthetic.GeneratedSet) -> Data:
        """The data settings, pointed at generated data in this directory if they ask for that."""
        if not data.generated:
            return data
        if files.is_remote(self.folder) or data.folds:  # Folds share one copy, and so its shards.
            return generated.in_cache(data)
        return generated.place(pathlib.Path(self.folder) / "data", data)

    def finish(self, report: Mapping[str, Any]) -> None:
        """Marks the results as complete and current, and keeps what the report says of the run."""
        path = self.folder / "config.json"
        record = files.read_json(path) | {"report": report}
        files.write_json(path, record | {"finished": True, "model_steps": record["steps"]})

    def _check(self, config: ConfigDict, identity: Mapping[str, Any], steps: int) -> int:
        """Refuses another run, or a longer one. Returns the steps behind the saved model."""
        reached, trained = max(self.checkpoints.steps(), default=0), 0
        if stored := guards.run_record(self.folder):
            path = self.folder / "config.json"
            files.check_format_version(stored["format_version"], FORMAT_VERSION, path)
            if holds_weights(self.folder):
                settings = resuming.stored_settings(stored, config)
                added_since = {key: settings[key] for key in identity if key in settings}
                resuming.check_same(self.folder, added_since | stored["identity"], identity)
            trained = stored["model_steps"] if (self.folder / "model").exists() else 0
        if max(reached, trained) > steps:
            raise InputError(
                f"{self.folder} has reached step {max(reached, trained)}, beyond {steps}. "
                "Raise train.steps, or use another --workdir."
            )
        if trained and not reached:
            logger.warning(
                "%s has a model but no checkpoint, so training starts again.", self.folder
            )
        for place in (self.folder, self.folder / "model"):
            for leftover in place.glob(files.PARTIAL_FILES):
                leftover.unlink()
        return trained


def fingerprint(arrays: Any) -> str:
    """A checksum of a tree of arrays, coarse enough to ignore rounding."""
    coarse = (np.asarray(array, np.float16).tobytes() for array in jax.tree.leaves(arrays))
    return files.digest(b"".join(coarse))


def holds_weights(folder: epath.Path) -> bool:
    marks = ("model/model.json", "checkpoints/*/complete.json", "stages/*/model.json")
    return any(any(folder.glob(mark)) for mark in marks)


@contextlib.contextmanager
def claim(
    folder: files.PathLike,
    train: TrainOptions,
    runtime: RuntimeOptions,
    data: DataOptions,
    inputs: Sequence[str] = (),
) -> Iterator[Run]:
    """Locks a run directory, which is not even created while the run's data is missing."""
    if not data.generated:
        require_data(data)
    devices = Devices.configured(runtime)
    path = files.open_path(folder)
    path = path if files.is_remote(path) else path.resolve()
    with contextlib.ExitStack() as stack:
        stack.enter_context(devices.in_use())
        devices.on_lead(lambda: guards.check_workdir(path, inputs))
        devices.on_lead(lambda: stack.enter_context(locks.hold(path, wait=False)))
        history = History(path if devices.is_lead else None, train.log_every)
        stack.callback(history.close)
        checkpoints = Checkpoints(path / "checkpoints", train.keep_checkpoints)
        yield Run(path, devices, train, runtime, checkpoints, history)
