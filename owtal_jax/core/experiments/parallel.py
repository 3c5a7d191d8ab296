"""Runs a table's jobs as processes, each seeing one device. Small models scale best this way."""

import concurrent.futures
import os
import queue
import subprocess
from collections.abc import Mapping, Sequence

from owtal_jax.core import progress
from owtal_jax.core.errors import InputError


def device_environment(index: int) -> dict[str, str]:
    """Variables that leave a process only the GPU or TPU chip with this index."""
    visible = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    if visible and index >= len(visible):
        raise InputError(f"--parallel exceeds the {len(visible)} devices in CUDA_VISIBLE_DEVICES.")
    return {
        "CUDA_VISIBLE_DEVICES": visible[index] if visible else str(index),
        "TPU_VISIBLE_CHIPS": str(index),
        "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
        "TPU_PROCESS_BOUNDS": "1,1,1",
    }


def run_on_devices(commands: Mapping[int, Sequence[str]], devices: int, title: str) -> None:
    """Runs jobs as processes that each see one device, which is how small models scale best.

    Every job runs, even if some fail, and then the first failure is reported.
    """
    if devices < 1:
        raise InputError("--parallel must be at least 1.")
    free: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
    for index in range(devices):
        free.put(device_environment(index))

    def run(number: int) -> str | None:
        device = free.get()
        try:
            done = subprocess.run(
                commands[number], env=os.environ | device, capture_output=True, text=True
            )
        finally:
            free.put(device)
        return f"Job {number} ended with: {done.stderr[-1000:]}" if done.returncode else None

    with concurrent.futures.ThreadPoolExecutor(devices) as pool:
        outcomes = progress.track(pool.map(run, commands), title, "job", total=len(commands))
        failures = [failure for failure in outcomes if failure]
    if failures:
        raise InputError(f"{len(failures)} of {len(commands)} jobs failed. {failures[0]}")
