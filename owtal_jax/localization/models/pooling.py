"""Top-k pooling of a video's most attended snippets, which CELL and the baselines share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.layers.masked import masked_mean, top_share
from owtal_jax.core.layers.noise import Noise


class TopSnippets(NamedTuple):
    """Θ: the K most attended rows of each video, and a mask of the video's own k among them."""

    rows: Int[Array, "B K"]
    mask: Bool[Array, "B K"]

    def take(self, features: Float[Array, "B T D"]) -> Float[Array, "B K D"]:
        return jnp.take_along_axis(features, self.rows[..., None], axis=1, mode="clip")

    def mean(self, values: Float[Array, "B K D"]) -> Float[Array, "B D"]:
        return masked_mean(values, self.mask)


def top_snippets(
    attention: Float[Array, "B T"],
    valid: Bool[Array, "B T"],
    noise: Noise,
    divisor: int = 7,
    round_up: bool = True,
) -> TopSnippets:
    """CELL's Eq. 4: the k = ⌈T / r⌉ snippets of highest attention."""
    attention = jax.lax.stop_gradient(attention)
    if not noise.training:
        return TopSnippets(*top_share(attention, valid, divisor, round_up)[1:])
    # Dropout makes many values exactly 0.5. Shuffled, those ties do not favour the video's start.
    order = jnp.argsort(noise.fork("ties").uniform(attention.shape[1]))
    attention, valid = (jnp.take_along_axis(x, order, axis=1) for x in (attention, valid))
    _, ranks, mask = top_share(attention, valid, divisor, round_up)
    return TopSnippets(jnp.take_along_axis(order, ranks, axis=1), mask)
