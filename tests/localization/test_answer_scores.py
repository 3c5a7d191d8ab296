import dataclasses
import itertools

import numpy as np
import pytest
from sklearn import metrics as sk

from owtal_jax import evaluate
from owtal_jax.core.annotations.records import Video
from owtal_jax.core.errors import InputError
from owtal_jax.localization.metrics import (
    Scoring,
    bootstrap,
    compare,
    format_metrics,
    score,
    sensitivity_curves,
)
from owtal_jax.localization.predictions_file import write_predictions
from owtal_jax.localization.reporting.outputs import WRITERS
from owtal_jax.localization.types import Predictions
from tests.localization.test_certainty import CLASSES, generated, listed, run
from tests.localization.test_metrics import said, truth

NAMES = (*CLASSES, "unknown", "background")


def answer(*rows):
    return listed(*((*row, 1.0, True) for row in rows))


def test_a_worked_example_of_events():
    videos = [
        truth("a", (10, 20, "run"), (100, 110, "run"), (200, 210, "run"), duration_s=1200),
        Video("idle", duration_s=600),
    ]
    # Early, late, a second alarm for the same event, the wrong class, and one in an empty video.
    found = answer((0, 9, 20), (0, 103, 106), (0, 107, 110), (1, 200, 210))
    metrics = score(run({"a": found, "idle": answer((0, 0, 5))}), videos, Scoring())
    own = metrics["events"]["run"]
    assert own.pop("counts") == {"annotated": 3, "listed": 4, "correct": 2}
    assert own == pytest.approx(
        {"sensitivity": 200 / 3, "precision": 50, "false_alarms_per_hour": 4, "onset_error_s": 2}
    )
    assert list(metrics["events"]["sit"].values())[:4] == [None, 0, 2, None]
    wanted = {"F1@10": 200 / 7, "F1@25": 200 / 7, "F1@50": 100 / 7, "edit": 75 / 2}
    assert {key: metrics["segmentation"][key] for key in wanted} == pytest.approx(wanted)


def spans(frames):
    ends = np.cumsum([len(list(own)) for _, own in itertools.groupby(frames)])
    every = zip(frames[ends - 1], [0, *ends], ends, strict=False)
    return [span for span in every if NAMES[span[0]] != "background"]


def distance(one, other):
    table = np.add.outer(range(len(one) + 1), range(len(other) + 1))
    for i, j in itertools.product(range(len(one)), range(len(other))):
        swap = table[i, j] + (one[i] != other[j])
        table[i + 1, j + 1] = min(swap, table[i, j + 1] + 1, table[i + 1, j] + 1)
    return table[-1, -1]


@pytest.mark.parametrize("protocol", ["seconds", "snippet"])
def test_time_scores_agree_with_scikit_learn_on_frames(protocol):
    rng = np.random.default_rng(1)
    true = [rng.integers(4, size=n).repeat(5) for n in (8, 20, 13)]
    noisy = [np.where(rng.random(len(t)) < 0.8, np.roll(t, 1), t[::-1]) for t in true]
    videos = [
        truth(f"v{at}", *((a, b, NAMES[c]) for c, a, b in spans(own)), duration_s=len(own))
        for at, own in enumerate(true)
    ]
    found = run({f"v{at}": answer(*spans(own)) for at, own in enumerate(noisy)})
    metrics, frames = score(found, videos, Scoring(protocol)), [*map(np.hstack, (true, noisy))]
    order = [[[c for c, *_ in spans(own)] for own in two] for two in zip(true, noisy, strict=True)]
    wanted = {
        "kappa": sk.cohen_kappa_score(*frames),
        "accuracy": np.mean(list(map(sk.accuracy_score, true, noisy))),
        "edit": np.mean([1 - distance(*two) / max(map(len, two)) for two in order]),
    }
    assert {k: metrics["segmentation"][k] / 100 for k in wanted} == pytest.approx(wanted)
    matrix = [[metrics["confusion"][row].get(column, 0) for column in NAMES] for row in NAMES]
    np.testing.assert_allclose(matrix, 100 * sk.confusion_matrix(*frames, normalize="true"))


def test_overlapping_classes_and_ambiguous_stretches():
    video = truth("a", (0, 10, "run"), (5, 10, "sit"), ambiguous=((20, 30),), duration_s=30)
    metrics = score(run({"a": answer((0, 0, 10), (1, 22, 28))}), [video], Scoring())
    assert metrics["segmentation"]["accuracy"] == 75
    frames = [["run", "both", "none", "none"], ["run", "run", "none", "none"]]
    assert metrics["segmentation"]["kappa"] == pytest.approx(100 * sk.cohen_kappa_score(*frames))
    assert metrics["confusion"] == {
        "run": {"run": 100},
        "sit": {"background": 100},
        "background": {"background": 100},
    }
    assert metrics["events"]["sit"]["false_alarms_per_hour"] == 0


def test_no_duration_is_guessed_and_nothing_listed_is_scored():
    metrics = score(run({"a": said()}), [truth("a", (0, 10, "run"))], Scoring())
    assert list(metrics["segmentation"].values()) == [0, 0, 0, 0, None, None]
    assert metrics["events"]["run"]["false_alarms_per_hour"] is None
    assert metrics["confusion"] == {"run": {"background": 100}}
    assert "--durations" in format_metrics(metrics)


def test_the_curve_counts_each_stretch_once():
    found = said((0, 0, 10, 0.9), (0, 1, 10, 0.8), (0, 50, 60, 0.5), (0, 20, 30, 0.5))
    video = truth("a", (0, 10, "run"), (20, 30, "run"), duration_s=1800)
    curve = sensitivity_curves(Predictions(CLASSES, {"a": found}), [video], Scoring())["run"]
    assert [own.tolist() for own in curve.values()] == [[0.9, 0.5], [50, 100], [0, 2]]


def test_the_paired_interval_is_that_of_each_resamples_difference():
    videos, first = generated(12)
    second = {
        name: dataclasses.replace(one, detections=one.detections[np.arange(6)])
        for name, one in first.items()
    }
    metrics = compare(run(first), run(second), videos, Scoring())
    against = metrics.pop("against")
    assert metrics == score(run(first), videos, Scoring())
    one, other = (
        np.array([score(run(own), [v], Scoring())["segmentation"]["F1@50"] for v in videos])
        for own in (first, second)
    )
    leads = (one - other) @ bootstrap.Resamples.draw(list(first), None).copies / len(videos)
    assert against["difference"]["segmentation"]["F1@50"] == pytest.approx((one - other).mean())
    wanted = pytest.approx(np.percentile(leads, [2.5, 97.5]), abs=0.011)
    assert against["intervals"]["segmentation"]["F1@50"] == wanted


def table(path, videos):
    rows = [f"{v.id},{s.start_s},{s.end_s},{s.label},40" for v in videos for s in v.segments]
    path.write_text("\n".join(["video,start,end,label,video_duration", *rows]))
    return path


def test_our_csv_scores_as_our_json_does_and_both_can_be_compared(tmp_path):
    videos, found = generated(8)
    for name, one in found.items():
        own = one.detections
        shown = dataclasses.replace(own, bounds=own.bounds.clip(0).round(3), listed=own.score > -1)
        found[name] = dataclasses.replace(one, detections=shown)
    labels, csv, json = table(tmp_path / "t.csv", videos), tmp_path / "p.csv", tmp_path / "p.json"
    WRITERS[".csv"](str(csv), run(found))
    write_predictions(json, run(found))
    page = tmp_path / "r.html"
    metrics = evaluate(csv, labels, unknown=["fly"], against=json, report=page)
    wanted = evaluate(json, labels)
    assert all(metrics[key] == wanted[key] for key in ("mAP", "events", "segmentation"))
    assert metrics["against"]["intervals"]["mAP"] == [0, 0]
    assert "Compared on the same videos" in page.read_text()
    page.write_text("My notes.")
    with pytest.raises(InputError, match="would overwrite"):
        evaluate(json, labels, report=page)
    write_predictions(json, run(dict(list(found.items())[1:])))
    with pytest.raises(InputError, match="lacks 1 of the 8"):
        evaluate(csv, labels, unknown=["fly"], against=json)


def test_two_peoples_labels(tmp_path):
    one = table(tmp_path / "one.csv", [truth(name, (0, 20, "run")) for name in ("x_1", "y_1")])
    two = table(tmp_path / "two.csv", [truth(name, (0, 10, "run")) for name in ("x_1", "y_1")])
    for pair in ((one, two), (two, one)):
        metrics = evaluate(*pair, group_by="^[^_]+")
        assert (metrics["segmentation"]["kappa"], metrics["segmentation"]["accuracy"]) == (50, 75)
        assert metrics["resampled"] == {"unit": "group", "count": 2}
    two.write_text("video,label\nx_1,run\ny_1,run\n")
    with pytest.raises(InputError, match="only tags or points"):
        evaluate(two, one)


def test_ed_tcn_scores_its_published_figures(reference):
    folder = reference / "data/salads/ed_tcn"
    found, labels, lengths = (folder / f"{n}.csv" for n in ("predictions", "truth", "durations"))
    scores = evaluate(found, labels, durations=lengths)["segmentation"]
    wanted = {"F1@10": 68.0, "F1@25": 63.9, "F1@50": 52.6, "accuracy": 64.7}
    assert {key: round(scores[key], 1) for key in wanted} == wanted
