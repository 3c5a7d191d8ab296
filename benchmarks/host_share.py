"""Runs a command from a cold cache, and says how its time divides between XLA and the host.

    python -m benchmarks.host_share owtal_jax.train --config=custom ...

It is for Linux and JAX's CPU backend, whose threads stand in for an accelerator. A hundred times
a second, it looks whether any of them is running.
"""

import collections
import contextlib
import itertools
import os
import pathlib
import subprocess
import sys
import tempfile
import time

import numpy as np

_DEVICE_THREADS = ("tf_XLAEigen", "tf_XLAExecute", "tf_XLAPjRt")
_NOTING_COMPILATIONS = """
import jax, runpy, sys
notes = open(sys.argv[1], "w", buffering=1)
jax.monitoring.register_event_time_span_listener(
    lambda event, start, end, **_: "backend_compile" in event and print(start, end, file=notes)
)
sys.argv = sys.argv[2:]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
"""


def is_device_running(process: int) -> bool:
    with contextlib.suppress(OSError):  # A thread may end at any time.
        for thread in os.scandir(f"/proc/{process}/task"):
            name, _, rest = pathlib.Path(thread.path, "stat").read_text().partition(") ")
            if rest[0] == "R" and name.partition("(")[2].startswith(_DEVICE_THREADS):
                return True
    return False


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _NOTING_COMPILATIONS, f"{cache}/compiled.txt"]
        samples, environment = [(time.time(), False)], os.environ | {"OWTAL_CACHE": cache}
        process = subprocess.Popen([*command, *sys.argv[1:]], env=environment, stdout=sys.stderr)
        while process.poll() is None:
            time.sleep(0.01)
            samples.append((time.time(), is_device_running(process.pid)))
        if process.returncode:
            sys.exit(process.returncode)
        starts, ends = np.loadtxt(command[-1], ndmin=2).T
    seconds: collections.Counter[str] = collections.Counter()
    for (before, _), (now, is_running) in itertools.pairwise(samples):
        is_compiling = ((starts < now) & (now < ends)).any()
        kind = "XLA runs" if is_running else "XLA compiles" if is_compiling else "The host alone"
        seconds[kind] += now - before
    for kind, own in seconds.most_common():
        print(f"{kind}: {own:.1f} s, {own / seconds.total():.0%}")


if __name__ == "__main__":
    main()
