"""The `tables` command of either task."""

import argparse
import logging
import shlex
import sys
from collections.abc import Mapping, Sequence

import jax
from etils import epath

from owtal_jax.core import cli
from owtal_jax.core.config import settings
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.config.recipes import Recipe
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.experiments.jobs import TableRun, Train, expand, run_job
from owtal_jax.core.experiments.layout import DEFAULT_SEEDS, Table
from owtal_jax.core.experiments.output import write_table
from owtal_jax.core.experiments.parallel import run_on_devices
from owtal_jax.core.runtime.process import keep_compiled_programs, keep_freed_memory
from owtal_jax.core.storage import files

logger = logging.getLogger(__name__)


def parser(task: str, description: str | None, tables: Sequence[str]) -> argparse.ArgumentParser:
    flags = cli.parser(f"{task}.tables", description)
    flags.add_argument("--table", required=True, choices=tables, help="its number in the paper")
    flags.add_argument(
        "--seeds",
        type=int,
        default=DEFAULT_SEEDS,
        help="runs of each row and split (default: %(default)s)",
    )
    flags.add_argument("--workdir", metavar="DIR", help="default: runs/tables/<recipe>")
    flags.add_argument(
        "--add",
        type=cli.names,
        default=(),
        metavar="METHOD",
        help="more rows, by name or module:Class",
    )
    only = flags.add_mutually_exclusive_group()
    only.add_argument("--list", action="store_true", help="print a command for each unfinished job")
    only.add_argument("--job", type=int, metavar="N", help="run only this job, counted from 0")
    only.add_argument(
        "--parallel", type=int, metavar="N", help="run N jobs at once, each on its own device"
    )
    only.add_argument("--collect", action="store_true", help="write the table from finished runs")
    return flags


def run(
    flags: argparse.Namespace,
    task: str,
    table: Table,
    recipe: Recipe,
    splits: Mapping[str, Recipe],
    train: Train,
) -> None:
    """`splits` maps the start of a run folder's name to that split's recipe."""
    if flags.seeds < 1:
        raise InputError("--seeds must be at least 1.")
    folder = files.open_path(
        flags.workdir or recipe.default_workdir().replace("runs/", "runs/tables/", 1)
    )
    jobs = expand(table, task, splits, flags.seeds, folder)
    pending = [n for n, job in enumerate(jobs) if any(run.metrics() is None for run in job)]
    if flags.list:
        for number in pending:
            print(shlex.join(_job_command(task, number)))
        return
    keep_compiled_programs()
    keep_freed_memory()
    if flags.job is not None:
        if not 0 <= flags.job < len(jobs):
            raise InputError(f"--job must be from 0 to {len(jobs) - 1}.")
        run_job(jobs[flags.job], train)
        return
    name = f"table{flags.table}" if flags.table.isdigit() else flags.table
    _check_own(folder / name)
    logger.info("%d jobs, of which %d are finished.", len(jobs), len(jobs) - len(pending))
    if flags.parallel is not None:
        commands = {number: _job_command(task, number) for number in pending}
        run_on_devices(commands, flags.parallel, name)
    elif not flags.collect:
        for number in pending:
            run_job(jobs[number], train)
            jax.clear_caches()
    _collect(table, [run for job in jobs for run in job], flags.seeds, folder / name)


def _check_own(stem: epath.Path) -> None:
    """An earlier table is known by its Markdown, which is written first."""
    markdown, *_ = paths = [
        files.open_path(f"{stem}{suffix}") for suffix in (".md", ".csv", ".tex")
    ]
    is_own = markdown.exists() and b", measured on " in files.read_bytes(markdown).split(b"\n")[0]
    if not is_own and (taken := [path for path in paths if path.exists()]):
        raise InputError(f"The table would replace {some(taken)}. Use another --workdir.")


def _job_command(task: str, number: int) -> list[str]:
    """This command line, narrowed to one job."""
    choice = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    choice.add_argument("--list", action="store_true")
    choice.add_argument("--parallel")
    _, others = choice.parse_known_args()
    return [sys.executable, "-m", f"{task}.tables", *others, f"--job={number}"]


def _collect(table: Table, runs: Sequence[TableRun], seeds: int, stem: epath.Path) -> None:
    finished = [run for run in runs if run.is_finished()]
    if outdated := [run.folder for run in finished if run.is_outdated()]:
        logger.warning("Left out, as their data has changed since: %s.", some(outdated, 3))
    if any(run.data is None for run in finished):
        logger.warning("The data is not on this machine, so the runs are not checked against it.")
    results = {
        row.label: [
            [run.metrics() for run in runs if (run.row, run.seed) == (row.label, seed)]
            for seed in range(seeds)
        ]
        for row in table.rows
    }
    data = runs[0].config.data
    sources = settings.read(
        DataOptions, {"features": data.test_features or data.features}, "data"
    ).features
    origin = "generated data" if data.generated else " and ".join(sources)
    notes = dict.fromkeys(note for run in runs for note in run.notes())
    print(write_table(stem, table, results, origin, list(notes)))
    logger.info("Wrote %s.md, .csv and .tex", stem)
