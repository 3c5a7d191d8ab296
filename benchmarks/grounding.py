"""Trains `custom_grounding` on real features, given paths only, with its controls.

The set called `hour` is generated: each video lasts an hour and has five actions of seconds.
"""

import json
import pathlib

import numpy as np

from benchmarks import runs
from owtal_jax.core import annotations
from owtal_jax.core.features import synthetic
from owtal_jax.core.intervals import iou

VARIANTS = {
    "denet": {"method": "denet"},
    "denet diverse": {"method": "denet"},
    "denet without min-loss": {"method": "denet", "denet.min_loss": False},
    "denet video-blind": {"method": "denet", "denet.video_blind": True},
    "denet_span": {},
    "denet_span video-blind": {"span.video_blind": True},
}
COLUMNS = ["R@1/0.5", "R@1/0.7", "mIoU", "R@5/0.5", "R@5_centroids/0.5", "R@(5,5)/0.5"]
COLUMNS += ["R_beta@(5,5)/0.5", "D_var", "seconds"]
ACTIONS = ["claps", "jumps", "kicks", "runs", "waves"]
HOUR_S = 3600
SCORE_BINS = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]


def data_sets(data: pathlib.Path, hours: pathlib.Path) -> dict[str, dict[str, object]]:
    charades = data / "annotations/charades_sta"
    return {
        "hapt": {
            "data.features": data / "hapt/features",
            "data.annotations": data / "hapt/queries_train.jsonl",
            "data.test_annotations": data / "hapt/queries_test.jsonl",
        },
        "charades": {
            "data.features": data / "charades/features",
            "data.annotations": data / "charades/train.txt",
            "data.test_annotations": data / "charades/test.txt",
            "data.durations": charades / "Charades_v1_test.csv",
            "evaluation.annotators": charades / "five_annotators",
        },
        "hour": {
            "data.features": hours / "features",
            "data.annotations": hours / "train.txt",
            "data.test_annotations": hours / "test.txt",
            "data.stride_s": synthetic.STRIDE_S,
        },
    }


def write_hours(folder: pathlib.Path) -> None:
    """The actions lie minutes apart, so a training example seldom shows one beside another."""
    world, rows = synthetic.World(ACTIONS), round(HOUR_S / synthetic.STRIDE_S)
    (folder / "features").mkdir(parents=True, exist_ok=True)
    for subset, count in (("train", 40), ("test", 20)):
        lines = []
        for video in (f"{subset}{index}" for index in range(count)):
            features = np.vstack([world.video([])[0] for _ in range(rows // 5)])[:rows]
            for action, place in zip(ACTIONS, world.rng.permutation(rows // 50), strict=False):
                clip, (segment,) = world.video([action])
                features[50 * place :][: len(clip)] = clip
                start_s, end_s = 50 * place * synthetic.STRIDE_S + np.array(
                    [segment.start_s, segment.end_s]
                )
                lines.append(f"{video} {start_s} {end_s}##someone {action}\n")
            np.save(folder / "features" / f"{video}.npy", features)
        (folder / f"{subset}.txt").write_text("".join(lines))


def scores_and_hits(job: runs.Job, folder: pathlib.Path) -> np.ndarray:
    """Rows of (rank, score, whether the IoU reaches 0.5) for every answer of a run."""
    queries = annotations.read_queries([str(job.overrides["data.test_annotations"])])
    moments, rows = {query.id: query.moments for query in queries}, []
    for line in map(json.loads, (folder / "predictions.jsonl").read_text().splitlines()):
        answers = np.array(line["pred_relevant_windows"])
        truth = np.clip(moments[line["qid"]], 0, line["duration"])
        hits = iou(answers[:, None, :2], truth).max(axis=1) >= 0.5
        rows += zip(range(len(answers)), answers[:, 2], hits, strict=True)
    return np.array(rows)


def print_calibration(name: str, answers: np.ndarray) -> None:
    """Mean score against hit rate in bins of the score, and the mean gap between the two."""
    for which, (_, scores, hits) in (("first", answers[answers[:, 0] == 0].T), ("all", answers.T)):
        bins = np.digitize(scores, SCORE_BINS[1:-1])
        groups = [bins == index for index in np.unique(bins)]
        error = sum(abs((scores - hits)[group].sum()) for group in groups) / len(scores)
        cells = [f"{scores[g].mean():.0%} → {hits[g].mean():.0%} ({g.sum()})" for g in groups]
        print(f"{name}, {which} answers: error {error:.1%}; " + ", ".join(cells))


def main() -> None:
    flags = runs.parser(__doc__, "grounding").parse_args()
    hours = flags.out / "generated"
    if not (hours / "test.txt").exists():
        write_hours(hours)
    jobs = [
        runs.Job(
            f"{name} {variant}",
            f"seed{seed}",
            "custom_grounding:diverse" if variant == "denet diverse" else "custom_grounding",
            paths | changes | {"seed": seed},
            "grounding_jax",
        )
        for name, paths in data_sets(flags.data, hours).items()
        for variant, changes in VARIANTS.items()
        for seed in range(flags.seeds)
    ]
    rows = runs.run_all(jobs, flags)
    folders = {row: [(j, runs.workdir(j, flags)) for j in jobs if j.row == row] for row in rows}
    floors = {
        f"{row}, floor": [json.loads((folder / "floor.json").read_text()) for _, folder in done]
        for row, done in folders.items()
    }
    runs.print_table(rows | floors, COLUMNS)
    for row, done in folders.items():
        print_calibration(row, np.vstack([scores_and_hits(*run) for run in done]))


if __name__ == "__main__":
    main()
