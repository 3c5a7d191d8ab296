"""Actions by name, names for unknown segments, and teaching held-out classes."""

import collections
import dataclasses
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

import numpy as np

import owtal_jax
from benchmarks import runs, supervision
from owtal_jax.core import annotations, intervals
from owtal_jax.core.annotations.ids import letters, without_extension
from owtal_jax.core.annotations.records import UNKNOWN, Video
from owtal_jax.core.features import clips
from owtal_jax.core.presentation.text import csv_text
from owtal_jax.core.retrieval import embeddings
from owtal_jax.localization.loading import load_saved
from owtal_jax.localization.metrics.precision import match, per_class_ap
from owtal_jax.localization.zero_shot.guessing import Guesser

TIOUS = np.arange(1, 8) / 10
DRAWS = 5


@dataclasses.dataclass
class DataSet:
    folder: pathlib.Path

    def __post_init__(self) -> None:
        self.train = annotations.read_videos([self.folder / "train_segments.csv"])
        self.test = annotations.read_videos([self.folder / "test.csv"])
        self.classes = sorted({name for video in self.test for name in video.labels})

    def file(self, video: str) -> pathlib.Path:
        name = without_extension(video)
        is_video = (self.folder / "videos").is_dir()
        return self.folder / (f"videos/{name}.mp4" if is_video else f"features/{name}.npy")

    def draw(self, classes: Sequence[str], count: int, seed: int) -> list[tuple]:
        """`count` training segments of each class."""
        rng, drawn = np.random.default_rng(seed), []
        marks = [(v.id, s.start_s, s.end_s, s.label) for v in self.train for s in v.segments]
        for name in classes:
            own = [mark for mark in marks if mark[-1] == name]
            drawn += [own[index] for index in rng.permutation(len(own))[:count]]
        return drawn


def mean_ap(found: Sequence[list], videos: Sequence[Video], classes: Sequence[str]) -> float:
    """Over these classes alone, and over TIOUS."""

    def columns(by_video: Sequence[Sequence]) -> tuple[np.ndarray, ...]:
        table = np.array(
            [
                (video, classes.index(s.label), s.start_s, s.end_s, getattr(s, "score", 0))
                for video, own in enumerate(by_video)
                for s in own
                if s.label in classes
            ]
        )
        table = table[np.argsort(-table[:, 4], kind="stable")]
        video, label = table[:, :2].T.astype(int)
        return video * len(classes) + label, table[:, 2:4], label

    (*ranked, label), (*truth, true_label) = columns(found), columns([v.segments for v in videos])
    hits = match(*ranked, *truth, TIOUS) >= 0
    return 100 * float(np.mean(list(per_class_ap(hits, label, true_label).values())))


def by_name(data: DataSet) -> dict[str, float]:
    localizer = owtal_jax.Localizer.load("zero-shot", classes=data.classes)
    encoded = [localizer.encode(data.file(video.id)) for video in data.test]
    found = [localizer.predict(video, all=True) for video in encoded]
    empty = [e for e, video in zip(encoded, data.test, strict=True) if video.is_empty]
    return {
        "mAP": mean_ap(found, data.test, data.classes),
        "empty videos": len(empty),
        "with an empty list": sum(not localizer.predict(video) for video in empty),
    }


def guesses(data: DataSet, model: pathlib.Path, held_out: Sequence[str]) -> dict[str, float]:
    """Of the listed unknown segments that match a held-out class, those with its name."""
    localizer, is_named = owtal_jax.Localizer.load(model), []
    for video in data.test:
        for found in localizer.predict(data.file(video.id)):
            for true in video.segments if found.label == UNKNOWN else ():
                iou = intervals.iou([found.start_s, found.end_s], [true.start_s, true.end_s])
                if true.label in held_out and iou >= 0.5:
                    is_named.append(letters(true.label) in map(letters, found.guesses))
    return {"unknown segments": len(is_named), "named": 100 * np.mean(is_named)}


def guesses_at_true_bounds(data: DataSet, model: pathlib.Path, held_out: Sequence[str]) -> dict:
    """The same of every held-out segment, whether or not the model finds it."""
    loaded, is_named = load_saved(model), []
    guess = Guesser(loaded.features, loaded.classes)
    for video in data.test:
        clip = clips.one_clip(data.file(video.id), loaded.features, None, None)
        for true in (segment for segment in video.segments if segment.label in held_out):
            start, end = clip.timebase.rows(np.array([true.start_s, true.end_s])).round()
            mean = clip.rows[int(start) : int(end)].mean(axis=0, keepdims=True)
            (names,) = guess(embeddings.frame_embeddings(mean, loaded.features))
            is_named.append(letters(true.label) in map(letters, names))
    return {"unknown segments": len(is_named), "named": 100 * np.mean(is_named)}


def lesson(data: DataSet, old: owtal_jax.Localizer, marks: list[tuple], before: float) -> dict:
    taught = old.teach(marks, [data.file(video) for video in {mark[0] for mark in marks}])
    found = [taught.predict(data.file(video.id), all=True) for video in data.test]
    return {
        "mAP": mean_ap(found, data.test, taught.classes[len(old.classes) :]),
        "old classes' change": mean_ap(found, data.test, old.classes) - before,
    }


def command_seconds(data: DataSet, model: pathlib.Path, marks: list[tuple]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        table = pathlib.Path(folder, "examples.csv")
        table.write_text(csv_text(["video", "start", "end", "label"], marks))
        command = [sys.executable, "-m", "owtal_jax.teach", f"--model={model}"]
        command += [f"--annotations={table}", f"--output={folder}/taught"]
        began = time.monotonic()
        inputs = {str(data.file(mark[0])) for mark in marks}
        subprocess.run([*command, *inputs], check=True, capture_output=True)
        return {"seconds": time.monotonic() - began}


def main() -> None:
    parser = runs.parser(__doc__, "supervision")  # It shares those runs.
    parser.set_defaults(seeds=1)
    flags = parser.parse_args()
    splits = {"workout open": supervision.WORKOUT_UNKNOWN}
    splits |= {f"hapt open {n}": unknown for n, unknown in enumerate(runs.HAPT_SPLITS)}
    rows = collections.defaultdict(list)
    for name in ("workout", "room"):
        rows[f"{name} by name"].append(by_name(DataSet(flags.data / name)))
    for row, unknown in splits.items():
        data, held_out = DataSet(flags.data / row.split()[0]), unknown.split(",")
        for seed in range(flags.seeds):
            overrides = supervision.paths(data.folder, "tags") | {"data.unknown": unknown}
            job = runs.Job(row, f"seed{seed}", "custom", overrides | {"seed": seed})
            if not runs.run_all([job], flags):
                continue
            old = owtal_jax.Localizer.load(model := runs.workdir(job, flags))
            found = [old.predict(data.file(video.id), all=True) for video in data.test]
            before = mean_ap(found, data.test, old.classes)
            if row == "workout open":
                rows["workout guesses"].append(guesses(data, model, held_out))
                rows["at true bounds"].append(guesses_at_true_bounds(data, model, held_out))
            rows[f"{row}, command"].append(command_seconds(data, model, data.draw(held_out, 3, 0)))
            for count in (1, 3):
                draws = (data.draw(held_out, count, draw) for draw in range(DRAWS))
                rows[f"{row}, {count} each"] += [lesson(data, old, d, before) for d in draws]
    runs.print_table(rows, list({key: 0 for own in rows.values() for key in own[0]}))


if __name__ == "__main__":
    main()
