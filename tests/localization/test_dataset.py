import json

import numpy as np
import pytest

from owtal_jax import InputError
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset
from owtal_jax.localization.models.cell.method import Cell
from tests.helpers import recipe

TRAIN = {"v1": ["a"], "v2": ["a", "b"], "v3": ["b", "new"], "v4": ["new"], "v5": []}


@pytest.fixture
def load(tmp_path):
    def load(overrides, train=TRAIN):
        database = {name: {"subset": "train", "labels": labels} for name, labels in train.items()}
        database["t"] = {"subset": "test", "annotations": [{"label": "a", "segment": [0, 1]}]}
        for index, name in enumerate(database):
            np.save(tmp_path / name, np.random.default_rng(index).random((5, 6)))
        (tmp_path / "a.json").write_text(json.dumps({"database": database}))
        paths = {
            "data.features": tmp_path,
            "data.annotations": tmp_path / "a.json",
            "data.stride_s": 1,
        }
        return load_dataset(Settings.of(recipe("custom", paths | overrides)), use_shards=False)

    return load


def test_videos_with_an_unknown_class_are_left_out_or_cut_down(load, caplog):
    dataset = load({"data.unknown": "new", "method": "cell", "calibration.held_out": 0})
    assert [video.id for video in dataset.train.videos] == ["v1", "v2"]
    assert "1 classes have one training video" in caplog.text
    assert "1 training videos with no label" in caplog.text
    dataset = load(
        {
            "data.unknown": "new",
            "data.keep_mixed": True,
            "method": "cell",
            "calibration.held_out": 0,
        }
    )
    assert dataset.train.labels(dataset.classes).tolist() == [[1, 0], [1, 1], [0, 1]]


def test_a_method_may_learn_from_videos_with_no_action(load, monkeypatch, caplog):
    monkeypatch.setattr(Cell, "learns_from_empty", True)
    empty = {f"e{at}": [] for at in range(3)}
    overrides = {"data.unknown": "new", "method": "cell", "calibration.held_out": 0.4}
    dataset = load(overrides, TRAIN | empty)
    for split in (dataset.train, dataset.held_out):
        assert 0 in split.labels(dataset.classes).sum(axis=1)
    used = {video.id for video in (*dataset.train.videos, *dataset.held_out.videos)}
    assert used == {"v1", "v2", "v5", *empty}
    assert "no label" not in caplog.text


def test_a_lone_source_gets_a_second_stream(load):
    assert load({}).shape.stream_widths == (6, 6)
    assert load({"data.streams": 2}).shape.stream_widths == (3, 3)


@pytest.mark.parametrize("backbone", ["co2net", "asmloc"])
def test_the_papers_backbones_get_the_change_only_if_asked(load, backbone):
    chosen = {"backbone": backbone, "method": "cell"}
    assert load(chosen).shape.stream_widths == (6,)
    assert load(chosen | {"data.with_change": True}).shape.stream_widths == (6, 6)


def test_mistakes_are_found_before_training(load):
    with pytest.raises(InputError, match="Did you mean 'new'"):
        load({"data.unknown": "neww"})
    with pytest.raises(InputError, match="may not be called 'Unknown'"):
        load({}, TRAIN | {"v1": ["Unknown"]})
    with pytest.raises(InputError, match="cannot be turned into seconds"):
        load({"data.stride_s": None})


def test_a_wrong_stride_a_stray_subset_and_a_misspelt_class_are_reported(load, tmp_path, caplog):
    caplog.set_level("INFO")
    load({})
    document = json.loads((tmp_path / "a.json").read_text())
    document["database"]["v4"]["subset"] = "trian"
    document["database"]["t"] |= {"duration": 50, "labels": ["New"]}
    (tmp_path / "b.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match="New and new"):
        load({"data.annotations": tmp_path / "b.json"})
    (tmp_path / "b.json").write_text(json.dumps(document).replace("New", "neww"))
    load({"data.annotations": tmp_path / "b.json"})
    for words in ("stride_s=10", "trian (1)", "'neww' (is it 'new'?)"):
        assert words in caplog.text
    (tmp_path / "b.json").write_text(json.dumps(document).replace('"annotations"', '"anotations"'))
    with pytest.raises(InputError, match="Did you mean 'annotations'"):
        load({"data.annotations": tmp_path / "b.json"})
