"""CO2-Net's gradients through the convolution that training uses, against JAX's own."""

from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from owtal_jax import nn
from owtal_jax.core.layers import masked

MARGIN = 3e-5  # Several times the tiles' rounding, so that no ReLU can change its side.


def reference_convolution(x, kernel):
    return jax.lax.conv_general_dilated(x, kernel, (1,), "SAME", None, None, ("NWC", "WIO", "NWC"))


def test_gradients_on_inputs_that_keep_clear_of_the_kinks(exact_products):
    model, labels = nn.CO2Net(3, attention_width=256, fused_width=256), jnp.eye(3)[np.array([0, 0])]
    inputs = (
        np.random.default_rng(seed).normal(size=(2, 8, 512)).astype("f4") for seed in range(99)
    )
    variables = jax.jit(model.init)(jax.random.key(0), next(inputs))

    def loss(variables, features):
        return nn.total_loss(nn.co2net_loss(model.apply(variables, features), labels, pairs=1))

    @jax.jit
    def nearest_kink(features):
        def is_convolution(module, _):
            return isinstance(module, masked.Conv)

        _, outputs = model.apply(variables, features, capture_intermediates=is_convolution)
        return jnp.stack([jnp.abs(x).min() for x in jax.tree.leaves(outputs)]).min()

    with mock.patch.object(masked, "convolve", reference_convolution):
        features = next(x for x in inputs if nearest_kink(x) > MARGIN)
        wanted = jax.jit(jax.grad(loss))(variables, features)
    traced = jax.jit(jax.grad(loss)).trace(variables, features)
    assert "optimization_barrier" in str(traced.jaxpr)  # The tiles are in use.
    got = traced.lower().compile()(variables, features)
    for (path, want), gradient in zip(
        jax.tree.leaves_with_path(wanted), jax.tree.leaves(got), strict=True
    ):
        assert np.linalg.norm(gradient - want) <= 1e-4 * np.linalg.norm(want), path
