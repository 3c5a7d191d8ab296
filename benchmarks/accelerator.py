"""Checks and times one GPU or TPU: parity, training steps, a THUMOS-size split and extraction.

All inputs are generated. On a CPU everything runs at a small size. Waiting is the share of the
time, less compiling, in which the device has finished one call and not been sent the next.
PyTorch is timed only on a GPU. It runs from a clone, and needs no TensorFlow. Beside JAX, Flax,
PyTorch and the usual scientific packages, it needs:

    pip install av defusedxml ml-collections msgspec openpyxl tensorboardX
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
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.speed import cases, contest, data, summary
from benchmarks.speed.__main__ import ask
from owtal_jax.core import cli

FORMAT_VERSION = 3
PARTS = ("steps", "parity", "split", "extraction")
TRAININGS = ("cell", "denet_train")
PARITY_TESTS = (
    "tests/core/layers/test_layers.py",
    "tests/localization/test_co2net_oracle.py",
    "tests/localization/test_asmloc_oracle.py",
    "tests/localization/test_cell_equations.py",
    "tests/grounding/test_denet.py",
)
STEPS, FEW_STEPS, CPU_NARROWER = 5000, 75, 16
PATIENCE_S = 210  # For all the contenders to compile on a GPU.
VIDEOS, VIDEO_S = 64, 20


Untimed = Mapping[str, concurrent.futures.Future]  # What each part does while others compile.


def check_parity(platform: str) -> dict[str, bool]:
    if not (oracles := "OWTAL_REFERENCE_DATA" in os.environ):
        print("OWTAL_REFERENCE_DATA is not set, so nothing is compared with the authors' code.")
    workers = ["-n", "5"] if platform == "gpu" else []
    command = [sys.executable, "-m", "pytest", "-q", *workers, *PARITY_TESTS]
    status = subprocess.call(command, cwd=pathlib.Path(__file__).parents[1])
    return {"passed": status == 0, "with_oracles": oracles}


def time_steps(folder: pathlib.Path, platform: str, narrower: int, untimed: Untimed) -> dict:
    """The cases of `make bench` that time a matrix product and the two training steps."""
    with_torch = platform == "gpu" and importlib.util.find_spec("torch") is not None
    if not with_torch:
        print("PyTorch is timed only on a GPU, and only if it is installed.", flush=True)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/inductor"  # Compile times start cold.
    data.write_corpora(folder, narrower)
    entries = {}
    for case in ("products", *TRAININGS):
        listed = cases.entries(case, folder, platform, TRAININGS, False, "bfloat16")
        entries[case] = [e for e in listed if with_torch or e.name.startswith("ours")]
    for entry in (*entries["cell"], *entries["denet_train"]):
        if narrower > 1:
            entry.arguments["narrower"] = narrower
    if platform == "gpu":  # All compile at once.
        started = {case: list(map(contest.Entrant, own)) for case, own in entries.items()}
        deadline = time.monotonic() + PATIENCE_S
        for entrant in (entrant for own in started.values() for entrant in own):
            entrant.await_warm_up(deadline)
        concurrent.futures.wait(untimed.values())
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


def time_split(folder: pathlib.Path, narrower: int, steps: int, run: str) -> dict[str, Any]:
    """`train_and_evaluate` with the paper's recipe. Runs in one folder share compiled programs."""
    os.environ["OWTAL_CACHE"] = f"{folder}/cache"
    import owtal_jax
    from benchmarks.waiting import KINDS, Trace
    from owtal_jax.core.config.recipes import Recipe
    from owtal_jax.core.runtime.process import keep_compiled_programs, keep_freed_memory
    from owtal_jax.core.training.checkpoints import Checkpoints
    from owtal_jax.localization.config import Settings
    from owtal_jax.localization.data import load_dataset

    keep_freed_memory()
    keep_compiled_programs()
    if not (folder / "features").exists():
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
    saved, save = [], Checkpoints.save

    def counted_save(*arguments: Any) -> None:
        saved.append(save(*arguments))

    began = time.time()
    with Trace().recording() as trace, mock.patch.object(Checkpoints, "save", counted_save):
        owtal_jax.train_and_evaluate(config, folder / run)
    seconds = time.time() - began
    kinds = {kind: trace.summary(kind) for kind in KINDS.values()}
    counts = {"steps": steps, "checkpoints": len(saved)}
    return {"seconds": seconds, "compile_s": trace.compiling_s(), **counts, **kinds}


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
    clips = [np.zeros((8, 224, 224, 3), np.uint8)] * network.batch_size * 10
    network(clips[:1])
    began = time.monotonic()
    network(clips)
    encoded = time.monotonic()
    jobs = list(map(extraction.Job, paths))
    video_s = sum(made.duration_s for _, made in extraction.extract(jobs, extractor))
    return {
        "encoder_frames_per_s": 8 * len(clips) / (encoded - began),
        "times_real_time": video_s / (time.monotonic() - encoded),
    }


def split_lines(split: dict[str, Any]) -> list[str]:
    lines = [
        "\nA split, {steps:,} steps with {checkpoints} checkpoints, calibration, 212 test videos "
        "and the report: {seconds:.1f} s, of which {compile_s:.1f} s trace and load compiled "
        "programs. A first run compiles for {cold_compile_s:.0f} s.".format(**split)
    ]
    lines += ["\n| | Dispatches | Sent while the last still ran | Working, s | Waiting |"]
    lines += ["|---" * 5 + "|"]
    for kind in ("training", "inference"):
        row = "| {} | {dispatches} | {queued} | {working_s:.1f} | {waiting:.1%} |"
        lines.append(row.format(kind, **split[kind]))
    return lines


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function in a process of its own, so that this one holds no device."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def start_untimed(parts: list[str], folder: pathlib.Path, platform: str, narrower: int) -> Untimed:
    """The parity tests, and a short split that compiles. Only a GPU takes all at once."""
    jobs = {
        "parity": (check_parity, platform),
        "split": (apart, time_split, folder / "split", narrower, FEW_STEPS, "cold"),
    }
    pool = concurrent.futures.ThreadPoolExecutor(len(jobs) if platform == "gpu" else 1)
    started = {part: pool.submit(*job) for part, job in jobs.items() if part in parts}
    pool.shutdown(wait=platform != "gpu")
    return started


def measure(
    part: str, folder: pathlib.Path, platform: str, narrower: int, untimed: Untimed
) -> tuple[Any, list[str]]:
    """A part's figures, and the lines that tell them."""
    if part == "steps":
        results = time_steps(folder, platform, narrower, untimed)
        lines = [line for case in results for line in summary.case_lines(results, case)]
        return results, lines + [
            x for case in TRAININGS for x in summary.kernel_lines(results, case)
        ]
    concurrent.futures.wait(untimed.values())
    if part == "parity":
        return untimed[part].result(), []
    if part == "split":
        steps = FEW_STEPS if narrower > 1 else STEPS
        split = apart(time_split, folder / "split", narrower, steps, "warm")
        split["cold_compile_s"] = untimed[part].result()["compile_s"]
        return split, split_lines(split)
    extracted = apart(time_extraction, folder, narrower)
    return extracted, [
        "\nX-CLIP with random weights: {encoder_frames_per_s:,.0f} frames a second alone, and "
        "{times_real_time:.0f} × real time from 640 × 360 video at 30 fps.".format(**extracted)
    ]


def main() -> None:
    parser = cli.parser("benchmarks.accelerator", __doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the parts to run")
    parser.add_argument("--output", type=pathlib.Path, default="runs/accelerator.json")
    flags, began = parser.parse_args(), time.monotonic()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the device.
    platform = ask("jax", "default_backend")
    narrower = CPU_NARROWER if platform == "cpu" else 1
    if platform == "cpu":
        print(f"No accelerator was found, so the models are {narrower} times narrower.", flush=True)
    report = {"format_version": FORMAT_VERSION, "platform": platform, "narrower": narrower}
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        setting = pathlib.Path(scratch), platform, narrower
        untimed = start_untimed(flags.only, *setting)
        for part in sorted(flags.only, key=PARTS.index):
            report[part], lines = measure(part, *setting, untimed)
            print(
                *lines, f"\n{part}: done at {time.monotonic() - began:.0f} s", sep="\n", flush=True
            )
            flags.output.write_text(json.dumps(report, indent=2) + "\n")
    print(f"Ran on the {platform.upper()}: {flags.output}")
    timed = [result for case in report.get("steps", {}).values() for result in case.values()]
    is_wrong = "parity" in report and not report["parity"]["passed"]
    sys.exit(is_wrong or any("failed" in result for result in timed))


if __name__ == "__main__":
    main()
