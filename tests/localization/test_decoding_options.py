"""Thresholds, curves, and settings of decoding that change without training."""

import csv
import itertools
import json
import pathlib
import shutil

import numpy as np
import pytest

from owtal_jax import InputError, Localizer, default_config, predict, train_and_evaluate
from owtal_jax.core.intervals import iou
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.types import Detections

RELEASED = pathlib.Path(__file__).parents[1] / "released"
EXEMPLAR, VIDEO = RELEASED / "exemplar1/exemplar", RELEASED / "exemplar1/features/v0.npy"
MODELS = [
    "exemplar1/exemplar",
    "taught2/taught",
    "format1/cell",
    "format1/asmloc",
    "offset3/cell_segment",
]


def test_a_lower_threshold_adds_only_beside_what_is_listed():
    rows = {
        "listed": (0, 0, 10, 0.5),
        "listed unknown": (2, 60, 70, 0.6),
        "better, but left out": (0, 80, 90, 0.9),
        "better, and overlapping": (0, 1, 11, 0.8),
        "touches its own class": (0, 9, 20, 0.4),
        "inside a rival": (1, 2, 9, 0.4),
        "inside the unknown": (1, 60, 69, 0.4),
        "beside a rival": (1, 8, 20, 0.3),
        "free": (0, 30, 40, 0.2),
        "inside a better addition": (1, 31, 39, 0.1),
        "too novel": (0, 45, 50, 0.4),
        "unknown": (2, 52, 58, 0.4),
    }
    names, (label, start, end, score) = np.array(list(rows)), np.array(list(rows.values())).T
    novelty, listed = (names == "too novel") * 1.0, np.char.startswith(names, "listed")
    found = Detections(label.astype(int), np.c_[start, end], score, novelty, listed=listed)

    def passing(*least):
        return names[listing.passing(found, np.array(least), 0.5)].tolist()

    sure = ["listed", "listed unknown", "better, but left out"]
    assert passing(0, 0, 0) == [*sure, "beside a rival", "free"]
    assert passing(0.25, 0.25, 0.25) == [*sure, "beside a rival"]
    assert passing(0, np.nan, np.nan) == [*sure, "free"]
    assert passing(0.55, 0.55, 0.55) == ["listed unknown"]
    assert 0 not in listing.nms(found, 0.5) and 0 in listing.nms(listing.listed_first(found), 0.5)


def test_a_share_is_refused_before_any_data_is_read(tmp_path):
    config = default_config()
    config.decoding.unknown = "0.1"
    with pytest.raises(InputError, match="cell has a fixed threshold"):
        train_and_evaluate(config, tmp_path / "run")
    with pytest.raises(InputError, match="cell has a fixed threshold"):
        Localizer.load(RELEASED / "format1/cell").predict(VIDEO, unknown=0.1)


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_takes_thresholds_and_gives_curves(name):
    localizer = Localizer.load(RELEASED / name)
    video, (first, *_) = localizer.encode(VIDEO), localizer.classes
    ranking = localizer.predict(video, all=True, unknown="off")
    listed, most = (localizer.predict(video, unknown="off", threshold=t) for t in (None, -9))
    assert {*listed} <= {*most} <= {*ranking}
    for one, other in itertools.combinations(most, 2):
        assert one.label != other.label or one.end_s <= other.start_s or other.end_s <= one.start_s
    for least in (one.score for one in most):
        kept = [one for one in most if one.score >= least]
        assert localizer.predict(video, unknown="off", threshold=least) == kept
    others = [one for one in localizer.predict(video) if one.label != first]
    assert localizer.predict(video, threshold={first: 9}) == others
    assert localizer.predict(video, threshold=9) == []

    rows, offset_s = len(np.load(VIDEO)), 2.25 if "offset" in name else 0
    np.testing.assert_allclose(video.times, offset_s + 0.25 + 0.5 * np.arange(rows))
    assert video.probabilities.shape == (rows, len(localizer.classes))
    assert 0 <= video.probabilities.min() < video.probabilities.max() <= 1


@pytest.mark.parametrize(
    ("threshold", "message"),
    [
        ("jmp=0.1", "Did you mean 'jump'"),
        ("high", "Give a score"),
        ("jump=1,jump=2", "twice"),
        (np.nan, "nan"),
    ],
)
def test_a_bad_threshold_is_named(threshold, message):
    with pytest.raises(InputError, match=message):
        Localizer.load(EXEMPLAR).predict(VIDEO, threshold=threshold)


def test_the_curves_files_hold_what_the_segments_were_cut_from(tmp_path, monkeypatch, capsys):
    (tmp_path / "in/day1").mkdir(parents=True)
    shutil.copy(VIDEO, tmp_path / "in/day1")

    def run(folder):
        flags = f"--model={EXEMPLAR} {tmp_path}/in --curves={folder} --threshold=jump=9,wave=0.05"
        monkeypatch.setattr("sys.argv", ["predict", *flags.split()])
        predict.main()

    for _ in range(2):
        run(tmp_path / "out")
    assert "jump" not in (printed := capsys.readouterr().out) and "wave" in printed
    header, *rows = csv.reader((file := tmp_path / "out/day1/v0.csv").read_text().splitlines())
    assert header == ["time", "jump", "wave"] and rows[0][0] == "0.25"
    localizer = Localizer.load(EXEMPLAR)
    smoothing = localizer._model.calibration["smoothing"]
    best = curves.of_classes(np.array(rows, float)[:, 2:], smoothing, 0).ranked().bounds[0] / 2
    found = localizer.predict(VIDEO, all=True)[0]
    np.testing.assert_allclose(best, [found.start_s, found.end_s], atol=1e-3)

    file.write_text("my notes")
    with pytest.raises(InputError, match="would overwrite"):
        run(tmp_path / "out")
    with pytest.raises(InputError, match="lies in the input"):
        run(tmp_path / "in/curves")
    assert file.read_text() == "my notes"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [("exemplar1/exemplar", {}), ("stopped-a5494ef/cell", {"co2net.class_threshold": 0.01})],
)
def test_a_run_is_scored_again_without_training(name, changes, tmp_path, monkeypatch):
    version, run = name.split("/")
    monkeypatch.chdir(shutil.copytree(RELEASED / version, tmp_path / version))
    config = default_config()
    config.update_from_flattened_dict(
        json.loads(pathlib.Path(run, "config.json").read_text())["config"]
    )
    train_and_evaluate(config, run)
    weights = sorted(pathlib.Path(run, "model").glob("network*"))  # Named by their contents.
    changes = changes | {
        "decoding.threshold": "9",
        "decoding.nms_iou": 0.1,
        "decoding.unknown": "off",
    }
    config.update_from_flattened_dict(changes)
    monkeypatch.delattr("owtal_jax.core.training.step.train_step")
    train_and_evaluate(config, run)
    assert sorted(pathlib.Path(run, "model").glob("network*")) == weights
    ranking = json.loads(pathlib.Path(run, "predictions.json").read_text())["results"]["v0"]
    assert ranking and not any(one["listed"] or one["label"] == "unknown" for one in ranking)
    for one, other in itertools.combinations(ranking, 2):
        assert one["label"] != other["label"] or iou(one["segment"], other["segment"]) < 0.1
    assert Localizer.load(run).predict("features/v0.npy") == []
