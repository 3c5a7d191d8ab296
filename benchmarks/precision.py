"""Whether training in bfloat16 costs accuracy: CELL on `hapt`, closed set, in both precisions."""

from benchmarks import runs

# Only layers of 256 channels or more are convolved in tiles, which round more.
WIDTHS = {"custom": {}, "custom, fused_width=256": {"co2net.fused_width": 256}}


def main() -> None:
    flags = runs.parser(__doc__, "precision").parse_args()
    shared = {
        "method": "cell",
        "data.features": flags.data / "hapt/features",
        "data.annotations": flags.data / "hapt/annotations.json",
        "data.stride_s": 0.64,
        "data.streams": 2,
        "co2net.learning_rate": 1e-3,
        "co2net.class_threshold": 0.2,
        "evaluation.closed_set": True,
    }
    jobs = [
        runs.Job(
            f"{name}, {precision}",
            f"seed {seed}",
            "custom",
            shared | widths | {"train.precision": precision, "seed": seed},
        )
        for name, widths in WIDTHS.items()
        for precision in ("float32", "bfloat16")
        for seed in range(flags.seeds)
    ]
    runs.print_table(runs.run_all(jobs, flags), ["mAP/avg"])


if __name__ == "__main__":
    main()
