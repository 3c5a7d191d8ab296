"""A table's runs, grouped into jobs that can go to separate machines."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from owtal_jax.core.config.options import is_operational
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.config.settings import flatten
from owtal_jax.core.paper_tables.layout import Metrics, Table
from owtal_jax.core.storage import files, locks
from owtal_jax.core.training.run import check_same, holds_weights

logger = logging.getLogger(__name__)

Train = Callable[[ConfigDict, files.PathLike], Any]


@dataclasses.dataclass(frozen=True)
class TableRun:
    row: str
    seed: int
    config: ConfigDict
    folder: epath.Path

    def metrics(self) -> Metrics | None:
        """The results, if the folder holds a finished run of these settings."""
        if not (self.folder / "metrics.json").exists():
            return None
        stored, wanted = files.read_json(self.folder / "config.json"), flatten(self.config)
        counted = (
            key for key in wanted if key.startswith("evaluation.") or not is_operational(key)
        )
        if stored["finished"] and all(
            stored["config"].get(key, wanted[key]) == wanted[key] for key in counted
        ):
            return files.read_json(self.folder / "metrics.json")
        return None

    def notes(self) -> list[str]:
        """What the trained model says of stand-ins and generated data."""
        path = self.folder / "model" / "model.json"
        return files.read_json(path)["notes"] if path.exists() else []


def expand(
    table: Table, task: str, splits: Mapping[str, Recipe], seeds: int, folder: epath.Path
) -> list[list[TableRun]]:
    """Rows × splits × seeds. The runs of one job share a trained model."""
    jobs: dict[tuple[str, str, int], list[TableRun]] = {}
    for offset in range(seeds):
        for split, recipe in splits.items():
            for row in table.rows:
                overrides = {**recipe.overrides, **table.overrides, **row.overrides}
                config = dataclasses.replace(recipe, overrides=overrides).config(task)
                config.seed += offset
                run = TableRun(
                    row.label, offset, config, folder / row.folder / f"{split}seed{config.seed}"
                )
                jobs.setdefault((row.shares or row.folder, split, offset), []).append(run)
    return list(jobs.values())


def run_job(job: Sequence[TableRun], train: Train) -> None:
    for run in job:
        if run.metrics() is not None:
            continue
        logger.info("\n%s: %s", run.row, run.folder)
        if donor := next((other for other in job if other.metrics() is not None), None):
            _borrow_weights(donor.folder, run.folder)
        train(run.config, run.folder)


def _borrow_weights(donor: epath.Path, folder: epath.Path) -> None:
    """Starts a run from another's end, so that it only calibrates and evaluates."""
    with locks.hold(folder, wait=False):
        record = files.read_json(donor / "config.json")
        identity = {key: value for key, value in record["identity"].items() if key != "method"}
        if holds_weights(folder):
            check_same(folder, files.read_json(folder / "config.json")["identity"], identity)
        if (folder / "model").exists():
            return
        files.write_json(folder / "config.json", record | {"finished": False, "identity": identity})
        for name in ("stages", f"checkpoints/{record['steps']}"):
            if (donor / name).exists():
                files.copy_tree(donor / name, folder / name)
