import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax.core.annotations.records import Segment, Video
from owtal_jax.localization.decoding.decision import choose_classes, closed_set_classes
from owtal_jax.localization.decoding.proposals import co2net_proposals, contrast, threshold_runs
from owtal_jax.localization.metrics import Scoring, pooling, scorer
from owtal_jax.localization.types import Predictions, VideoPrediction


def test_runs_are_strictly_above_and_repeat():
    runs = threshold_runs(np.array([0.9, 0.5, 0.1, 0.7]), [0.4, 0.5, 0.95])
    assert runs.tolist() == [[0, 2], [3, 4], [0, 1], [3, 4]]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=40), st.sampled_from([4, 5]))
def test_contrast_equals_the_plain_means(curve, divisor):
    runs = threshold_runs(np.array(curve), [0.1, 0.5])
    expected = []
    for start, end in runs.tolist():
        margin = (end - start) / divisor
        outer = curve[max(0, start - math.ceil(margin)) : start] + curve[end : end + int(margin)]
        expected.append(np.mean(curve[start:end]) - np.mean(outer or [0]))
    np.testing.assert_allclose(contrast(np.array(curve), runs, divisor), expected, atol=1e-12)


def test_known_and_unknown_share_bounds_but_not_scores():
    found = co2net_proposals(
        np.array([0.05, 0.15]), np.full((2, 2), 2.0), np.array([0.6]), (0, 1), 1
    )
    assert found.label.tolist() == [0, 1]
    assert found.bounds.tolist() == [[1, 2], [1, 2]]
    assert found.score == pytest.approx([0.2 + 0.12, 0.1 + 0.2])


def assert_same_table(found, expected):
    table = np.column_stack([found.label, found.bounds, found.score])
    table, expected = (t[np.lexsort(t.T[::-1])] for t in (table, expected))
    np.testing.assert_allclose(table, expected, rtol=0, atol=1e-9)


def test_proposals_filter_and_limits_equal_the_released_code(reference):
    pack = np.load(reference / "oracle/proposals.npz")
    scoring = Scoring(protocol="snippet", top_k=pack["K"].tolist())
    classes = tuple(map(str, range(15)))
    for case in pack["cases"]:
        attention, cas, scores, u = (pack[f"{case}/{key}"] for key in ("A", "S", "P", "u"))
        chosen = choose_classes(scores, u, pack["tau"], closed_set_classes(scores))
        assert list(chosen) == pack[f"{case}/classes"].tolist()
        found = co2net_proposals(attention, cas, scores, chosen, u)
        assert_same_table(found, pack[f"{case}/after_nms"])

        found.bounds[:] *= 0.64
        ambiguous = tuple(map(tuple, pack[f"{case}/ambiguous"]))
        truth = Video("v", segments=(Segment(0, 1, "0"),), ambiguous=ambiguous)
        predictions = Predictions(classes, {"v": VideoPrediction(found, chosen)})
        pool = pooling.pool(predictions, [truth], scoring)
        assert_same_table(pool.detections, pack[f"{case}/after_filter"])
        for limit, kept in scorer.within_limits(pool, scoring):
            assert_same_table(pool.detections[kept], pack[f"{case}/top{limit}"])
