"""Runs jobs in worker processes, each with its own device or cores. Small models scale best so.

A worker is the same command with --worker. It reads job numbers, and answers each with a marked
line. It imports once for all its jobs, and ends when its parent does, however that ends.
"""

import collections
import concurrent.futures
import contextlib
import json
import logging
import os
import pathlib
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import psutil

from owtal_jax.core import cli, host
from owtal_jax.core.config.options import RuntimeOptions
from owtal_jax.core.errors import InputError
from owtal_jax.core.runtime.devices import Devices

_PREPARE, _ANSWER = "prepare", "\0"
_BYTES_FOR_A_JOB = 3 << 30
_CONTAINER_MEMORY = pathlib.Path("/sys/fs/cgroup/memory.max")

logger = logging.getLogger(__name__)


def serve(
    work: Callable[[int], None], prepare: Callable[[], None], runtime: RuntimeOptions
) -> NoReturn:
    """A worker's life."""
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        # Unbuffered, as Python cannot exit while a thread holds a buffer's lock.
        for line in open(0, "rb", buffering=0):  # noqa: SIM115
            requests.put(line.decode().strip())
        os._exit(0)  # A worker that outlived its parent would keep a run's lock.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        answer = None
        if (request := requests.get()) == _PREPARE:
            with (devices := Devices.configured(runtime)).in_use():
                prepare()
            answer = devices.platform, len(devices.all)
        else:
            work(int(request))
        print(f"\n{_ANSWER}{json.dumps(answer)}", flush=True)


class _Worker(subprocess.Popen[str]):
    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str] = {}, cores: Sequence[int] = ()
    ) -> None:
        if cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cores)  # Of the calling thread, from which the process has it.
        super().__init__(
            command,
            env={**os.environ, **variables},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
        )

    def ask(self, request: object, prefix: str = "") -> Any:
        """Relays the worker's messages until it answers. Raises InputError if it ends first."""
        assert self.stdin and self.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(self.stdin.fileno(), f"{request}\n".encode())
        error = ""
        for line in filter(None, map(str.strip, self.stdout)):
            if line.startswith(_ANSWER):
                return json.loads(line[1:])
            if error or line.startswith("error: "):
                error += line.removeprefix("error: ") + "\n"
            else:
                logger.info("%s%s", prefix, line)
        self.communicate()
        raise InputError(error.strip() or f"Its process ended with status {self.returncode}.")


def run_all(
    names: Mapping[int, str],
    work: Callable[[int], None],
    command: Sequence[str],
    at_once: int | None,
) -> None:
    """Runs the numbered jobs: here by `work`, or else several at once by the worker's `command`."""
    count = min(len(names), at_once or _jobs_that_fit())
    if count > 1:
        with _Worker(command) as probe:  # This process would keep the devices that it had opened.
            platform, devices = probe.ask(_PREPARE)
        if platform != "cpu" and not at_once:
            count = min(count, devices)
        if platform == "tpu" and count > devices:
            raise InputError(f"--parallel exceeds the {devices} TPU chips. Lower it.")
    if count > 1:
        logger.info("Running %d jobs at once; --parallel changes that.", count)
        _run_in_workers(names, command, [_share(i, count, platform, devices) for i in range(count)])
    else:
        for number in names:
            work(number)


def _jobs_that_fit() -> int:
    free = psutil.virtual_memory().available
    with contextlib.suppress(OSError, ValueError):
        free = min(free, int(_CONTAINER_MEMORY.read_text()))
    return min(host.usable_cores(), free // _BYTES_FOR_A_JOB)


def _share(index: int, count: int, platform: str, devices: int) -> tuple[dict[str, str], list[int]]:
    """The environment and the cores that leave a worker its part of the machine."""
    allowed = host.allowed_cores()
    cores = allowed[index::count] or [allowed[index % len(allowed)]]
    variables = {"OMP_NUM_THREADS": str(len(cores))}
    if platform == "gpu":
        visible = cli.names(os.environ.get("CUDA_VISIBLE_DEVICES", "")) or range(devices)
        variables["CUDA_VISIBLE_DEVICES"] = str(visible[index % devices])
        if count > devices:
            variables["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if platform == "tpu":
        variables |= dict.fromkeys(("TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS"), "1,1,1")
        variables["TPU_VISIBLE_CHIPS"] = str(index)
    return variables, cores


def _run_in_workers(
    names: Mapping[int, str],
    command: Sequence[str],
    shares: Sequence[tuple[dict[str, str], list[int]]],
) -> None:
    """Every job runs, even if some fail, and then the first failure is reported."""
    waiting, stopped = collections.deque(names), threading.Event()
    workers: dict[int, _Worker] = {}
    outcomes: list[str] = []

    def keep_busy(index: int) -> None:
        with contextlib.suppress(IndexError):
            while True:
                number = waiting.popleft()
                if index not in workers or workers[index].returncode is not None:
                    workers[index] = _Worker(command, *shares[index])
                if stopped.is_set():
                    break
                try:
                    workers[index].ask(number, f"[{names[number]}] ")
                    outcomes.append("")
                    logger.info("Finished %s (%d of %d).", names[number], len(outcomes), len(names))
                except InputError as error:
                    outcomes.append(f"{names[number]}: {error}")
        if index in workers and workers[index].returncode is None:
            workers[index].communicate()

    def stop() -> None:
        """Each worker saves a checkpoint."""
        waiting.clear()
        stopped.set()
        for worker in list(workers.values()):
            worker.terminate()

    with cli.on_sigterm(stop), concurrent.futures.ThreadPoolExecutor(len(shares)) as pool:
        try:
            list(pool.map(keep_busy, range(len(shares))))
        except BaseException:
            stop()
            raise
    if stopped.is_set():
        sys.exit(128 + signal.SIGTERM)
    if failures := list(filter(None, outcomes)):
        raise InputError(f"{len(failures)} of {len(names)} jobs failed. {failures[0]}")
