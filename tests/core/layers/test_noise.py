import numpy as np
import pytest
from scipy import stats

from owtal_jax.core.layers.noise import Noise

KEY = np.array([3, 4], np.uint32)


def test_draws_have_their_distributions():
    noise = Noise.at(KEY, 0, np.arange(4))
    assert stats.kstest(np.ravel(noise.uniform(200, 100)), "uniform").pvalue > 1e-3
    assert stats.kstest(np.ravel(noise.normal(200, 100)), "norm").pvalue > 1e-3


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.7])
def test_dropout_has_its_rate_and_keeps_the_mean(rate):
    dropped = np.asarray(
        Noise.at(KEY, 0, np.arange(2)).dropout(np.ones((2, 500, 400), "f4"), rate, "a")
    )
    assert (dropped == 0).mean() == pytest.approx(rate, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.01)


def test_steps_examples_names_and_neighbours_are_independent():
    draws = [
        row
        for step in range(6)
        for name in ("a", "b", "c")
        for row in np.asarray(Noise.at(KEY, step, np.arange(6)).fork(name).uniform(20_001))
    ]
    series = [row[1:] for row in draws] + [draws[0][:-1]]
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 5 / np.sqrt(20_000)


def test_an_example_draws_the_same_on_any_device_and_under_any_padding():
    whole = Noise.at(KEY, 5, np.arange(4)).uniform(10, 3)
    part = Noise.at(KEY, 5, np.arange(2, 4)).uniform(16, 3)
    np.testing.assert_array_equal(whole[2:], part[:, :10])
