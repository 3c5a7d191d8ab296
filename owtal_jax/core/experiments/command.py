"""What `sweep` and `tables` share: the flags that say where jobs run, and running them."""

import argparse
import logging
import shlex
import sys
from collections.abc import Callable, Sequence

import jax
from ml_collections import ConfigDict

from owtal_jax.core import cli
from owtal_jax.core.config import settings
from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.errors import InputError, some
from owtal_jax.core.experiments import parallel
from owtal_jax.core.experiments.jobs import Job, Train, run_job
from owtal_jax.core.runtime.devices import Devices
from owtal_jax.core.runtime.process import keep_compiled_programs, keep_freed_memory

logger = logging.getLogger(__name__)


def parser(
    command: str, description: str | None, seeds: int, at_once: int | None
) -> argparse.ArgumentParser:
    """`seeds` and `at_once` are defaults; None runs as many jobs at once as fit."""
    flags = cli.parser(command, description)
    flags.set_defaults(module=command)
    flags.add_argument("--seeds", type=int, default=seeds, metavar="N", help=f"default: {seeds}")
    only = flags.add_mutually_exclusive_group()
    only.add_argument("--list", action="store_true", help="print a command for each unfinished job")
    only.add_argument("--job", type=int, metavar="N", help="run only this job, counted from 0")
    only.add_argument(
        "--parallel",
        type=int,
        default=at_once,
        metavar="N",
        help=f"jobs at once, on separate devices or cores (default: {at_once or 'all that fit'})",
    )
    only.add_argument("--collect", action="store_true", help="only summarise the finished runs")
    only.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    return flags


def run(
    flags: argparse.Namespace,
    jobs: Sequence[Job],
    train: Train,
    claim: Callable[[], None],
    collect: Callable[[], None],
    prepare: Callable[[ConfigDict], object] = lambda config: None,
) -> None:
    """Runs the unfinished jobs. Under a launcher, all its processes train each run together.

    Args:
        claim: Refuses a folder in which the summary would replace other files.
        collect: Writes the summary.
        prepare: Fills the caches for a run, which is done on the whole machine before it is split.
    """
    if flags.seeds < 1 or (flags.parallel is not None and flags.parallel < 1):
        raise InputError(f"--{'seeds' if flags.seeds < 1 else 'parallel'} must be at least 1.")
    if flags.job is not None and not 0 <= flags.job < len(jobs):
        raise InputError(f"--job must be from 0 to {len(jobs) - 1}.")
    keep_compiled_programs()
    keep_freed_memory()
    runtime = settings.read(RuntimeOptions, jobs[0][0].config.runtime, "runtime")
    is_joined = runtime.cluster or runtime.coordinator
    if is_joined and (flags.parallel or 1) > 1:
        raise InputError("A launcher's processes train each run together. Leave out --parallel.")
    on_lead = Devices.configured(runtime).on_lead if is_joined else lambda action: action()
    trained: list[str] = []

    def work(number: int) -> None:
        if trained and trained[-1] != jobs[number][0].row:  # Folds and seeds share programs.
            jax.clear_caches()
        trained.append(jobs[number][0].row)
        run_job(jobs[number], train, on_lead)

    def unfinished() -> list[int]:
        return [n for n, job in enumerate(jobs) if any(run.metrics() is None for run in job)]

    def prepare_all() -> None:
        for config in {jobs[n][0].row: jobs[n][0].config for n in unfinished()}.values():
            prepare(config)

    if flags.worker:
        parallel.serve(work, prepare_all, runtime)
    on_lead(claim)
    pending = on_lead(unfinished)
    if flags.list:
        for number in pending:
            print(shlex.join(_command_with(flags.module, f"--job={number}")))
        return
    if flags.job is not None:
        work(flags.job)
        return
    logger.info("%d jobs, of which %d are finished.", len(jobs), len(jobs) - len(pending))
    at_once = flags.parallel or (1 if is_joined or runtime.devices else None)
    if not flags.collect:
        names = {number: jobs[number][0].name for number in pending}
        parallel.run_all(names, work, _command_with(flags.module, "--worker"), at_once)
    finished = [run for job in jobs for run in job if run.is_finished()]
    if outdated := [run.folder for run in finished if run.is_outdated()]:
        logger.warning("Left out, as their data has changed since: %s.", some(outdated, 3))
    if any(run.data is None for run in finished):
        logger.warning("The data is not on this machine, so the runs are not checked against it.")
    on_lead(collect)


def _command_with(module: str, flag: str) -> list[str]:
    """This command line, with another choice of jobs."""
    choice = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    choice.add_argument("--list", action="store_true")
    choice.add_argument("--parallel")
    _, others = choice.parse_known_args()
    return [sys.executable, "-m", module, *others, flag]
