"""Whether rejecting wrong proposals, as on the review page, leaves fewer in other videos.

A model is trained on a few checked videos of `workout`. Its surest wrong proposals in the other
training videos are rejected, and it is trained again. Both are counted on the test videos.
"""

import argparse
import pathlib
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

import owtal_jax
from owtal_jax.core import annotations, intervals
from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.presentation.text import csv_text

HEADER = ["video", "start", "end", "label", "rejected", "fully_checked"]
LEAST_IOU = 0.1


def train(folder: pathlib.Path, rows: list[tuple], seed: int) -> owtal_jax.Localizer:
    with tempfile.TemporaryDirectory() as scratch:
        pathlib.Path(table := f"{scratch}/labels.csv").write_text(csv_text(HEADER, rows))
        settings = {"data.features": folder, "data.annotations": table, "data.test_subsets": ""}
        command = [sys.executable, "-m", "owtal_jax.train", "--config=custom"]
        command += [f"--config.{key}={value}" for key, value in (settings | {"seed": seed}).items()]
        subprocess.run([*command, f"--workdir={scratch}/run"], check=True, stdout=sys.stderr)
        return owtal_jax.Localizer.load(f"{scratch}/run")


def proposals(
    localizer: owtal_jax.Localizer, folder: pathlib.Path, videos: Sequence[Video]
) -> Iterator[tuple[str, owtal_jax.Detection, bool]]:
    """Each, and whether an action of its name is there. For an unknown one, any will do."""
    for video in videos:
        for found in localizer.predict(folder / f"{video.id}.mp4", names=()):
            own = [
                (s.start_s, s.end_s) for s in video.segments if found.label in (s.label, UNKNOWN)
            ]
            is_right = any(intervals.iou((found.start_s, found.end_s), s) >= LEAST_IOU for s in own)
            yield video.id, found, is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workout", type=pathlib.Path)
    parser.add_argument("--checked", type=int, default=12)
    parser.add_argument("--rejected", type=int, default=20)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags = parser.parse_args()
    folder = flags.workout / "videos"
    pool, test = (
        annotations.read_videos([flags.workout / name])
        for name in ("train_segments.csv", "test.csv")
    )
    print(
        "| Seed | Rejected | Wrong: before | after | Right: before | after |\n" + "|---" * 6 + "|"
    )
    for seed in flags.seeds:
        videos = random.Random(seed).sample(pool, len(pool))
        checked, others = videos[: flags.checked], videos[flags.checked :]
        rows = [(v.id, s.start_s, s.end_s, s.label, "", "yes") for v in checked for s in v.segments]
        rows += [(video.id, "", "", "", "", "yes") for video in checked if video.is_empty]
        first = train(folder, rows, seed)
        wrong = [
            (video, one) for video, one, right in proposals(first, folder, others) if not right
        ]
        wrong = sorted(wrong, key=lambda pair: -pair[1].score)[: flags.rejected]
        rows += [(video, one.start_s, one.end_s, "", one.label, "no") for video, one in wrong]
        verdicts = [
            [right for *_, right in proposals(model, folder, test)]
            for model in (first, train(folder, rows, seed))
        ]
        counts = [own.count(kind) for kind in (False, True) for own in verdicts]
        print(f"| {seed} | {len(wrong)} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
