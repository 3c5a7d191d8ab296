"""Doubtful detections, from a decoder's answer to what users read."""

import dataclasses
import json
import pathlib

import numpy as np
import pytest

from owtal_jax import Localizer
from owtal_jax.core.annotations import read_videos
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.presentation.outputs import table
from owtal_jax.localization import study
from owtal_jax.localization.decoding.decoder import fused
from owtal_jax.localization.evaluation import evaluate
from owtal_jax.localization.metrics import Scoring, format_metrics, score
from owtal_jax.localization.model import Model
from owtal_jax.localization.predictions_file import read_predictions
from owtal_jax.localization.reporting import outputs
from owtal_jax.localization.reporting.report import write_report
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

RELEASED = pathlib.Path(__file__).parents[1] / "released/exemplar1"


def found(*rows):
    """Each row is a label, start, end, score, and whether it is listed and doubtful."""
    label, start, end, scores, listed, doubtful = np.array(rows, float).T
    bounds = np.c_[start, end]
    return Detections(label.astype(int), bounds, scores, doubtful, None, listed > 0, doubtful > 0)


FOUND = found(
    (0, 0, 10, 0.9, 1, 0), (0, 20, 24, 0.8, 1, 1), (2, 24, 27, 0.7, 1, 0), (1, 40, 50, 0.6, 1, 1)
)
ONE = Predictions(("run", "sit"), {"a": VideoPrediction(FOUND, duration_s=100)}, 0.5)


def test_the_outputs_say_what_is_doubtful_and_read_back(tmp_path):
    nothing = VideoPrediction(Detections.join([]))
    both = dataclasses.replace(ONE, videos={**ONE.videos, "b": nothing})
    for extension in (".csv", ".json", ".html"):
        outputs.WRITERS[extension](str(tmp_path / f"p{extension}"), both)
    assert (tmp_path / "p.csv").read_text().splitlines() == [
        "video,start,end,label,score,novelty,doubtful",
        "a,0.0,10.0,run,0.9,0.0,false",
        "a,20.0,24.0,run,0.8,1.0,true",
        "a,24.0,27.0,unknown,0.7,0.0,false",
        "a,40.0,50.0,sit,0.6,1.0,true",
        "b,,,,,,",
    ]
    table.write_summary(tmp_path / "s.csv", outputs.short_lists(both, {}))
    assert (tmp_path / "s.csv").read_text().splitlines() == [
        "video,label,count,total_s,mean_s,first_s,share,doubtful",
        "a,run,2,14.0,7.0,0.0,0.14,1",
        "a,sit,1,10.0,10.0,40.0,0.1,1",
        "a,unknown,1,3.0,3.0,24.0,0.03,0",
        "b,,0,0.0,,,0.0,0",
    ]
    for name, segments in (("p.csv", 4), ("s.csv", 0)):
        a, b = read_videos([tmp_path / name])
        assert set(a.labels) == {"run", "sit", "unknown"} and b.is_empty
        assert len(a.segments) == segments
    stored = read_predictions(tmp_path / "p.json").videos
    assert stored["a"].detections.doubtful.tolist() == [False, True, False, True]
    assert stored["b"].detections.doubtful is None
    assert (tmp_path / "p.html").read_text().count('"doubtful": true') == 2
    names = [line.split("  ")[-1] for line in outputs.format_detections(ONE).splitlines()[1:]]
    assert names == ["run", "run (doubtful)", "unknown", "sit (doubtful)"]


def test_the_flagged_shares_of_a_worked_example(tmp_path):
    """Every video's first fly is covered by a doubtful run and an unknown together, and its sit is
    doubtful. Its second fly has a doubtful detection, which is listed in two of the six."""
    segments = [(0, 10, "run"), (20, 30, "fly"), (40, 50, "sit"), (60, 70, "fly"), (80, 90, "run")]
    videos, said, rows = [], {}, ["video,start,end,label"]
    for n in range(6):
        own = tuple(Segment(*segment) for segment in segments)
        videos.append(Video(f"v{n}", labels=("run", "fly", "sit"), segments=own))
        detections = Detections.join([FOUND, found((1, 60, 70, 0.1, n < 2, 1))])
        said[f"v{n}"] = VideoPrediction(detections, duration_s=100)
        rows += [f"v{n},{start},{end},{label}" for start, end, label in segments]
    predictions = study.with_classes(Predictions(ONE.classes, said, 0.5), ("sit", "run"))
    predictions = dataclasses.replace(predictions, has_short_list=True)
    metrics = score(predictions, videos, Scoring())
    decision = metrics["unknown_decision"]
    assert (decision["missed_unknown"], decision["false_unknown"]) == (100, 0)
    assert decision["flagged_unknown"] == pytest.approx(100 * 8 / 12)
    assert decision["flagged_known"] == pytest.approx(100 * 6 / 18)
    low, high = metrics["intervals"]["unknown_decision"]["flagged_unknown"]
    assert 50 <= low < decision["flagged_unknown"] < high <= 100
    assert "8 of 12" in format_metrics(metrics).partition("unknown or doubtful")[2]

    (labels := tmp_path / "labels.csv").write_text("\n".join(rows))
    outputs.WRITERS[".json"](str(tmp_path / "p.json"), predictions)
    assert evaluate(tmp_path / "p.json", labels) == json.loads(json.dumps(metrics))
    table.write(tmp_path / "p.csv", outputs.short_lists(predictions, {}))
    from_table = evaluate(tmp_path / "p.csv", labels, unknown=["fly"])
    assert from_table["unknown_decision"] == decision

    write_report(tmp_path / "r.html", predictions, videos, metrics, title="")
    page = (tmp_path / "r.html").read_text()
    assert "unknown or doubtful" in page and "sit, 40.0–50.0 s, score 0.6, doubtful" in page
    assert 'run, 0.0–10.0 s, score 0.9"' in page and "A dashed bar is doubtful" in page


def test_teaching_settles_a_doubt():
    own = found(*[(0, start, start + 4, 0.9, 1, start < 30) for start in (0, 10, 20, 30)])
    taught = found((1, 0, 4, 0.3, 1, 0), (0, 10, 14, 0.3, 1, 0), (1, 30, 34, 0.3, 1, 0))
    both = fused(own, dataclasses.replace(taught, doubtful=None), 2)
    assert both.listed.tolist() == [False, True, True, True, True, True]
    assert both.doubtful[1:].tolist() == [False, True, False, False, False]


def test_a_localizer_passes_on_the_doubt(monkeypatch):
    localizer, video = Localizer.load(RELEASED / "exemplar"), RELEASED / "features/v0.npy"
    monkeypatch.setattr(Model, "score", lambda _, videos: videos)
    monkeypatch.setattr(Model, "describe", lambda *_: None)
    monkeypatch.setattr(Model, "decode", lambda *_: VideoPrediction(FOUND[FOUND.label < 2]))
    assert [one.doubtful for one in localizer.predict(video, threshold=0.7)] == [False, True]
