"""A model of short clips that end with their falls, at 15 snippets a second, on other footage."""

import csv

import jax.export
import numpy as np
import pytest

from owtal_jax import Localizer, train_and_evaluate
from owtal_jax.localization.export import export
from owtal_jax.localization.loading import load_saved
from tests.helpers import recipe

RATE, WIDTH = 15, 16
FALL = 2 * np.eye(WIDTH)[0]


def footage(seconds, falls, rng):
    """A fall takes 2 s."""
    rows = rng.normal(0, 1, (round(seconds * RATE), WIDTH))
    for start_s in falls:
        rows[round(start_s * RATE) : round((start_s + 2) * RATE)] += FALL
    return rows.astype("f4")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("falls"), np.random.default_rng(0)
    (folder / "features").mkdir()
    table = [("video", "label", "start", "end")]
    for index, start_s in enumerate(rng.integers(3, 6, 30)):
        np.save(folder / f"features/v{index}", footage(start_s + 2, [start_s], rng))
        table.append((f"v{index}", "fall", start_s, start_s + 2))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(table)
    paths = {"data.features": folder / "features", "data.annotations": folder / "labels.csv"}
    settings = {"data.stride_s": 1 / RATE, "train.steps": 300, "snippet.pool": 3}
    train_and_evaluate(recipe("custom", paths | settings), folder / "run")
    return folder / "run"


@pytest.fixture(scope="module")
def falls(run):
    localizer = Localizer.load(run)

    def bounds(rows):
        found = [one for one in localizer.predict(rows) if one.label == "fall"]
        return np.reshape(sorted((one.start_s, one.end_s) for one in found), (-1, 2))

    return bounds


def test_a_cut_changes_nothing_away_from_it_and_creates_no_action(falls):
    rows = footage(60, [10, 40], np.random.default_rng(1))
    np.testing.assert_allclose(whole := falls(rows), [[10, 12], [40, 42]], atol=0.4)
    for cut in range(20 * RATE, 32 * RATE, 17):
        parts = np.vstack([falls(rows[:cut]), falls(rows[cut:]) + cut / RATE])
        np.testing.assert_allclose(parts, whole, atol=0.2)


def test_a_clip_of_the_action_alone_is_no_foreign_footage(falls):
    np.testing.assert_allclose(falls(footage(2, [0], np.random.default_rng(5))), [[0, 2]], atol=0.4)


def test_footage_unlike_all_training_gets_no_known_name(falls):
    rng = np.random.default_rng(2)
    for _ in range(5):
        scene = 3 * rng.normal(size=WIDTH)
        scene[0] = 4  # It lies far on the falls' side.
        assert not len(falls(footage(30, [], rng) + scene.astype("f4")))


def test_a_held_frame_of_an_action_is_no_action(falls):
    rng = np.random.default_rng(3)
    assert not len(falls(footage(2, [0], rng)[9] + 0.02 * footage(30, [], rng)))


def test_an_export_pools_as_the_model_does(run, tmp_path):
    model, rows = load_saved(run), footage(3.1, [1], np.random.default_rng(4))
    rows = model.features.prepare(rows, "")
    export(model, tmp_path / "out", "stablehlo")
    graph = jax.export.deserialize(bytearray((tmp_path / "out/network0.stablehlo").read_bytes()))
    padded = np.pad(rows, ((0, 7), (0, 0)), constant_values=9).astype("f4")
    found = graph.call(features=padded[None], valid=np.arange(len(padded))[None] < len(rows))
    wanted = model.score([rows])[0].activations.repeat(3, axis=0)
    np.testing.assert_allclose(found["activations"][0, : len(rows)], wanted[: len(rows)], atol=0.01)
