"""An experiment's runs, grouped into jobs that can go to separate machines."""

import dataclasses
import functools
import hashlib
import itertools
import logging
import os
import pathlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core import progress
from owtal_jax.core.config import own_code
from owtal_jax.core.config.options import decides_results
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten, items, listed
from owtal_jax.core.experiments.layout import Metrics, Row
from owtal_jax.core.storage import files, guards, locks
from owtal_jax.core.training import resuming
from owtal_jax.core.training.run import holds_weights

Train = Callable[[ConfigDict, files.PathLike], Any]

logger = logging.getLogger(__name__)


class DataVersion(NamedTuple):
    """A checksum of the contents of a run's data files, and when one last changed or moved."""

    checksum: str
    modified: float


def data_version(paths: tuple[str, ...], workdir: epath.Path) -> DataVersion | None:
    """The files are read only when one's size or times are new. `workdir` may lie among them."""
    roots = [pathlib.Path(path).expanduser().resolve() for path in paths]
    if not all(root.exists() for root in roots):
        return None
    own = pathlib.Path(workdir).resolve()
    found = [
        (file.relative_to(root), file, file.stat())
        for root in roots
        for file in files.find_files(root)
        if file.is_file() and not (file.is_relative_to(own) and not root.is_relative_to(own))
    ]
    stamp = ascii([(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for _, file, s in found])
    kept = files.cache_dir() / "checksums" / files.digest(stamp.encode(), 64)
    if not kept.exists():
        digest = hashlib.sha256()
        for name, file, _ in progress.track(found, "Checking the data", "file"):
            with file.open("rb") as stream:
                digest.update(os.fsencode(name) + hashlib.file_digest(stream, "sha256").digest())
        files.write_text(kept, digest.hexdigest())
    return DataVersion(kept.read_text(), max((s.st_ctime for *_, s in found), default=0))


@dataclasses.dataclass(frozen=True)
class PlannedRun:
    """`data` is None if the run's data files are not on this machine."""

    row: str
    seed: int
    config: ConfigDict
    folder: epath.Path
    data: DataVersion | None

    @property
    def name(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def origin(self) -> str:
        """What it is tested on, for a caption."""
        data = self.config.data
        paths = items(data.test_features) or items(data.features)
        return "generated data" if data.generated else " and ".join(map(os.fspath, paths))

    def metrics(self) -> Metrics | None:
        """The results, if the folder holds a finished run of these settings and this data."""
        if self.is_finished() and not self.is_outdated():
            return files.read_json(self.folder / "metrics.json")
        return None

    def is_finished(self) -> bool:
        record = guards.run_record(self.folder)
        if not (record and record["finished"] and (self.folder / "metrics.json").exists()):
            return False
        code = own_code.checksums(self.config)
        if any(record["identity"].get(key, now) != now for key, now in code.items()):
            return False
        wanted = flatten(self.config) | resuming.kept_defaults(record, self.config)
        stored = resuming.stored_settings(record, self.config)
        return all(stored.get(key) == wanted[key] for key in filter(decides_results, wanted))

    def is_outdated(self) -> bool:
        """Whether the data has changed since the run finished."""
        if self.data is None:
            return False
        if recorded := files.read_json(self.folder / "config.json").get("data_checksum"):
            return recorded != self.data.checksum
        # `train` alone records no checksum.
        scored = self.folder / "metrics.json"
        scored_at = scored.stat().mtime if files.is_remote(scored) else os.stat(scored).st_mtime
        return self.data.modified > scored_at

    def notes(self) -> list[str]:
        """What the trained model says of stand-ins and generated data, and its own defaults."""
        path = self.folder / "model" / "model.json"
        notes = files.read_json(path)["notes"] if path.exists() else []
        if kept := resuming.kept_defaults(guards.run_record(self.folder), self.config):
            notes.append(
                f"Runs begun with an earlier release keep its {listed(kept)}, "
                "and later runs do not. Use a new folder to train them all alike."
            )
        return notes


Job = Sequence[PlannedRun]  # Its runs share one training.


def expand(
    task: str, splits: Mapping[Row, Mapping[str, Recipe]], seeds: int, folder: epath.Path
) -> list[Job]:
    """Rows × splits × seeds. Each row has its splits' recipes, by the start of a folder's name."""
    jobs: dict[tuple[str, str, int], list[PlannedRun]] = {}
    version = functools.cache(functools.partial(data_version, workdir=folder))
    starts = dict.fromkeys(start for own in splits.values() for start in own)
    for offset, split, row in itertools.product(range(seeds), starts, splits):
        if recipe := splits[row].get(split):
            config = recipe.changed(row.overrides).config(task)
            config.seed += offset
            workdir = folder / row.folder / f"{split}seed{config.seed}"
            data = version(tuple(guards.input_paths(flatten(config))))
            run = PlannedRun(row.label, offset, config, workdir, data)
            jobs.setdefault((row.shares or row.folder, split, offset), []).append(run)
    return list(jobs.values())


def run_job(job: Job, train: Train, on_lead: Callable[[Callable[[], Any]], Any]) -> None:
    """`on_lead` is `Devices.on_lead`, as only the first process is sure to see the folders."""

    def begin(run: PlannedRun) -> bool:
        if run.metrics() is not None:
            return False
        logger.info("\n%s: %s", run.row, run.folder)
        if donor := next((other for other in job if other.metrics() is not None), None):
            _borrow_weights(donor, run)
        return True

    def record_data(run: PlannedRun) -> None:
        if run.data:
            record = files.read_json(path := run.folder / "config.json")
            files.write_json(path, record | {"data_checksum": run.data.checksum})

    for run in job:
        if on_lead(functools.partial(begin, run)):
            train(run.config, run.folder)
            on_lead(functools.partial(record_data, run))


def _borrow_weights(donor: PlannedRun, run: PlannedRun) -> None:
    """Starts a run from another's end, so that it only calibrates and evaluates."""
    guards.check_workdir(folder := run.folder)
    with locks.hold(folder, wait=False):
        record = guards.run_record(donor.folder)
        assert record
        own_options = flatten(donor.config).keys() - flatten(run.config).keys()
        own_options.add("method_code")
        identity = {k: v for k, v in record["identity"].items() if k not in own_options}
        identity["method"] = run.config.method
        if (begun := guards.run_record(folder)) and holds_weights(folder):
            shared = {k: v for k, v in begun["identity"].items() if k in identity}
            resuming.check_same(folder, shared, identity)
        if (folder / "model").exists():
            return
        files.write_json(folder / "config.json", record | {"finished": False, "identity": identity})
        for name in ("stages", f"checkpoints/{record['steps']}"):
            if (donor.folder / name).exists():
                files.copy_tree(donor.folder / name, folder / name)
