"""From a spreadsheet with no subsets to the test set, its scores and `check`."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import grounding_jax.grounding.config
import grounding_jax.grounding.data
from grounding_jax import evaluate as grounding_evaluate
from grounding_jax.grounding import metrics as grounding_metrics
from grounding_jax.grounding import predictions_file as grounding_file
from grounding_jax.grounding.types import Answer
from owtal_jax import evaluate
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.summary import describe_near_duplicates
from owtal_jax.localization.config import Settings
from owtal_jax.localization.data import load_dataset
from owtal_jax.localization.metrics import Scoring, format_metrics, score
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.summary import summarise
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction
from tests.helpers import recipe

NOTHING = Detections.join([])
TAGS = {f"v{at:02}": ("run", "sit", "run; sit", "")[at % 4] for at in range(20)}


@pytest.fixture
def flags(tmp_path):
    (tmp_path / "features").mkdir()
    for at, name in enumerate(TAGS):
        np.save(tmp_path / "features" / name, np.random.default_rng(at).random((5, 6)))
    rows = [f"{name}.mp4,{tag}" for name, tag in TAGS.items()]
    (tmp_path / "tags.csv").write_text("\n".join(["video,label", *rows]))
    paths = {"data.features": tmp_path / "features", "data.annotations": tmp_path / "tags.csv"}
    return paths | {"data.stride_s": 1, "method": "softmax"}


def load(flags):
    return load_dataset(Settings.of(recipe("custom", flags)), use_shards=False)


def test_a_seeded_fifth_of_the_videos_with_files_is_the_test_set(flags):
    def tested(**changes):
        return {video.id: video.labels for video in load(flags | changes).test.videos}

    first = tested()
    assert sorted(first.values()) == [(), ("run",), ("run", "sit"), ("sit",)]
    assert first.keys().isdisjoint(video.id for video in load(flags).train.videos)
    assert tested(seed=1).keys() != first.keys()
    assert not tested(**{"data.test_subsets": ""})
    header, *rows = flags["data.annotations"].read_text().split("\n")
    lost = [f"lost{at},run" for at in range(30)]
    flags["data.annotations"].write_text("\n".join([header, *lost, *rows[::-1]]))
    assert tested(**{"data.skip_missing": True}) == first


def test_evaluate_scores_only_the_drawn_videos(flags, tmp_path):
    test, rng = load(flags).test.videos, np.random.default_rng(0)
    said = {video.id: VideoPrediction(NOTHING, (), rng.random(2)) for video in test}
    run = Predictions(("run", "sit"), said, scoring={"subsets": ["test"]})
    write_predictions(tmp_path / "p.json", run)
    metrics = evaluate(str(tmp_path / "p.json"), [str(flags["data.annotations"])])
    assert metrics == json.loads(json.dumps(score(run, test, Scoring())))
    assert metrics["videos"] == 4


def test_grounding_holds_out_whole_videos_and_evaluate_agrees(flags, tmp_path):
    rows = [
        f"{name},{at},{at + 2},a person {verb}" for name in TAGS for at, verb in enumerate("xy")
    ]
    flags["data.annotations"].write_text("\n".join(["video,start,end,query", *rows]))
    config = recipe("custom_grounding", flags | {"method": "denet"}, "grounding_jax")
    dataset = grounding_jax.grounding.data.load_dataset(
        grounding_jax.grounding.config.Settings.of(config), False
    )
    queries = dataset.test.queries
    assert (len(queries), len(dataset.test.corpus)) == (8, 4)
    answers = {query.id: Answer(np.array([[0, 2, 1.0]]), None, 5.0) for query in queries}
    path = str(tmp_path / "p.jsonl")
    grounding_file.write_predictions(path, queries, answers, skipped=dataset.skipped_tests)
    metrics = grounding_evaluate(path, [str(flags["data.annotations"])])
    assert metrics == grounding_metrics.score(answers, queries)


def test_a_test_set_with_no_action_is_refused_before_training(flags):
    flags["data.annotations"].write_text("video,label,subset\nv00,run,train\nv01,,test")
    with pytest.raises(InputError, match="None of the 1 test videos has a label"):
        load(flags)


def test_check_lists_what_does_not_fit(flags):
    text = flags["data.annotations"].read_text()
    flags["data.annotations"].write_text(text.replace("v00.mp4,run", "v0.mp4,running"))
    flags["data.skip_missing"] = True
    printed = "\n".join(summarise(Settings.of(recipe("custom", flags))))
    for line in (
        "features (1): v00",
        "that fit (1): v0\n",
        "'run' (9) and 'running' (1)",
        "Test videos",
    ):
        assert line in printed


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("high_jump", "High Jump", True),
        ("run", "running", True),
        ("wave", "waving", True),
        ("jump", "jmup", True),
        ("climbing", "climbng", True),
        ("exercise 1", "exercise 2", False),
        ("walk", "talk", False),
        ("sit_to_stand", "stand_to_sit", False),
    ],
)
def test_near_duplicate_tags(one, other, alike):
    assert bool(describe_near_duplicates({one: 1, other: 1})) == alike


@settings(max_examples=30)
@given(st.lists(st.tuples(st.sampled_from(["a", "new", ""]), *[st.integers(0, 3)] * 2)))
def test_video_level_ap_is_scikit_learns(rows):
    rows = [("a", 1, 1), ("new", 2, 2), *rows]
    videos = [Video(f"v{at}", labels=(row[0],) * bool(row[0])) for at, row in enumerate(rows)]
    said = {
        video.id: VideoPrediction(NOTHING, (), np.array([0, known]), novelty)
        for video, (_, known, novelty) in zip(videos, rows, strict=True)
    }
    metrics = score(Predictions(("unseen", "a"), said), videos, Scoring())
    tags, known, novelty = map(np.array, zip(*rows, strict=True))
    expected = {
        name: pytest.approx(
            {"AP": 100 * average_precision_score(truth, scores), "chance": 100 * truth.mean()}
        )
        for name, truth, scores in (("a", tags == "a", known), ("unknown", tags == "new", novelty))
    }
    assert metrics["video_AP"] == {"mean": expected["a"], "per_class": expected}
    assert metrics["video"]["floor"] == pytest.approx(100 * np.mean(tags != "new"))
    assert "mAP" not in metrics and "Video-level AP" in format_metrics(metrics)


def test_a_detection_is_wrong_in_an_empty_video_but_not_in_a_tagged_one(caplog):
    def found(value):
        return VideoPrediction(Detections(np.array([0]), np.array([[0.0, 2]]), np.array([value])))

    run = Predictions(("run",), {"a": found(0.5), "b": found(0.9)})
    timed = Video("a", labels=("run",), segments=(Segment(0, 2, "run"),))
    assert score(run, [timed, Video("b")], Scoring())["mAP"]["avg"] == 50
    assert score(run, [timed, Video("b", labels=("run",))], Scoring())["mAP"]["avg"] == 100
    assert "left out of mAP: b" in caplog.text
    tags = [dataclasses.replace(timed, segments=()), Video("b")]  # Ranked by the best detection.
    assert score(run, tags, Scoring())["video_AP"]["mean"] == {"AP": 50, "chance": 50}
