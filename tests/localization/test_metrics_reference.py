import numpy as np
import pytest

from owtal_jax import evaluate
from owtal_jax.core.annotations import read_videos, select
from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.metrics import Scoring, open_set, score
from owtal_jax.localization.types import Detections, Predictions, VideoPrediction

KEYS = {"FAR@95": "far95", "AUROC": "auroc", "AUPR": "aupr", "OSDR": "osdr_distinct"}


@pytest.fixture(scope="module")
def pack(reference):
    return dict(np.load(reference / "oracle/open_world_map.npz"))


@pytest.fixture(scope="module")
def open_pack(reference):
    return dict(np.load(reference / "oracle/open_set_metrics.npz"))


def known_names(pack, split):
    return tuple(pack["class_names"][pack[f"split{split}/label_of_class"] < 15].tolist())


def scored(pack, split, filtered, novelty=None, known_label=None):
    label = pack[f"split{split}/label_of_class"][pack["det_class"]]
    found = Detections(label, pack["det_snippets"] * 0.64, pack["det_score"], novelty, known_label)
    videos, said = [], {}
    for index, name in enumerate(pack["video_names"].tolist()):
        own = pack["gt_video"] == index
        rows = zip(pack["gt_seconds"][own], pack["class_names"][pack["gt_class"][own]], strict=True)
        segments = tuple(Segment(*bounds, str(label)) for bounds, label in rows)
        ambiguous = pack["ambiguous_seconds"][(pack["ambiguous_video"] == index) & filtered]
        videos.append(Video(name, segments=segments, ambiguous=tuple(map(tuple, ambiguous))))
        said[name] = VideoPrediction(found[pack["det_video"] == index])
    scoring = Scoring("snippet", pack["tiou"].tolist())
    return score(Predictions(known_names(pack, split), said), videos, scoring)


def fractions(row):
    return [value / 100 for key, value in row.items() if key != "avg"]


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("split", range(3))
def test_open_world_map_equals_the_released_evaluator(pack, split, filtered):
    metrics = scored(pack, split, filtered)
    case = f"split{split}/{'filtered' if filtered else 'unfiltered'}"
    ap = np.transpose([fractions(row) for row in metrics["per_class"].values()])
    assert ap == pytest.approx(pack[f"{case}/ap"], abs=1e-6)
    assert fractions(metrics["known_mAP"]) == pytest.approx(pack[f"{case}/known_map"], abs=1e-6)
    assert fractions(metrics["unknown_AP"]) == pytest.approx(pack[f"{case}/unknown_ap"], abs=1e-6)
    assert metrics["detections"] == (pack["det_survives_filter"] | (not filtered)).sum()


def test_open_set_metrics_equal_opentals(open_pack):
    for case in open_pack["cases"]:
        inputs = (open_pack[f"{case}/{key}"] for key in ("novelty", "is_unknown", "is_correct"))
        expected = {name: open_pack[f"{case}/{key}"].item() for name, key in KEYS.items()}
        assert open_set.detection_metrics(*inputs) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("case", ["tiou", "tied"])
def test_class_blind_matching_gives_opentals_metrics(pack, open_pack, case):
    per_video = open_pack["video_novelty"][pack["det_video"]]
    novelty = per_video if case == "tied" else open_pack["det_novelty"]
    metrics = scored(pack, 0, False, novelty, open_pack["det_known_class"])["open_set"]
    for name, key in KEYS.items():
        expected = [open_pack[f"{case}{t}/{key}"].item() for t in open_set.THRESHOLDS]
        assert fractions(metrics[name]) == pytest.approx(expected, abs=1e-6)


def test_stpn_scores_as_published(reference):
    metrics = evaluate(
        str(reference / "data/predictions/thumos14_stpn.json"),
        [str(reference / "data/annotations/thumos14/gt_210.json")],
        tiou=[i / 10 for i in range(1, 10)],
    )
    expected = [52.0961, 44.2164, 34.7154, 26.0745, 17.7048, 10.0886, 4.9884, 1.3361, 0.0981]
    assert list(metrics["mAP"].values())[:-1] == pytest.approx(expected, abs=1e-4)


def test_video_accuracy_of_flagging_every_video_or_none(reference, pack):
    folder = str(reference / "data/annotations/thumos14/Thumos14reduced-Annotations")
    videos = select(read_videos([folder]), ["test"], folder)
    flag_all = {video.id: VideoPrediction(Detections.join([]), chosen=(0, 15)) for video in videos}
    results = [
        score(Predictions(known_names(pack, split), flag_all), videos, Scoring())["video"]
        for split in range(3)
    ]
    assert np.mean([r["accuracy"] for r in results]) == pytest.approx(28.1, abs=0.05)
    assert np.mean([r["floor"] for r in results]) == pytest.approx(74.4, abs=0.05)
