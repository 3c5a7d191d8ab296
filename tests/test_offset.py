"""Features whose first row is not at the start: every time moves by the offset, and no more."""

import json
import pathlib
import shutil

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding import config as grounding_config
from grounding_jax.grounding import data as grounding_data
from owtal_jax.core.features.clips import Inputs, one_clip
from owtal_jax.core.language import pipelines
from owtal_jax.core.timebase import Timebase
from owtal_jax.localization import config as localization_config
from owtal_jax.localization import data as localization_data
from owtal_jax.localization.predictor import predict_videos

RELEASED = pathlib.Path(__file__).with_name("released")
VIDEO = RELEASED / "format1/features/v0.npy"
OFFSET_S = 2.25


def test_rows_and_seconds():
    by_stride, by_duration = Timebase.of(4, 0.5, 2.9, "a", 1), Timebase.of(4, None, 3, "a", 1)
    assert by_stride.seconds(np.array([-1, 0, 1, 4])).tolist() == [1, 1, 1.5, 2.9]
    assert by_duration.rows(np.array([0, 1, 2, 9])).tolist() == [0, 0, 2, 4]
    for offset_s in (3, -1, np.nan):
        with pytest.raises(owtal_jax.InputError, match="offset"):
            Timebase.of(4, None, 3, "a", offset_s)


def later(value, key=None):
    """Annotations with every time and duration moved by the offset."""
    if isinstance(value, dict):
        return {name: later(part, name) for name, part in value.items()}
    if isinstance(value, list):
        return [later(part, key) for part in value]
    return value + OFFSET_S if key in ("segment", "duration", "relevant_windows") else value


def config_of(package, run, offset_s):
    """That of a released run in the current folder, whose labels it moves."""
    config = package.default_config()
    stored = json.loads(pathlib.Path(run, "config.json").read_text())["config"]
    config.update_from_flattened_dict(stored | {"data.offset_s": offset_s})
    if offset_s:
        text = (path := pathlib.Path(stored["data.annotations"])).read_text()
        parts = text.splitlines() if path.suffix == ".jsonl" else [text]
        path.write_text("\n".join(json.dumps(later(json.loads(part))) for part in parts))
    return config


@pytest.fixture
def enter(tmp_path, monkeypatch):
    monkeypatch.setattr(pipelines, "find_english", lambda: None)
    return lambda name: monkeypatch.chdir(shutil.copytree(RELEASED / name, tmp_path / name))


def test_localization_targets_are_the_same_rows(enter):
    enter("exemplar1")
    times = []
    for offset_s in (0.0, OFFSET_S):
        settings = localization_config.Settings.of(config_of(owtal_jax, "exemplar", offset_s))
        dataset = localization_data.load_dataset(settings, use_shards=False)
        times.append(np.concatenate([t.segments for t in dataset.train.times(dataset.classes)]))
    assert times[0].size
    np.testing.assert_allclose(*times, atol=1e-9)


def test_grounding_targets_are_the_same_shares(enter):
    enter("format1")
    shares = []
    for offset_s in (0.0, OFFSET_S):
        settings = grounding_config.Settings.of(config_of(grounding_jax, "denet_span", offset_s))
        shares.append(grounding_data.load_dataset(settings, use_shards=False).train.examples[1])
    np.testing.assert_allclose(*shares, atol=1e-9)


def test_a_run_keeps_its_offset_and_scores_the_same(enter):
    enter("format1")
    before = json.loads(pathlib.Path("cell_segment/metrics.json").read_text())
    config = config_of(owtal_jax, "cell_segment", OFFSET_S)
    metrics = owtal_jax.train_and_evaluate(config, "cell_segment")
    assert metrics["mAP"] == pytest.approx(before["mAP"], abs=1e-3)
    assert owtal_jax.evaluate("cell_segment/predictions.json", "actions.json") == metrics
    saved = json.loads(pathlib.Path("cell_segment/model/model.json").read_text())
    assert saved["features"]["offset_s"] == OFFSET_S


def test_predictions_move_by_the_offset():
    localizer = owtal_jax.Localizer.load(RELEASED / "offset3/cell_segment")
    grounder = grounding_jax.Grounder.load(RELEASED / "offset3/denet_span")
    for predict in (
        lambda **times: localizer.predict(VIDEO, all=True, **times),
        lambda **times: grounder.predict(VIDEO, "someone waves", **times),
    ):
        plain, moved = (
            [(one.start_s, one.end_s) for one in predict(offset_s=s)] for s in (0, None)
        )
        np.testing.assert_allclose(np.add(plain, OFFSET_S), moved, atol=2e-4)
    found, _, _ = predict_videos(localizer, Inputs([str(VIDEO)], offset_s=9), None, all=True)
    assert found.offset_s == 9 <= found.videos["v0"].detections.bounds.min()


def test_a_released_model_warns_of_another_scale(caplog):
    features = owtal_jax.Localizer.load(RELEASED / "format1/cell")._model.features
    one_clip(VIDEO, features, None, None)
    assert "root mean square" not in caplog.text
    one_clip(30 * np.load(VIDEO), features, None, None)
    assert "root mean square" in caplog.text
