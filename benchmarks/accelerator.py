"""Checks and times one GPU or TPU: parity, training steps, a THUMOS-size split and extraction.

All inputs are generated. On a CPU everything runs at a small size. Waiting is the share of the
time, less compiling, in which the device has finished one call and not been sent the next.
PyTorch is timed only on a GPU, and its time for the split is 5,000 times its step.
"""

import concurrent.futures
import importlib.util
import json
import multiprocessing
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.speed import cases, contest, data, summary
from benchmarks.speed.__main__ import ask
from owtal_jax.core import cli

FORMAT_VERSION = 1
PARITY_TESTS = (
    "tests/core/layers/test_layers.py",
    "tests/localization/test_co2net_oracle.py",
    "tests/localization/test_asmloc_oracle.py",
    "tests/localization/test_cell_equations.py",
    "tests/grounding/test_denet.py",
)
STEPS, CPU_STEPS, CPU_NARROWER = 5000, 60, 16
VIDEOS, VIDEO_S = 64, 20


def time_steps(folder: pathlib.Path, platform: str, narrower: int, with_torch: bool) -> dict:
    """The cases of `make bench` that time a matrix product and the two training steps."""
    data.write_corpora(folder, narrower)
    entries = {}
    for case in ("products", "cell", "denet_train"):
        listed = cases.entries(case, folder, platform, (), False, "bfloat16")
        entries[case] = [e for e in listed if with_torch or e.name.startswith("ours")]
    for entry in (*entries["cell"], *entries["denet_train"]):
        if narrower > 1:
            entry.arguments["narrower"] = narrower
    if platform == "gpu":  # All compile at once.
        started = {case: list(map(contest.Entrant, own)) for case, own in entries.items()}
        for entrant in (entrant for own in started.values() for entrant in own):
            entrant.await_warm_up()
        return {case: contest.compete(own) for case, own in started.items()}
    return {  # Only one process at a time can hold a TPU.
        case: {e.name: contest.compete([contest.enter(e)])[e.name] for e in own}
        for case, own in entries.items()
    }


def write_split(folder: pathlib.Path, width: int) -> None:
    """150 training and 212 test videos of THUMOS-14's lengths, with actions that can be learned."""
    (folder / "features").mkdir(parents=True)
    rng, database = np.random.default_rng(0), {}
    looks = rng.random((20, width), np.float32) * 0.3
    for subset, count, classes in (("validation", 150, data.CLASSES), ("test", 212, 20)):
        for index, duration_s in enumerate(data.durations(data.THUMOS_S, count)):
            rows = rng.random((int(duration_s / data.THUMOS_STRIDE_S), width), np.float32) * 0.3
            starts, label, marked = range(3, len(rows) - 12, 22), index % classes, []
            for start in starts:
                rows[start : (end := start + int(rng.integers(2, 12)))] += looks[label]
                times = [start * data.THUMOS_STRIDE_S, end * data.THUMOS_STRIDE_S]
                marked.append({"label": f"class{label}", "segment": times})
            np.save(folder / f"features/{subset}{index}.npy", rows)
            database[f"{subset}{index}"] = {"subset": subset, "annotations": marked}
    (folder / "labels.json").write_text(json.dumps({"database": database}))


def time_split(folder: pathlib.Path, narrower: int, steps: int) -> dict[str, Any]:
    """`train_and_evaluate` with the paper's recipe, once its shards exist."""
    import owtal_jax
    from benchmarks.waiting import KINDS, Trace
    from owtal_jax.core.config.recipes import Recipe
    from owtal_jax.core.runtime.process import keep_freed_memory
    from owtal_jax.localization.config import Settings
    from owtal_jax.localization.data import load_dataset

    keep_freed_memory()
    write_split(folder, 2048 // narrower)
    overrides = data.cell_widths(narrower) | {
        "data.features": f"{folder}/features",
        "data.annotations": f"{folder}/labels.json",
        "data.unknown": ",".join(f"class{label}" for label in range(data.CLASSES, 20)),
        "language.required": "false",
        "runtime.shard_dir": f"{folder}/shards",
        "runtime.devices": "1",
        "train.steps": str(steps),
        "train.checkpoint_every": str(min(steps // 3, 250)),
    }
    config = Recipe("thumos", overrides=overrides).config("owtal_jax")
    load_dataset(Settings.of(config))
    began = time.time()
    with Trace().recording() as trace:
        owtal_jax.train_and_evaluate(config, folder / "run")
    seconds = time.time() - began - trace.compiling_s()
    kinds = {kind: trace.summary(kind) for kind in KINDS.values()}
    return {"steps": steps, "seconds": seconds, "compile_s": trace.compiling_s(), **kinds}


def time_extraction(folder: pathlib.Path, narrower: int) -> dict[str, float]:
    """The default encoder's architecture with random weights, alone and on video files."""
    from owtal_jax.core.encoders import batching, extraction
    from owtal_jax.core.encoders.extractor import Extractor
    from tests import videos

    sizes = {"WIDTH": 768 // narrower, "HIDDEN": 3072 // narrower, "LAYERS": 12, "HEADS": 12}
    with mock.patch.multiple(videos, PATCH=32, SIDE=224, **sizes):
        extractor = Extractor.of(str(videos.tiny_encoder(folder / "encoder", "xclip")), None)
    draw = videos.scene([("slide", 0, VIDEO_S)], size=(360, 640))
    paths = [videos.write_video(folder / "a.mp4", draw, VIDEO_S, fps=30)] * (VIDEOS // narrower)
    network = batching.frames(extractor.open_encoder())
    clips = [np.zeros((8, 224, 224, 3), np.float32)] * network.batch_size * 10
    network(clips[:1])
    began = time.monotonic()
    network(clips)
    encoded = time.monotonic()
    video_s = sum(made.duration_s for _, made in extraction.extract(paths, extractor))
    return {
        "encoder_frames_per_s": 8 * len(clips) / (encoded - began),
        "times_real_time": video_s / (time.monotonic() - encoded),
    }


def split_lines(split: dict[str, Any], results: summary.Results) -> list[str]:
    lines = [
        f"\nA split, {split['steps']:,} steps with checkpoints, calibration, 212 test videos "
        f"and the report: {split['seconds']:.1f} s, and {split['compile_s']:.1f} s of compiling."
    ]
    if torch_s := results["cell"].get(cases.TORCH, {}).get("seconds"):
        lines.append(f"PyTorch's steps alone would take {split['steps'] * torch_s:.1f} s.")
    lines += ["\n| | Dispatches | Sent while the last still ran | Working, s | Waiting |"]
    lines += ["|---" * 5 + "|"]
    for kind in ("training", "inference"):
        row = "| {} | {dispatches} | {queued} | {working_s:.1f} | {waiting:.1%} |"
        lines.append(row.format(kind, **split[kind]))
    return lines


def main() -> None:
    parser = cli.parser("benchmarks.accelerator", __doc__)
    parser.add_argument("--skip_parity", action="store_true", help="only take the timings")
    parser.add_argument("--output", type=pathlib.Path, default="runs/accelerator.json")
    flags, began = parser.parse_args(), time.monotonic()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the device.
    platform = ask("jax", "default_backend")
    narrower, steps = (CPU_NARROWER, CPU_STEPS) if platform == "cpu" else (1, STEPS)
    with_torch = platform == "gpu" and importlib.util.find_spec("torch") is not None
    if platform == "cpu":
        print(f"No accelerator was found, so the models are {narrower} times narrower.", flush=True)
    elif not with_torch:
        print("PyTorch is timed only on a GPU, and only if it is installed.", flush=True)

    parity, with_oracles = None, "OWTAL_REFERENCE_DATA" in os.environ
    if not flags.skip_parity:
        if not with_oracles:
            print("OWTAL_REFERENCE_DATA is not set, so nothing is compared with the authors' code.")
        root, command = pathlib.Path(__file__).parents[1], [sys.executable, "-m", "pytest", "-q"]
        workers = ["-n", "5"] if platform == "gpu" else []
        parity = subprocess.call([*command, *workers, *PARITY_TESTS], cwd=root) == 0
    with tempfile.TemporaryDirectory() as scratch:
        results = time_steps(pathlib.Path(scratch), platform, narrower, with_torch)
        for case in results:
            print(*summary.case_lines(results, case), sep="\n", flush=True)
        spawn = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, spawn) as pool:
            split = pool.submit(
                time_split, pathlib.Path(scratch, "split"), narrower, steps
            ).result()
            extracted = pool.submit(time_extraction, pathlib.Path(scratch), narrower).result()
    print(*split_lines(split, results), sep="\n")
    print(
        "\nX-CLIP with random weights: {encoder_frames_per_s:,.0f} frames a second alone, and "
        "{times_real_time:.0f} × real time from 640 × 360 video at 30 fps.".format(**extracted)
    )

    report = {"format_version": FORMAT_VERSION, "platform": platform, "narrower": narrower}
    report |= {"parity_passed": parity, "parity_with_oracles": with_oracles}
    report |= {"peak_flop_per_s": summary.peaks(results), "extraction_random_weights": extracted}
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    flags.output.write_text(
        json.dumps(report | {"cases": results, "split": split}, indent=2) + "\n"
    )
    print(f"\nRan on the {platform.upper()} for {time.monotonic() - began:.0f} s: {flags.output}")
    sys.exit(
        parity is False or any("failed" in r for case in results.values() for r in case.values())
    )


if __name__ == "__main__":
    main()
