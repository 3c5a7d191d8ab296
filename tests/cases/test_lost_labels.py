"""Ids keep their folder, and no default drops a label, a test video or a false alarm."""

import json
import shutil
import sys

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding import config as grounding_config
from grounding_jax.grounding import data as grounding_data
from owtal_jax import InputError, extract
from owtal_jax.core.features.formats import extracted, video_files
from owtal_jax.core.features.sources import FeatureSource
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset
from tests.helpers import recipe
from tests.test_released import HALF_DONE, RELEASED, assert_same_answers, enter_half_done, train


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def make(tmp_path):
    """Makes files. An .npy has 10 rows of its own, and any other is empty."""
    rng = np.random.default_rng(0)

    def make(*names):
        for file in (tmp_path / name for name in names):
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, rng.random((10, 6))) if file.suffix == ".npy" else file.touch()

    return make


def table(rows, path="t.csv", header="video,start,end,label"):
    with open(path, "w") as file:
        file.write("\n".join([header, *rows]))
    return path


def overrides(data):
    usual = {"features": "f", "annotations": "t.csv", "stride_s": 0.5, "test_subsets": ""}
    return {f"data.{key}": value for key, value in (usual | data).items()}


def actions(**data):
    return load_dataset(Settings.of(recipe("custom", overrides(data))), use_shards=False)


def sentences(name="custom_grounding", **data):
    config = recipe(name, overrides(data) | {"language.required": False}, "grounding_jax")
    return grounding_data.load_dataset(grounding_config.Settings.of(config), use_shards=False)


TASKS = pytest.mark.parametrize(("load", "kind"), [(actions, "label"), (sentences, "query")])


@pytest.mark.parametrize("suffix", [".mp4", ".mts", ".npy"])
def test_a_name_with_a_folder_never_matches_a_file_in_another(make, suffix, tmp_path):
    make(f"all/day2/clip{suffix}", f"all/day1/a{suffix}", f"all/day2/a{suffix}")
    source = FeatureSource(["all"])
    assert source.ids == ("day1/a", "day2/a", "day2/clip")
    assert [source.find(name) for name in ("day1/clip.mp4", "a.mp4")] == [None, None]
    for name in ("clip", "./day2/clip", "../all/day2/clip.mp4", f"{tmp_path}/all/day2/clip.mp4"):
        assert source.find(name) == "day2/clip"
    one_day = FeatureSource(["all/day2"])
    for name in ("day1/a.mp4", "../day1/a.mp4", f"{tmp_path}/all/day1/a.mp4"):
        assert one_day.find(name) is None
        assert one_day.find(name.replace("day1", "day2")) == "a"
    assert one_day.find("C:\\elsewhere\\a.mp4") == "a"


def test_features_stand_for_the_videos_of_another_folder(make):
    make("videos/a.mp4", "f/a.npy")
    assert FeatureSource(["f"]).find("videos/a.mp4") == "a"


@TASKS
def test_rows_and_files_pair_off_or_are_refused(load, kind, make):
    make("f/day1/a.npy", "f/day2/a.npy", "f/b.npy")
    table(["a,1,2,run"], header=f"video,start,end,{kind}")
    with pytest.raises(InputError, match="'a' could be several videos of f: day1/a, day2/a"):
        load(skip_missing=True)
    table(["x/b,1,2,run", "y/b,1,2,run"], header=f"video,start,end,{kind}")
    with pytest.raises(InputError, match="could be 'x/b' or 'y/b'"):
        load()


@TASKS
def test_a_tables_paths_may_start_at_its_own_folder(load, kind, make):
    make("f/day1/a.npy", "f/day2/a.npy")
    for day, row in (("day1", "a.mp4,1,2,run"), ("day2", "./a.mp4,3,4,run")):
        table([row], f"f/{day}/t.csv", f"video,start,end,{kind}")
    assert list(load(annotations="f/day1/t.csv,f/day2/t.csv").train.corpus.keys) == [
        "day1/a",
        "day2/a",
    ]


def test_evaluate_reads_paths_from_each_tables_folder(make, tmp_path):
    make("day1/.keep", "day2/.keep")
    tables = [table(["a,1,2,run"], "day1/t.csv"), table(["a,3,4,run"], "day2/t.csv")]
    spans = {"day1/a": [1, 2], "day2/a": [3, 4]}
    results = {v: [{"label": "run", "score": 1, "segment": span}] for v, span in spans.items()}
    (found := tmp_path / "found.json").write_text(json.dumps({"results": results}))
    assert owtal_jax.evaluate(found, tables)["mAP"]["avg"] == 100


def test_extract_moves_what_a_release_left_without_its_folder(tmp_path, monkeypatch, capsys):
    shutil.copytree(RELEASED / "video1", tmp_path, dirs_exist_ok=True)
    (day := tmp_path / "videos/day1").mkdir(parents=True)
    shutil.move("v0.mp4", day)
    stored = (flat := tmp_path / "features/v0.npz").read_bytes()
    assert FeatureSource(["features"]).find("day1/v0.mp4") == "v0"
    stamp = extracted.read_record(flat).stamp
    monkeypatch.setattr(video_files, "stamp", lambda _: stamp)  # Git does not keep a file's time.
    flags = ["videos", "--output=features", "--extractor=facebook/dinov2-small"]
    monkeypatch.setattr(sys, "argv", ["extract", *flags])
    extract.main()
    assert "Extracted 0 videos" in capsys.readouterr().out
    assert FeatureSource(["features"]).ids == ("day1/v0",)
    assert (tmp_path / "features/day1/v0.npz").read_bytes() == stored


@pytest.mark.slow
@pytest.mark.parametrize("task", [owtal_jax, grounding_jax])
def test_a_released_run_on_nested_folders_resumes_and_names_its_videos(
    task, tmp_path, monkeypatch, caplog, exact_products
):
    name = next(n for n, r in HALF_DONE.items() if "a5494ef" in n and r["task"] == task.__name__)
    run, finished = enter_half_done(name, tmp_path, monkeypatch)
    folder = tmp_path / name.split("/")[0]
    (nested := folder / "features/day1").mkdir()
    for file in list(folder.glob("features/*.npy")):
        shutil.move(file, nested)
    with caplog.at_level("INFO"):
        train(monkeypatch, finished["task"], finished["arguments"])
    assert "Resuming from step" in caplog.text
    (found,) = (folder / run).glob("predictions.json*")
    if task is owtal_jax:
        videos, labels, key = json.loads(found.read_text())["results"], "actions.json", "mAP"
    else:
        videos = [json.loads(line)["vid"] for line in found.read_text().splitlines()]
        labels, key = "queries.jsonl", "R@1"
    assert {video.split("/")[0] for video in videos} == {"day1"}
    metrics = json.loads((folder / run / "metrics.json").read_text())
    assert_same_answers([task.evaluate(found, labels)[key]], [metrics[key]])


@TASKS
@pytest.mark.parametrize("times", ["6,9", "5,5.4"])
def test_times_outside_their_video_stop_training(load, kind, times, make):
    make(*(f"f/{name}.npy" for name in "abc"))
    table([*(f"{v},1,2,run" for v in "abc"), f"c,{times},sit"], header=f"video,start,end,{kind}")
    with pytest.raises(InputError, match=r"outside the.* video.*c \(.*data\.skip_unusable=true"):
        load()
    assert load(skip_unusable=True).train.corpus


@pytest.mark.parametrize("name", ["charades", "activitynet_captions"])
def test_the_papers_recipes_go_on_past_their_benchmarks_flaws(name, make):
    make(*(f"f/{video}.npy" for video in "abc"))
    with open("t.txt", "w") as file:
        file.write("a 1 2##he runs\na 3 1##he sits\nb 1 2##he runs\nb 6 9##he sits\nc 1 2##he runs")
    dataset = sentences(name, annotations="t.txt", test_annotations="", durations="")
    assert len(dataset.train.examples[0]) + len(dataset.held_out.examples[0]) == 3


@TASKS
@pytest.mark.parametrize("is_absent", [True, False])
def test_a_test_video_that_cannot_be_read_stops_training(load, kind, is_absent, make):
    make(*(f"f/{name}.npy" for name in "abc"))
    if not is_absent:
        np.save("f/d.npy", np.zeros((0, 6)))
    rows = ["a,1,2,run,train", "b,1,2,run,train", "c,1,2,run,test", "d,1,2,run,test"]
    table(rows, header=f"video,start,end,{kind},subset")
    with pytest.raises(InputError, match=r"videos: d\..*data\.skip_missing=true"):
        load(test_subsets="test")
    assert list(load(test_subsets="test", skip_missing=True).test.corpus.keys) == ["c"]


@TASKS
def test_rows_with_no_subset_are_not_dropped(load, kind, make):
    make("f/a.npy", "f/b.npy")
    table(["a,1,2,run,train"], header=f"video,start,end,{kind},subset")
    table(["b,1,2,run"], "more.csv", header=f"video,start,end,{kind}")
    with pytest.raises(InputError, match=r"no subset for 1 video: b\..*skip_unusable"):
        load(annotations="t.csv,more.csv")


def test_a_test_folders_videos_with_no_row_are_decided_by_the_user(make):
    make("f/a.npy", "f/b.npy", "g/c.npy", "g/d.npy", "g/e.npy")
    table(["a,1,2,run", "b,1,2,run"])
    table(["c,1,2,run,test", "e,1,2,run,val"], "u.csv", "video,start,end,label,subset")
    data = {"test_features": "g", "test_annotations": "u.csv", "test_subsets": "test"}
    with pytest.raises(InputError, match=r"1 video with no row.*: d\..*data\.unlisted=empty"):
        actions(**data)
    for unlisted, wanted in (("skip", {"c": False}), ("empty", {"c": False, "d": True})):
        tested = actions(**data, unlisted=unlisted).test.videos
        assert {video.id: video.is_empty for video in tested} == wanted


def test_false_alarms_in_videos_with_no_row(reference):
    cases = reference / "cases/second"
    paths = cases / "false_alarms.predictions.json", cases / "truth.csv"
    with pytest.raises(InputError, match=r"empty_0, empty_1.*--unlisted=empty.*--unlisted=skip"):
        owtal_jax.evaluate(*paths)
    assert owtal_jax.evaluate(*paths, unlisted="empty")["mAP"]["avg"] == pytest.approx(50)
    assert owtal_jax.evaluate(*paths, unlisted="skip")["mAP"]["avg"] == 100
    with pytest.raises(InputError, match="unlisted is 'emty'"):
        owtal_jax.evaluate(*paths, unlisted="emty")


@pytest.mark.parametrize("row", ["b,5,6,run,train,yes", "b,,,,test,no"])
def test_videos_of_other_subsets_and_unchecked_ones_need_no_flag(row, tmp_path):
    table(["a,1,2,run,test,yes", row], header="video,start,end,label,subset,fully_checked")
    results = {video: [{"label": "run", "score": 1, "segment": [1, 2]}] for video in "ab"}
    (found := tmp_path / "found.json").write_text(json.dumps({"results": results}))
    for unlisted in (None, "empty"):
        assert owtal_jax.evaluate(found, "t.csv", unlisted=unlisted)["mAP"]["avg"] == 100
