"""Times a sweep by surgeon on `suturing` against a separate `train` command for each fold.

Both sides start with extracted features, and with no shards and no compiled programs. The separate
commands share those through the cache too. The sweep should take at most 60% of their time.

    python -m benchmarks.sweep DATA [--steps=300]
"""

import argparse
import csv
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

TARGET = 0.6


def timed(scratch: pathlib.Path, commands: Sequence[Sequence[str]]) -> float:
    caches = {
        "JAX_COMPILATION_CACHE_DIR": str(scratch / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",  # As the commands' own cache has it.
    }
    began = time.monotonic()
    for command in commands:
        words = [sys.executable, "-m", *command, f"--config.runtime.shard_dir={scratch}/shards"]
        done = subprocess.run(words, env=os.environ | caches, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{command[0]} failed:\n{done.stderr[-3000:]}")
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=pathlib.Path, help="the folder that holds the data sets")
    parser.add_argument("--steps", type=int, help="of each run (default: the recipe's)")
    parser.add_argument("--features", help="default: DATA/suturing/videos, through the cache")
    parser.add_argument("--out", type=pathlib.Path, default=pathlib.Path("runs/sweep"))
    flags = parser.parse_args()
    labels = flags.data / "suturing/segments.csv"
    with labels.open(encoding="utf-8") as table:
        folds = len({row["surgeon"] for row in csv.DictReader(table)})
    settings = [
        "--config=custom",
        f"--config.data.features={flags.features or flags.data / 'suturing/videos'}",
        f"--config.data.annotations={labels}",
        "--config.data.group_by=surgeon",
        "--config.data.folds=groups",
    ]
    flags.out.mkdir(parents=True, exist_ok=True)
    out = pathlib.Path(tempfile.mkdtemp(dir=flags.out))  # An earlier trial's runs would resume.
    warm_up = ["owtal_jax.train", *settings, "--config.train.steps=1", f"--workdir={out}/warm/run"]
    timed(out / "warm", [warm_up])  # Extracts the features.
    settings += [f"--config.train.steps={flags.steps}"] if flags.steps else []

    sweep = timed(out / "sweep", [["owtal_jax.sweep", *settings, f"--output={out}/sweep/runs"]])
    print(f"sweep: {sweep:.0f} s, with its summary in {out}/sweep/runs", flush=True)
    commands = [
        ["owtal_jax.train", *settings, f"--config.data.fold={n}", f"--workdir={out}/train/{n}"]
        for n in range(1, folds + 1)
    ]
    separate = timed(out / "train", commands)
    print(f"{folds} train commands: {separate:.0f} s")
    print(f"Ratio: {sweep / separate:.0%} on {os.cpu_count()} cores; the target is {TARGET:.0%}.")
    sys.exit(sweep > TARGET * separate)


if __name__ == "__main__":
    main()
