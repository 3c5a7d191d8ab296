import dataclasses
import json

import numpy as np
import pytest

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError
from owtal_jax.localization.metrics import Scoring, score
from owtal_jax.localization.predictions_file import read_predictions, write_predictions
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

ENTRY = {"label": "run", "score": 1, "segment": ["0", 2]}
TRUTH = [Video("a", segments=(Segment(0, 2, "run"), Segment(3, 4, "sit")))]


@pytest.fixture
def read(tmp_path):
    def read(*entries, **fields):
        path = tmp_path / "p.json"
        path.write_text(json.dumps({"results": {"a": entries}} | fields))
        return read_predictions(path)

    return read


def test_the_round_trip_is_exact(tmp_path):
    rng = np.random.default_rng(0)
    plain = Detections(np.array([2, 0]), rng.random((2, 2)), rng.random(2, np.float32))
    full = dataclasses.replace(plain, novelty=rng.random(2), known_label=np.array([1, 0]))
    videos = {
        "a": VideoPrediction(plain, (0, 2), rng.random(2, np.float32), np.float32(0.1), 3.5),
        "é": VideoPrediction(full, novelty=0.5),
        "empty": VideoPrediction(Detections.join([]), chosen=(1,)),
    }
    original = Predictions(("sit", "run"), videos, 0.25, 0.64, {"subsets": ["val"]})
    write_predictions(path := tmp_path / "p.json", original)
    np.testing.assert_equal(
        dataclasses.asdict(read_predictions(path)), dataclasses.asdict(original)
    )
    first = json.loads(path.read_text())["results"]["a"][0]
    assert (first["label"], first["novelty"]) == ("unknown", float(np.float32(0.1)))


def test_a_class_that_another_program_never_names_scores_zero(read):
    metrics = score(read(ENTRY | {"label": " run "}), TRUTH, Scoring())
    assert metrics["mAP"]["avg"] == 50
    assert "unknown_AP" not in metrics


def test_stray_labels_warn_or_stop(read, caplog):
    stray = ENTRY | {"label": "Sit"}
    score(read(ENTRY, stray), TRUTH, Scoring())
    assert "1 of 2 predicted labels" in caplog.text
    with pytest.raises(InputError, match="Did you mean 'sit'"):
        score(read(stray), TRUTH, Scoring())


def test_unknown_detections_need_the_held_out_classes(read, caplog):
    predictions = read(ENTRY, {"label": "unknown", "score": 1, "segment": [3, 4]})
    assert score(predictions, TRUTH, Scoring(unknown=("sit",)))["unknown_AP"]["avg"] == 100
    assert not caplog.text
    score(predictions, TRUTH, Scoring())
    assert "--unknown" in caplog.text


@pytest.mark.parametrize(
    ("change", "fields", "message"),
    [
        ({"score": float("nan")}, {}, "video 'a', detection 2: the score is nan"),
        ({"segment": [0, float("inf")]}, {}, "detection 2: a time is inf"),
        ({"segment": [0]}, {}, r"video 'a' .*\$\[1\]\.segment.*A detection is"),
        ({"label": 3}, {}, r"video 'a' .*\$\[1\]\.label.*A detection is"),
        ({"novelty": 0.5}, {}, "detection 1: the novelty is missing"),
        ({"label": "rum"}, {"format_version": 1, "classes": ["run"]}, "Did you mean 'run'"),
        ({}, {"format_version": 99}, "Upgrade"),
        ({}, {"results": []}, "holds no predictions"),
        ({}, {"stride_s": 0}, "positive"),
        ({}, {"videos": {"a": {"class_scores": [1, 2]}}}, "each known class"),
    ],
)
def test_malformed_files_are_named(read, change, fields, message):
    with pytest.raises(InputError, match=message):
        read(ENTRY, ENTRY | change, **fields)
