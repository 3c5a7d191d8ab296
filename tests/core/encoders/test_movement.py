"""Optical flow and its summary, on pictures that move by known amounts."""

import jax
import numpy as np
import pytest
from scipy import ndimage

from owtal_jax.core.encoders import motion, movement
from owtal_jax.core.encoders.extractor import VERSIONS
from owtal_jax.core.encoders.flow import optical_flow

TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(64, 64)), 2.5, mode="wrap")
TEXTURE /= TEXTURE.std()
OWN = slice(-motion.WIDTH)
DESCRIBE = jax.jit(movement.describe)


def film(down, right):
    """A bright disc that crosses the texture."""
    y, x = np.indices(TEXTURE.shape) - 32
    discs = [np.hypot(y - step * down, x - step * right) < 9 for step in range(5)]
    return np.where(discs, 220, 110 + 20 * TEXTURE).astype(np.uint8)


@pytest.mark.parametrize("shift", [(0, 0), (0.4, 0), (0, -1.5), (3, 2)])
def test_the_flow_is_the_shift(shift):
    pictures = np.stack([TEXTURE, ndimage.shift(TEXTURE, shift, mode="grid-wrap")])
    inner = jax.jit(optical_flow)(pictures.astype(np.float32))[:, 0, 12:-12, 12:-12]
    np.testing.assert_allclose(np.median(inner, axis=(1, 2)), shift, atol=0.1)


def test_the_light_changes_the_summary_far_less_than_the_direction_does():
    right, dim, down = (DESCRIBE(one, 4) for one in (film(0, 2), film(0, 2) // 2, film(2, 0)))
    assert np.abs(right - dim)[OWN].sum() < np.abs(right - down)[OWN].sum() / 4


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_a_blank_row_has_finite_values(steps):
    described = DESCRIBE(np.zeros((5, 64, 64), np.uint8), steps)
    assert described.shape == (VERSIONS[2].motion_width,) and np.isfinite(described).all()


def test_the_pictures_that_pad_a_last_snippet_change_nothing():
    short = film(1, 2)[:3]
    padded = DESCRIBE(short[[0, 1, 2, 2, 2]], 2)
    np.testing.assert_allclose(padded, DESCRIBE(short, 2), atol=2e-3)
    np.testing.assert_allclose(padded[-motion.WIDTH :], motion.describe(short), atol=1e-5)


def test_a_still_picture_has_no_motion():
    described = DESCRIBE(film(0, 0), 4)
    assert not described[-motion.WIDTH :].any()
