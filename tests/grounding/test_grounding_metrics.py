import json

import numpy as np
import pytest

from grounding_jax.grounding.metrics import agreed, format_metrics, score, summary_tables
from grounding_jax.grounding.models.floor import constant_answers, fit_intervals
from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations import read_annotators, read_queries
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError

CHARADES_FLOOR = np.array([[0, 0.3], [0.65, 0.97], [0.22, 0.55], [0.45, 0.76], [0.89, 1]])


def rows(*moments):
    return np.array([(*moment, 0.5) for moment in moments])


def query(qid, *moments, duration=100, video="a"):
    return Query(qid, video, f"sentence {qid}", moments, duration)


def test_the_four_figures_of_the_papers_figure_3():
    # Four annotators roughly agree. The second answer finds three of them, and none the fifth.
    people = ((10, 30), (10, 32), (12, 30), (10, 45), (80, 90))
    answer = Answer(rows((50, 60), (12, 26), (0, 5), (60, 70), (95, 99)))
    metrics = score({0: answer}, [query(0, people[0])], {0: people}, beta=0.4)
    figures = [metrics[key]["0.5"] for key in ("R@1", "R@5", "R@(5,5)", "R_beta@(5,5)")]
    assert figures == pytest.approx([0, 100, 60, 75])


def test_multi_label_recall_pools_annotations_and_prefers_centroids():
    answers = {0: Answer(rows((50, 60)), rows((0, 10))), 1: Answer(rows((50, 60)))}
    people = {0: ((0, 10),) * 3, 1: ((0, 10),), "elsewhere": ((0, 1),)}
    metrics = score(answers, [query(0, (0, 10)), query(1, (0, 9))], people)
    assert metrics["R@(5,5)"]["0.7"] == metrics["R_beta@(5,5)"]["0.7"] == 75
    assert (metrics["R@5"]["0.5"], metrics["R@5_centroids"]["0.5"]) == (0, 50)
    assert metrics["reannotated_queries"] == 2


def test_no_agreement_leaves_r_beta_undefined():
    metrics = score({0: Answer(rows((0, 1)))}, [query(0, (0, 1))], {0: ((0, 1), (2, 3))})
    assert json.loads(json.dumps(metrics, allow_nan=False))["R_beta@(5,5)"]["0.5"] is None
    assert "n/a" in format_metrics(metrics)


def test_a_hit_reaches_the_threshold_on_any_moment_within_the_top_five():
    answers = {0: Answer(rows((0, 5), *[(90, 91)] * 4, (0, 10)))}
    queries = [query(0, (40, 50), (0, 10))]
    metrics = score(answers, queries)
    assert metrics["R@1"] == metrics["R@5"] == {"0.3": 100, "0.5": 100, "0.7": 0}
    assert score(answers, queries, strict_iou=True)["R@1"]["0.5"] == 0
    assert set(metrics) == {"R@1", "R@5", "mIoU", "queries"}


@pytest.mark.parametrize(
    ("own", "answers", "expected"), [(10, 20, 50), (None, 10, 50), (None, None, 50 / 1.5)]
)
def test_truth_is_clipped_and_predictions_are_not(own, answers, expected):
    answer = Answer(rows((0, 20)), duration_s=answers)
    mean = score({0: answer}, [query(0, (0, 60), duration=own)])["mIoU"]
    assert mean == pytest.approx(expected)


def test_a_query_without_an_answer_is_a_miss(caplog):
    metrics = score({0: Answer(rows((0, 1)))}, [query(0, (0, 1)), query(1, (0, 1))])
    assert (metrics["mIoU"], metrics["D_var"]) == (50, 1)
    assert "1 of 2 queries" in caplog.text


def test_d_var_groups_by_video_and_clipped_moment():
    queries = [query(0, (5, 100)), query(1, (5, 120)), query(2, (5, 100), video="b")]
    answers = {at: Answer(rows((0, end))) for at, end in enumerate((10, 40, 90))}
    metrics = score(answers, queries)
    assert (metrics["D_var"], metrics["D_var_moments"]) == (0.75, 1)


def test_d_var_ignores_the_order_of_the_queries():
    queries = [query(at, (at % 7, 50)) for at in range(40)]
    answers = {at: Answer(rows((0, at + 1))) for at in range(40)}
    assert score(answers, queries)["D_var"] == score(answers, queries[::-1])["D_var"]


@pytest.mark.parametrize(("queries", "beta"), [([], 0.5), ([query(0, (0, 1))], float("nan"))])
def test_senseless_requests_are_refused(queries, beta):
    with pytest.raises(InputError):
        score({}, queries, beta=beta)


def test_the_floor_covers_the_commonest_moments_first_and_is_shown():
    moments = [(0.8, 0.9)] * 3 + [(0.1, 0.2)] * 2 + [(0.4, 0.5)]
    queries = [query(at, (100 * a, 100 * b)) for at, (a, b) in enumerate(moments)]
    intervals = fit_intervals(np.array(moments) + 1e-4)
    assert len(np.unique(intervals, axis=0)) == 5
    floor = score(constant_answers(intervals[:2], queries), queries)
    assert [floor["R@1"]["0.3"], floor["R@5"]["0.3"]] == pytest.approx([50, 500 / 6])
    recall, mean, *_ = summary_tables(score({}, queries) | {"floor": floor})
    assert [row[:2] for row in recall[2][:2]] == [["R@1", "0.00"], ["R@1, floor", "50.00"]]
    assert mean[1] == ["metric", "model", "floor"]


def charades(reference, split, path=None):
    folder = reference / "data/annotations/charades_sta"
    path = path or folder / f"charades_sta_{split}.txt"
    return read_queries([path], folder / f"Charades_v1_{split}.csv")


def test_the_charades_floor_and_paraphrases(reference):
    test = charades(reference, "test")
    metrics = score(constant_answers(CHARADES_FLOOR, test), test)
    assert [round(metrics[key]["0.5"], 2) for key in ("R@1", "R@5")] == [30.65, 85.03]
    assert (metrics["queries"], metrics["D_var_moments"]) == (3720, 848)
    shares = [np.divide(q.moments[0], q.duration_s) for q in charades(reference, "train")]
    np.testing.assert_allclose(fit_intervals(np.clip(shares, 0, 1)), CHARADES_FLOOR, atol=0.011)


@pytest.mark.parametrize(
    ("name", "beta", "expected"),
    [("charades_sta", 0.5, (1000, 2.90, 222)), ("activitynet_captions", 0.4, (1288, 2.76, 333))],
)
def test_annotations_kept_by_r_beta(reference, name, beta, expected):
    folder = reference / "data/annotations" / name
    is_charades = name == "charades_sta"
    queries = charades(reference, "test") if is_charades else read_queries([folder / "val_2.json"])
    people = read_annotators(folder / "five_annotators", queries)
    kept = [agreed(np.array(moments), beta).sum() for moments in people.values()]
    assert (len(kept), round(np.mean(kept), 2), kept.count(0)) == expected


def test_only_the_reannotated_queries_at_hand_are_scored(reference):
    queries = charades(reference, "test", reference / "data/charades/test.txt")
    people = read_annotators(reference / "data/annotations/charades_sta/five_annotators", queries)
    metrics = score(constant_answers(CHARADES_FLOOR, queries), queries, people)
    assert metrics["reannotated_queries"] == 191
