import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.core.errors import InputError
from owtal_jax.localization.metrics import (
    Scoring,
    format_metrics,
    open_set,
    precision,
    score,
    summary_tables,
)
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction


def truth(name, *segments, **fields):
    labels = tuple(sorted({label for _, _, label in segments}))
    return Video(name, labels=labels, segments=tuple(Segment(*s) for s in segments), **fields)


def said(*rows, **fields):
    table = np.array(rows, float).reshape(-1, 4)
    return VideoPrediction(
        Detections(table[:, 0].astype(int), table[:, 1:3], table[:, 3]), **fields
    )


VIDEOS = [truth("a", (0, 10, "run"), (20, 30, "run")), truth("b", (0, 10, "fly"))]
OPEN = Predictions(
    ("run", "sit"),
    {
        "a": said((0, 0, 10, 0.9), (0, 50, 60, 0.8), (0, 20, 30, 0.7), novelty=0.2),
        "b": said((2, 0, 5, 0.5), novelty=0.9),
    },
    threshold=0.2,
)


def test_a_worked_open_world_example():
    metrics = score(OPEN, VIDEOS, Scoring(tiou=(0.5, 0.6), top_k=(1,)))
    known = 100 * (1 + 2 / 3) / 2  # "sit" has no instance, so it is left out.
    assert metrics["known_mAP"]["avg"] == pytest.approx(known)
    assert metrics["unknown_AP"] == {"0.5": 100, "0.6": 0, "avg": 50}
    assert metrics["mAP"]["avg"] == pytest.approx((known + 50) / 2)
    assert metrics["top_k"]["1"]["known_mAP"]["avg"] == 50
    assert metrics["video"] == {
        "accuracy": 100,
        "floor": 50,
        "balanced_accuracy": 100,
        "AUROC": 100,
    }
    assert metrics["open_set"]["OSDR"]["0.5"] == 100
    assert metrics["open_set"]["OSDR"]["0.6"] is metrics["open_set"]["OSDR"]["avg"] is None
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics
    assert all(len(row) == len(head) for _, head, rows in summary_tables(metrics) for row in rows)
    assert "unknown AP  100.00   0.00  50.00" in format_metrics(metrics)


def test_the_headline_with_only_known_or_only_unknown_truth(caplog):
    closed = score(OPEN, VIDEOS[:1], Scoring())
    assert not {"known_mAP", "unknown_AP", "video", "open_set"} & set(closed)
    assert "1 of 2 predicted videos" in caplog.text
    novel = score(OPEN, VIDEOS[1:], Scoring())
    assert novel["mAP"] == novel["unknown_AP"]
    assert novel["known_mAP"]["avg"] is None


def test_a_missing_video_counts_as_missed(caplog):
    metrics = score(OPEN, [*VIDEOS, truth("c", (0, 1, "fly"))], Scoring(tiou=(0.5,)))
    assert metrics["unknown_AP"]["avg"] == 50
    assert "1 of 3 annotated videos" in caplog.text


def test_snippets_round_half_to_even_and_drop_ambiguous_detections():
    video = truth("a", (0.5, 1.5, "run"), ambiguous=((2.4, 4),))
    found = {"a": said((0, 1, 3, 0.9), (0, 0.1, 2.1, 0.5))}
    predictions = Predictions(("run",), found, stride_s=1.0)
    assert score(predictions, [video], Scoring("snippet", tiou=(1,)))["mAP"]["1"] == 100
    assert score(predictions, [video], Scoring("seconds", tiou=(1,)))["mAP"]["1"] == 0


def test_quotas_never_exceed_the_limit():
    chosen = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 0, 0]], bool)
    expected = [[5, 5, 0], [0, 0, 10], [2, 0, 8], [1, 1, 8], [0, 0, 0]]
    assert precision.quotas(chosen, 10).tolist() == expected


def plain_ap(rows, instances, threshold):
    free, hits = list(instances), []
    for video, start, end, _ in sorted(rows, key=lambda r: (-r[3], *r[:3])):
        best, best_tiou = None, threshold
        for i, (owner, a, b) in enumerate(free):
            shared = min(end, b) - max(start, a)
            if owner == video and shared > 0:
                tiou = shared / (max(end, b) - min(start, a))
                best, best_tiou = (i, tiou) if tiou >= best_tiou else (best, best_tiou)
        hits.append(best is not None)
        if best is not None:
            del free[best]
    precision = [sum(hits[: i + 1]) / (i + 1) for i in range(len(hits))]
    return 100 * sum(max(precision[i:]) for i, hit in enumerate(hits) if hit) / len(instances)


SPAN = (st.sampled_from("ab"), st.integers(0, 1), st.integers(0, 8), st.integers(-1, 6))


@given(
    st.lists(st.tuples(*SPAN, st.integers(0, 3)), max_size=30),
    st.lists(st.tuples(*SPAN), min_size=1, max_size=12),
)
def test_ap_and_top_k_equal_the_plain_loop_with_ties_and_empty_segments(found, instances):
    names = ("x", "y")
    found.sort(key=lambda r: (-r[4], r[2], r[3], r[1]))
    rows = {v: [(c, s, s + n, p) for w, c, s, n, p in found if w == v] for v in "ab"}
    videos = [truth(v, *[(s, s + n, names[c]) for w, c, s, n in instances if w == v]) for v in "ba"]
    predictions = Predictions(names, {v: said(*rows[v][::-1]) for v in "ab"})
    metrics = score(predictions, videos, Scoring(tiou=(0.1, 0.5), top_k=(3,), top_k_rule="score"))
    for limit, result in ((None, metrics), (3, metrics["top_k"]["3"])):
        for threshold in (0.1, 0.5):
            aps = [
                plain_ap(
                    [(v, *r[1:]) for v in "ab" for r in rows[v][:limit] if r[0] == label],
                    [(v, s, s + n) for v, c, s, n in instances if c == label],
                    threshold,
                )
                for label in {c for _, c, _, _ in instances}
            ]
            assert result["mAP"][str(threshold)] == pytest.approx(np.mean(aps))


@given(st.lists(st.tuples(st.integers(0, 9), st.booleans()), max_size=60))
def test_open_set_metrics_equal_scikit_learn(rows):
    novelty, unknown = map(np.array, zip((3.0, True), (4.0, False), *rows, strict=True))
    false_rate, true_rate, _ = sk.roc_curve(unknown, novelty)
    expected = {
        "FAR@95": false_rate[np.abs(true_rate - 0.95).argmin()],
        "AUROC": sk.roc_auc_score(unknown, novelty),
        "AUPR": sk.average_precision_score(unknown, novelty),
        "OSDR": sk.roc_auc_score(unknown, novelty),  # When every known one is named rightly.
    }
    assert open_set.detection_metrics(novelty, unknown, ~unknown) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("videos", "choices", "message"),
    [
        (VIDEOS, {"unknown": ("Fli",)}, "Did you mean 'fly'"),
        ([truth("z", (0, 1, "run"))], {}, "No predicted video"),
        ([truth("a")], {}, "annotated segment"),
        (VIDEOS, {"protocol": "second"}, "Did you mean 'seconds'"),
        (VIDEOS, {"tiou": (50,)}, "at most 1"),
        (VIDEOS, {"top_k": (0,)}, "whole numbers"),
        (VIDEOS, {"unknown": "fly"}, "give a list"),
    ],
)
def test_mistakes_are_named(videos, choices, message):
    with pytest.raises(InputError, match=message):
        score(OPEN, videos, Scoring(**choices))
