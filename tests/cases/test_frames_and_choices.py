"""Frames are each video's own, and no reader drops or splits labels in silence."""

import json
import pathlib

import numpy as np
import pytest

import grounding_jax
import owtal_jax
from grounding_jax.grounding import predictions_file
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import LabelOptions, read_queries, read_videos, stored
from owtal_jax.core.annotations.records import Segment
from owtal_jax.core.config.options import DataOptions
from owtal_jax.core.errors import InputError
from owtal_jax.core.features import frames
from owtal_jax.core.features.splits import read_train_and_test
from owtal_jax.localization.few_shot import examples

RELEASED = pathlib.Path(__file__).parents[1] / "released/format1"


@pytest.fixture
def cases(reference):
    return reference / "cases/second"


def marks(path, columns=None, **options):
    found = read_videos([path], options=LabelOptions.parse(columns, **options))
    return {video.id: video.segments for video in found}


def saved(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def labelled(cases, **settings):
    paths = {"features": (str(cases / "rates/videos"),), "test_subsets": ()}
    data = DataOptions(annotations=(str(cases / "rates/labels"),), **paths, **settings)
    return read_train_and_test(data, read_videos, 0)


def test_rates(cases):
    videos = labelled(cases).train
    assert [[(s.start_s, s.end_s) for s in v.segments] for v in videos] == [[(4, 5)]] * 5
    with pytest.raises(InputError, match=r"data\.fps is 30, but video 'clip_\d' has 25 frames"):
        labelled(cases, fps=30)
    assert len({video.segments for video in labelled(cases, columns="unit=30fps").train}) == 2


def test_teaching_counts_the_videos_frames(cases):
    inputs = {path.stem: path for path in (cases / "rates/videos").iterdir()}
    videos = examples.read(cases / "rates/labels", inputs, None, LabelOptions())
    assert {(s.start_s, s.end_s) for video in videos for s in video.segments} == {(4, 5)}


def test_evaluate_takes_frames_from_the_videos_or_the_run(cases, tmp_path):
    run, labels = labelled(cases), cases / "rates/labels"
    hit = {"segment": [4, 5], "label": run.train[0].labels[0], "score": 1}
    results = {"results": {video.id: [hit] for video in run.train}}
    found = saved(tmp_path, "found.json", json.dumps(results))
    with pytest.raises(InputError, match=r"not at hand.*--videos"):
        owtal_jax.evaluate(found, labels)
    metrics = owtal_jax.evaluate(found, labels, tiou=[0.99], videos=cases / "rates/videos")
    assert metrics["mAP"]["avg"] == 100
    options = stored.restore(json.loads(json.dumps(run.reading)), "", (), None, None, None)
    assert read_videos([labels], options=options) == run.train


def test_a_variable_rate_and_the_mapping_travel_with_the_predictions(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).uniform(0.02, 0.2, 99)])
    labels, columns = saved(tmp_path, "q.txt", "a 10 60##he runs"), "unit=frames"
    rename = saved(tmp_path, "r.csv", "from,to\nhe runs,he jogs")
    frames_of = frames.finder(str, lambda _: times)
    options = LabelOptions.parse(columns, frames_of=frames_of, rename=rename)
    (query,) = read_queries([labels], options=options)
    assert (query.text, query.moments[0]) == ("he jogs", pytest.approx(times[[10, 60]], abs=1e-6))
    answers = {0: Answer(np.array([[*query.moments[0], 1.0]]), None, 15.0)}
    found, reading = tmp_path / "found.jsonl", stored.store(columns, options)
    predictions_file.write_predictions(found, [query], answers, reading=reading)
    rename.unlink()
    assert grounding_jax.evaluate(found, labels)["R@1"]["0.7"] == 100


def test_a_label_for_each_frame_must_fit_the_video(cases):
    path, frames_of = cases / "deepethogram_imported", lambda _: np.arange(1001) / 25
    with pytest.raises(InputError, match="labels 80 frames, but video 'clip_0' has 1,000"):
        marks(path, frames_of=frames_of)
    assert marks(path, "unit=2fps", frames_of=frames_of) == marks(cases / "truth.csv")


def test_label_studio_timeline(cases):
    path = cases / "label_studio_timeline.json"
    assert marks(path, frames_of=lambda _: np.arange(961) / 24) == marks(cases / "truth.csv")
    with pytest.raises(InputError, match=r"no frame rate.*data\.fps"):
        marks(path)


def test_elan_one_remark(cases):
    wanted = {Segment(4, 9.5, "groom"), Segment(12, 14, "groom"), Segment(20, 24, "rear")}
    assert {*marks(cases / "elan_one_remark.eaf")["clip_0"]} == wanted | {Segment(30, 33, "unsure")}


def test_cvat_attribute(cases):
    with pytest.raises(InputError, match="label=action"):
        marks(cases / "cvat_attribute", fps=2)
    assert marks(cases / "cvat_attribute", "label=action", fps=2) == marks(cases / "truth.csv")


def test_cvat_job(cases):
    (video,) = read_videos([cases / "cvat_job"], options=LabelOptions(fps=2))
    assert video.is_partial and video.segments == (Segment(20, 24, "rear"),)


def test_deepethogram_imported(cases):
    assert marks(cases / "deepethogram_imported", fps=2) == marks(cases / "truth.csv")


def test_youcook2_and_coin(cases):
    truth = marks(cases / "truth.csv")
    assert marks(cases / "coin.json") == truth
    assert [(q.video, q.text, *q.moments) for q in read_queries([cases / "youcook2.json"])] == [
        (video, f"the animal does {s.label}", (s.start_s, s.end_s))
        for video, own in truth.items()
        for s in own
    ]
    with pytest.raises(InputError, match="for grounding_jax"):
        marks(cases / "youcook2.json")


def test_rolling(cases, tmp_path):
    assert [(q.text, *q.moments) for q in read_queries([cases / "rolling"])] == [
        ("chop the onion", (0.5, 3)),
        ("heat the pan", (3, 6)),
    ]
    texts = ["one", "one\ntwo", "two\nthree"]
    cues = (f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{x}\n\n" for n, x in enumerate(texts))
    with pytest.raises(InputError, match="rolling captions"):
        read_queries([saved(tmp_path, "a.srt", "".join(cues))])


def test_classes_that_differ_in_case_are_merged_or_kept_by_the_user(tmp_path):
    labels = saved(tmp_path, "l.csv", "video,start,end,label\na,1,2,Run\nb,3,4,run\nc,5,6,blur")
    with pytest.raises(InputError, match=r"Run and run.*data\.rename"):
        marks(labels)

    def classes(rows):
        options = LabelOptions(rename=saved(tmp_path, "r.csv", f"from,to\n{rows}"))
        found = read_videos([labels], options=options)
        assert all(v.labels == tuple(s.label for s in v.segments) for v in found)
        return [video.labels for video in found]

    assert classes("Run,run\nblur,") == [("run",), ("run",), ()]
    assert classes("Run,Run\nrun,run") == [("Run",), ("run",), ("blur",)]
    for rows, message in (("Run,a\nRun,b", "both 'a' and 'b'"), ("Run,run\nrun,a", "final name")):
        with pytest.raises(InputError, match=message):
            classes(rows)


def test_the_test_file_may_not_spell_a_class_otherwise(tmp_path):
    train, test = (
        saved(tmp_path, f"{n}.csv", f"video,label\nv{n},{x}") for n, x in enumerate("Aa")
    )
    paths = {"annotations": (str(train),), "test_annotations": (str(test),)}
    data = DataOptions(features=(str(RELEASED / "features"),), **paths)
    with pytest.raises(InputError, match="A and a"):
        read_train_and_test(data, read_videos, 0)


def test_teaching_a_known_class_in_another_case_is_refused():
    localizer = owtal_jax.Localizer.load(RELEASED / "cell")
    with pytest.raises(InputError, match="differ only in letter case"):
        localizer.teach([("v0", 1, 3, localizer.classes[0].swapcase())], RELEASED / "features")
