"""From the contenders' results to ratios, and to the tables that are printed."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from benchmarks.speed import cases
from benchmarks.speed.cases import ONCE, OURS, TENFOLD, TORCH

Results = Mapping[str, Mapping[str, Mapping[str, Any]]]  # By case and contender.

AUTHORS_SCORING_S = 27  # Measured once, on two AMD EPYC cores. Their code is not run here.


class Target(NamedTuple):
    name: str
    measured: float
    bound: float
    unit: str
    is_floor: bool

    @property
    def is_met(self) -> bool:
        return self.measured >= self.bound if self.is_floor else self.measured <= self.bound


def _finished(results: Results, case: str) -> dict[str, Mapping[str, Any]]:
    return {name: result for name, result in results.get(case, {}).items() if "seconds" in result}


def _ratio(
    results: Results, case: str, over: str, under: str, key: str = "seconds"
) -> float | None:
    """Of the best contenders whose names start so; None unless both sides finished."""
    finished = _finished(results, case).items()
    sides = [[r[key] for name, r in finished if name.startswith(side)] for side in (over, under)]
    return min(sides[0]) / min(sides[1]) if all(sides) else None


def speedups(results: Results) -> dict[str, float | None]:
    """Each against PyTorch in float32."""
    return {
        "cell_f32": _ratio(results, "cell", TORCH, OURS),
        "cell_fastest": _ratio(results, "cell", TORCH, "ours"),
        "denet_train": _ratio(results, "denet_train", TORCH, OURS),
        "denet_predict": _ratio(results, "denet_predict", TORCH, OURS),
    }


def targets(results: Results) -> list[Target]:
    """Those that the cases which were run bear on."""
    speedup, fastest = speedups(results), _ratio(results, "cell", "PyTorch", "ours")
    scoring_s = _finished(results, "detections").get(ONCE, {}).get("seconds")
    floors = {
        "CELL step, float32, against PyTorch float32": (speedup["cell_f32"], 2),
        "CELL step, fastest, against PyTorch float32": (speedup["cell_fastest"], 3),
        "CELL step, fastest, against PyTorch's fastest": (fastest, 1.3),
        "CELL step, bfloat16, against PyTorch bfloat16": (
            _ratio(results, "cell", cases.TORCH_BF16, cases.OURS_BF16),
            2.5,
        ),
        "DeNet step against PyTorch float32": (speedup["denet_train"], 3),
        "DeNet inference against PyTorch float32": (speedup["denet_predict"], 4),
        f"Proposals, NMS and mAP against a recorded {AUTHORS_SCORING_S} s": (
            scoring_s and AUTHORS_SCORING_S / scoring_s,
            50,
        ),
    }
    found = [Target(name, *pair, "×", True) for name, pair in floors.items()]
    trainings = [r for case in cases.STEP_CASES for r in _finished(results, case).values()]
    for source in ("cached", "streamed"):
        waits = [100 * result["waiting"] for result in trainings if result.get("input") == source]
        found.append(
            Target(f"Waiting for input, {source}", max(waits, default=None), 2, "%", False)
        )
    predict_s = _finished(results, "predict").get(OURS, {}).get("seconds")
    found.append(Target("`predict`, whole process, after a first call", predict_s, 4, " s", False))
    for case in cases.SCALING_CASES:
        for what, key in (("time", "seconds"), ("memory", "peak_bytes")):
            name = f"Ten times the {case.replace('_', ' ')}: {what}"
            found.append(Target(name, _ratio(results, case, TENFOLD, ONCE, key), 12, "×", False))
    return [target for target in found if target.measured is not None]


def peaks(results: Results) -> dict[str, float]:
    """The best rate of a large matrix product in either library, in FLOP/s for each precision."""
    products = _finished(results, "products").items()
    return {
        precision: max(rates)
        for precision in ("float32", "bfloat16")
        if (rates := [r["flop"] / min(r["turns"]) for name, r in products if precision in name])
    }


def case_lines(results: Results, case: str) -> Iterator[str]:
    yield f"\n| {case} | Median, ms | Range | Speed-up | Compile, s | Peak, GB | Share of peak |"
    yield "|---" * 7 + "|"
    for name, result in results[case].items():
        if "failed" in result:
            yield f"| {name} | failed: {result['failed']} |"
            continue
        seconds, turns = result["seconds"], result["turns"]
        baseline = _finished(results, case).get(TORCH)
        peak = peaks(results).get("bfloat16" if "bfloat16" in name else "float32")
        cells = (
            name,
            f"{1e3 * seconds:,.1f}",
            f"{1e3 * min(turns):,.1f}-{1e3 * max(turns):,.1f}",
            f"{baseline['seconds'] / seconds:.2f}×" if baseline else "",
            f"{result['compile_s']:.0f}",
            f"{result['peak_bytes'] / 1e9:.1f}" if result["peak_bytes"] else "",
            f"{result['flop'] / seconds / peak:.0%}" if peak and "flop" in result else "",
        )
        yield f"| {' | '.join(cells)} |"


def kernel_lines(results: Results, case: str, count: int = 8) -> Iterator[str]:
    """Our costliest kernels, and how each precision compares with PyTorch's fastest in it."""
    finished = _finished(results, case)
    for precision in ("float32", "bfloat16"):
        if not (ours := finished.get(f"ours, {precision}")):
            continue
        rivals = (f"PyTorch, {precision}", cases.TORCH_COMPILED[precision])
        if seconds := [finished[name]["seconds"] for name in rivals if name in finished]:
            ratio = min(seconds) / ours["seconds"]
            yield f"\n{case}, {precision}: {ratio:.2f}× as fast as PyTorch's fastest in it."
        if kernels := ours.get("kernels"):
            yield f"\n| Our kernels, {precision} | Launches a step | ms a step |\n|---|---|---|"
            total = {key: sum(kernel[key] for kernel in kernels) for key in ("launches", "seconds")}
            for row in (*kernels[:count], total | {"name": "All"}):
                yield f"| {row['name'][:70]} | {row['launches']:.1f} | {1e3 * row['seconds']:.3f} |"


def target_lines(results: Results) -> Iterator[str]:
    for precision, rate in peaks(results).items():
        yield f"Matrix-product peak in {precision}: {rate / 1e9:,.0f} GFLOP/s"
    yield "\n| Case | Measured | Target | |\n|---|---|---|---|"
    for target in targets(results):
        bound = f"{'≥' if target.is_floor else '≤'} {target.bound}{target.unit}"
        verdict = "met" if target.is_met else "MISSED"
        yield f"| {target.name} | {target.measured:.2f}{target.unit} | {bound} | {verdict} |"
