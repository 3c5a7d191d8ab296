import numpy as np
import pytest

from owtal_jax.localization.decoding.decision import choose_classes, closed_set_classes, quantile95


def test_closed_set_is_inclusive_and_never_empty():
    assert closed_set_classes(np.array([0.2, 0.1, 0.6])) == (0, 2)
    assert closed_set_classes(np.array([0.05, 0.1, 0.02])) == (1,)


@pytest.mark.parametrize(
    ("best", "novelty", "expected"), [(0.5, 0.3, (0, 1)), (0.5, 0.31, (1, 2)), (0.49, 0.31, (2,))]
)
def test_the_three_branches_at_their_edges(best, novelty, expected):
    assert choose_classes(np.array([0.3, best]), novelty, 0.3, (0, 1)) == expected


@pytest.mark.parametrize(("count", "expected"), [(1, 0), (20, 19), (21, 19), (150, 142)])
def test_the_quantile_is_an_element(count, expected):
    assert quantile95(np.random.default_rng(0).permutation(count)) == expected
