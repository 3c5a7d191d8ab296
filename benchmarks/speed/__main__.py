"""Times our code beside PyTorch on the device that JAX finds. docs/results.md has the method."""

import argparse
import json
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.speed import cases, contest, data, summary
from owtal_jax.core import cli

FORMAT_VERSION = 1


def parse_flags() -> argparse.Namespace:
    parser = cli.parser("benchmarks.speed", __doc__)
    parser.add_argument(
        "--only",
        type=cli.names,
        default=("parity", *cases.CASES),
        metavar="CASES",
        help=f"of parity, {', '.join(cases.CASES)}; `steps` is the three that have a baseline",
    )
    parser.add_argument(
        "--compile",
        type=cli.names,
        default=("cell",),
        metavar="CASES",
        help="where to try torch.compile too (default: cell); --compile= leaves it out",
    )
    parser.add_argument(
        "--patience_s", type=float, help="on a GPU, drop contenders that warm up for longer"
    )
    parser.add_argument("--thorough", action="store_true", help="more turns on a CPU")
    parser.add_argument("--output", type=pathlib.Path, default=pathlib.Path("runs/bench.json"))
    flags = parser.parse_args()
    if unknown := {*flags.only, *flags.compile} - {"parity", "steps", *cases.CASES}:
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(cases.CASES)}")
    flags.only += cases.STEP_CASES if "steps" in flags.only else ()
    flags.compile += cases.STEP_CASES if "steps" in flags.compile else ()
    return flags


def ask(module: str, function: str) -> str:
    """Calls a function in another process, so that this one holds no device or library."""
    command = [sys.executable, "-c", f"from {module} import {function}; print({function}())"]
    return subprocess.check_output(command, text=True).split()[-1]


def find_platform() -> str:
    platform = ask("jax", "default_backend")
    if platform not in ("cpu", "gpu"):
        sys.exit(f"The baselines do not run on a {platform}. Set JAX_PLATFORMS=cpu.")
    return platform


def run(flags: argparse.Namespace, platform: str, folder: pathlib.Path) -> Iterator[tuple]:
    """Each case with its results. A GPU has memory and host cores for all to compile at once."""
    chosen = [case for case in cases.CASES if case in flags.only]
    torch_fastest = "bfloat16"
    if set(chosen) & set(cases.STEP_CASES):
        if platform == "cpu" and ask(f"{__package__}.baselines", "emulates_bfloat16") == "True":
            print("PyTorch's bfloat16 is very slow on this CPU, so it runs in float32 only.")
            torch_fastest = "float32"
        data.write_corpora(folder)
        chosen.insert(0, "products")
    entries = {
        case: cases.entries(case, folder, platform, flags.compile, flags.thorough, torch_fastest)
        for case in chosen
    }
    early = [
        case for case in chosen if platform == "gpu" and case in ("products", *cases.STEP_CASES)
    ]
    started = {case: [contest.Entrant(entry) for entry in entries[case]] for case in early}
    deadline = flags.patience_s and time.monotonic() + flags.patience_s
    for entrants in started.values():
        for entrant in entrants:
            entrant.await_warm_up(deadline)
    for case in chosen:
        yield case, contest.compete(started.get(case) or list(map(contest.enter, entries[case])))


def main() -> None:
    flags, began = parse_flags(), time.monotonic()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contenders share the device.
    platform, results = find_platform(), {}
    if "parity" in flags.only and subprocess.call([sys.executable, "-m", f"{__package__}.parity"]):
        sys.exit(1)
    flags.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"  # Compile times start cold.
        for case, result in run(flags, platform, pathlib.Path(scratch)):
            results[case] = result
            print(*summary.case_lines(results, case), sep="\n", flush=True)
            report = {
                "format_version": FORMAT_VERSION,
                "platform": platform,
                "speedup": summary.speedups(results),
                "targets": [t._asdict() | {"is_met": t.is_met} for t in summary.targets(results)],
                "peak_flop_per_s": summary.peaks(results),
                "cases": results,
            }
            flags.output.write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n")
    print("", *summary.target_lines(results), sep="\n")
    print(f"\nRan on the {platform.upper()} for {time.monotonic() - began:.0f} s: {flags.output}")
    # Without a C++ compiler, torch.compile is simply not a setting that runs.
    optional = cases.TORCH_COMPILED.values()
    needed = (r for case in results.values() for n, r in case.items() if n not in optional)
    sys.exit(any("failed" in result for result in needed))


if __name__ == "__main__":
    main()
