"""Optical flow and its summary, on pictures that move by known amounts."""

import numpy as np
import pytest
from scipy import ndimage

from owtal_jax.core.encoders import motion, movement
from owtal_jax.core.encoders.flow import optical_flow

TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 2.5, mode="wrap")
TEXTURE /= TEXTURE.std()
OWN = slice(movement.WIDTH - motion.WIDTH)


def film(down, right):
    """A bright disc that crosses the texture."""
    y, x = np.indices(TEXTURE.shape) - 32
    discs = [np.hypot(y - step * down, x - step * right) < 9 for step in range(5)]
    return np.where(discs, 220, 110 + 20 * TEXTURE).astype(np.uint8)


@pytest.mark.parametrize("shift", [(0, 0), (0.4, 0), (0, -1.5), (3, 2)])
def test_the_flow_is_the_shift(shift):
    pictures = np.stack([TEXTURE, ndimage.shift(TEXTURE, shift, mode="grid-wrap")])
    inner = optical_flow(pictures.astype(np.float32))[:, 0, 12:-12, 12:-12]
    np.testing.assert_allclose(np.median(inner, axis=(1, 2)), shift, atol=0.1)


def test_the_light_changes_the_summary_far_less_than_the_direction_does():
    right, dim, down = map(movement.describe, (film(0, 2), film(0, 2) // 2, film(2, 0)))
    assert np.abs(right - dim)[OWN].sum() < np.abs(right - down)[OWN].sum() / 4


@pytest.mark.parametrize("count", [1, 2, 9])
def test_a_blank_row_has_finite_values(count):
    described = movement.describe(np.zeros((count, 64, 64), np.uint8))
    assert described.shape == (movement.WIDTH,) and np.isfinite(described).all()
