import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from owtal_jax.localization.decoding import suppression
from owtal_jax.localization.decoding.proposals import CO2NET_THRESHOLDS, threshold_runs
from owtal_jax.localization.decoding.suppression import hard_nms, soft_nms, soft_nms_rows

SPANS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12)), max_size=25)


def overlap(a, b, pad):
    shared = max(0, min(a[1], b[1]) - max(a[0], b[0]) + pad)
    return shared / ((a[1] - a[0] + pad) + (b[1] - b[0] + pad) - shared)


def as_bounds(spans):
    return np.array(spans, float).reshape(-1, 2).cumsum(axis=1)


@given(SPANS, st.integers(0, 1000))
def test_soft_nms_equals_the_plain_loop(spans, seed):
    bounds = as_bounds(spans)
    scores = np.random.default_rng(seed).normal(size=len(spans))
    expected, left = scores.copy(), list(range(len(spans)))
    while left:
        left.remove(best := max(left, key=lambda i: expected[i]))
        for other in left:
            expected[other] *= math.exp(-(overlap(bounds[best], bounds[other], 1) ** 2) / 0.3)
    np.testing.assert_allclose(soft_nms(bounds, scores), expected, rtol=1e-12)
    floored = soft_nms(bounds, scores, floor=0.05)
    np.testing.assert_allclose(np.maximum(floored, 0.05), np.maximum(expected, 0.05), rtol=1e-12)


@given(SPANS, st.sampled_from([0.1, 0.45, 0.5, 1.0]), st.sampled_from([0.0, 1.0]))
def test_hard_nms_equals_the_plain_loop(spans, threshold, pad):
    bounds = as_bounds(spans) / 2
    scores = np.random.default_rng(0).integers(-3, 3, len(spans)).astype(float)
    kept = []
    for i in sorted(range(len(spans)), key=lambda i: -scores[i]):
        if all(overlap(bounds[i], bounds[k], pad) < threshold for k in kept):
            kept.append(i)
    assert hard_nms(bounds, scores, threshold, pad).tolist() == kept


@given(SPANS, st.integers(0, 1000))
def test_classes_together_score_as_each_does_alone(spans, seed):
    bounds = as_bounds(spans)
    scores = np.random.default_rng(seed).integers(-3, 4, (9, len(spans))) / 3  # With ties.
    alone = [soft_nms(bounds, row) for row in scores]
    np.testing.assert_array_equal(soft_nms_rows(bounds, scores), alone)


def test_crowded_proposals_score_as_sparse_ones_do(monkeypatch):
    rng = np.random.default_rng(0)
    bounds, scores = rng.uniform(0, 50, (400, 2)).cumsum(axis=1), rng.normal(size=400).round(1)
    monkeypatch.setattr(suppression, "_NEIGHBOURS_PER_STEP", math.inf)
    wanted = soft_nms(bounds, scores)
    monkeypatch.setattr(suppression, "_NEIGHBOURS_PER_STEP", 0)
    np.testing.assert_array_equal(soft_nms(bounds, scores), wanted)
    floored = soft_nms(bounds, scores, floor=0.01)
    np.testing.assert_array_equal(np.maximum(floored, 0.01), np.maximum(wanted, 0.01))


def test_a_negative_duplicate_stays_and_rises():
    scores = soft_nms(np.array([[0.0, 4.0], [0.0, 4.0]]), np.array([-1.0, -1.0]))
    assert scores == pytest.approx([-1, -math.exp(-1 / 0.3)])


def test_memory_is_linear_when_one_run_overlaps_everything():
    rng = np.random.default_rng(0)
    runs = threshold_runs(rng.uniform(0.15, 1, 4000), CO2NET_THRESHOLDS)
    assert runs[0].tolist() == [0, 4000]
    tracemalloc.start()
    soft_nms(runs, rng.normal(size=len(runs)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * len(runs) < len(runs) ** 2
