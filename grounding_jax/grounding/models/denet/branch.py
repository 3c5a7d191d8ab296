"""A regression branch: temporal blocks, attention pooling and the two heads (Eq. 6-10)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from grounding_jax.grounding.models.denet.options import DeNetOptions
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import BatchNorm, Conv, Dense, SelfAttention

_HEAD_INIT = nn.initializers.normal(0.01)  # Small, so that no sigmoid starts out saturated.


class Regression(NamedTuple):
    """A branch's outputs in [0, 1]. A head that a variant lacks is None."""

    boundary: Float[Array, "... 2"] | None
    centre_width: Float[Array, "... 2"] | None
    log_attention: Float[Array, "... T"]

    def moment(self) -> Float[Array, "... 2"]:
        """(start, end), in order and inside the video."""
        if self.boundary is not None:
            first, second = self.boundary[..., 0], self.boundary[..., 1]
            return jnp.stack([jnp.minimum(first, second), jnp.maximum(first, second)], axis=-1)
        assert self.centre_width is not None
        centre, width = self.centre_width[..., :1], self.centre_width[..., 1:]
        return jnp.clip(centre + width * jnp.array([-0.5, 0.5]), 0, 1)


class TemporalBlock(nn.Module):
    """Eq. 6 and 7."""

    kernel_width: int
    heads: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], batch: Batch, training: bool, mapped_axis: str | None
    ) -> Float[Array, "B T D"]:
        def convolve(values: Array, index: int, scale: float) -> Array:
            values = Conv(x.shape[-1], self.kernel_width, name=f"conv{index}")(values, batch.valid)
            norm = BatchNorm(nn.initializers.constant(scale), mapped_axis, name=f"norm{index}")
            return norm(values, batch, training)

        # Rows arrive with unit length, so the branch starts as small and does not drown them.
        x += convolve(jax.nn.relu(convolve(x, 1, 1.0)), 2, x.shape[-1] ** -0.5)
        return x + SelfAttention(self.heads, name="attention")(x, batch.valid[:, None])


class Branch(nn.Module):
    options: DeNetOptions

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], batch: Batch, training: bool, mapped_axis: str | None = None
    ) -> Regression:
        options = self.options
        for index in range(options.blocks):
            block = TemporalBlock(options.kernel_width, options.heads, name=f"block{index}")
            x = block(x, batch, training, mapped_axis)
        hidden = jnp.tanh(
            Dense(options.width // 2, False, nn.initializers.xavier_uniform(), name="pool1")(x)
        )
        logits = Dense(1, False, _HEAD_INIT, name="pool2")(hidden)[..., 0].astype(jnp.float32)
        log_attention = jax.nn.log_softmax(jnp.where(batch.valid, logits, -1e30))  # Eq. 8
        pooled = (jnp.exp(log_attention)[..., None] * x).sum(axis=1)

        def head(name: str) -> Array | None:  # Eq. 9, 10
            if options.regress not in (name, "both"):
                return None
            return jax.nn.sigmoid(Dense(2, kernel_init=_HEAD_INIT, name=name)(pooled))

        return Regression(head("boundary"), head("centre_width"), log_attention)
