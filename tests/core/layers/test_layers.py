import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from owtal_jax.core.layers import masked

pytestmark = pytest.mark.usefixtures("exact_products")


@pytest.mark.parametrize(("width", "rows"), [(1, 5), (3, 1), (3, 2), (3, 9), (15, 4), (15, 20)])
def test_convolution_matches_a_loop_and_ignores_padding(width, rows):
    rng = np.random.default_rng(0)
    x, kernel = (
        rng.normal(size=(2, rows, 3)).astype("f4"),
        rng.normal(size=(width, 3, 4)).astype("f4"),
    )
    want = np.ones((2, rows, 4))
    for t in range(rows):
        for w in range(width):
            if 0 <= t + w - width // 2 < rows:
                want[:, t] += x[:, t + w - width // 2] @ kernel[w]
    conv, params = masked.Conv(4, width), {"params": {"kernel": kernel, "bias": np.ones(4, "f4")}}
    assert_allclose(conv.apply(params, x), want, atol=1e-5)
    padded = np.pad(x, ((0, 0), (0, 3), (0, 0)), constant_values=np.nan)
    assert_allclose(
        conv.apply(params, padded, ~np.isnan(padded[..., 0]))[:, :rows], want, atol=1e-5
    )


def test_kernels_start_he_uniform_over_all_taps():
    kernel = masked.Conv(64).init(jax.random.key(0), np.ones((1, 1, 50), "f4"))["params"]["kernel"]
    assert np.abs(kernel).max() == pytest.approx(np.sqrt(6 / 150), rel=0.01)


def test_top_mean_takes_k_from_each_true_length():
    scores = np.random.default_rng(0).normal(size=(4, 32, 2)).astype("f4")
    lengths = np.array([32, 21, 13, 3])
    got = masked.top_mean(scores, np.arange(32) < lengths[:, None], 7)
    for video, rows, mean in zip(scores, lengths, got, strict=True):
        assert_allclose(
            mean, np.sort(video[:rows], axis=0)[-max(1, rows // 7) :].mean(0), atol=1e-6
        )


def test_empty_masks_and_zero_vectors_give_zeros_with_finite_gradients():
    def total(x):
        none = np.zeros(3, bool)
        return (
            masked.masked_softmax(x, none).sum()
            + masked.masked_mean(x[:, None], none).sum()
            + masked.cosine(x, x)
        )

    value, gradient = jax.value_and_grad(total)(np.zeros(3, "f4"))
    assert value == 0
    assert np.isfinite(gradient).all()
