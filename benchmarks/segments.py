"""Trains `custom` on `ucf_crime`, given paths only: open and closed sets, and empty videos."""

import json
import pathlib

import numpy as np

from benchmarks import runs

COLUMNS = ["mAP/avg", "known_mAP/avg", "unknown_AP/avg", "empty/test_normal", "empty/test"]


def empty_shares(run: pathlib.Path, annotations: pathlib.Path) -> dict[str, float]:
    """For each tested subset, the percentage of videos whose short list is empty."""
    truth = json.loads(annotations.read_text())["database"]
    said = json.loads((run / "predictions.json").read_text())["videos"]
    subsets = np.array([truth[video]["subset"] for video in said])
    is_empty = np.array([not video["chosen"] for video in said.values()])
    return {subset: 100 * is_empty[subsets == subset].mean() for subset in set(subsets)}


def main() -> None:
    flags = runs.parser(__doc__, "segments").parse_args()
    data = flags.data
    ucf_crime = {
        "data.features": f"{data}/ucf_crime/rgb.h5,{data}/ucf_crime/flow.h5",
        "data.annotations": data / "ucf_crime/annotations.json",
        "evaluation.tiou": "0.1,0.2,0.3,0.4,0.5",
    }
    ucf_open = ucf_crime | {"data.unknown": runs.UCF_CRIME_UNKNOWN}
    normal = {"data.train_subsets": "train,train_normal", "data.test_subsets": "test,test_normal"}
    rows = {
        "ucf_crime closed": ucf_crime,
        "ucf_crime with normal": ucf_crime | normal,
        "ucf_crime open": ucf_open,
        "ucf_crime open cell": ucf_open | {"method": "cell"},
    }
    jobs = [
        runs.Job(row, f"seed{seed}", "custom", overrides | {"seed": seed})
        for seed in range(flags.seeds)
        for row, overrides in rows.items()
    ]
    results = runs.run_all(jobs, flags)
    own = (job for job in jobs if job.row == "ucf_crime with normal")
    for job, metrics in zip(own, results.get("ucf_crime with normal", ()), strict=False):
        metrics["empty"] = empty_shares(
            runs.workdir(job, flags), data / "ucf_crime/annotations.json"
        )
    runs.print_table(results, [*COLUMNS, "seconds"])


if __name__ == "__main__":
    main()
