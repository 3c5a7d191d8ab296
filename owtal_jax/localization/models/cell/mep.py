"""Multi-scale extended-range perception: from snippets to one feature for the video (Eq. 1-4)."""

from collections.abc import Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.layers.masked import Dense, cosine, masked_mean, top_share
from owtal_jax.core.layers.noise import Noise


class Chosen(NamedTuple):
    """Θ. A batch has K places for it, of which each video counts its own k."""

    rows: Int[Array, "B K"]
    counted: Bool[Array, "B K"]

    def take(self, features: Float[Array, "B T D"]) -> Float[Array, "B K D"]:
        return jnp.take_along_axis(features, self.rows[..., None], axis=1, mode="clip")

    def mean(self, values: Float[Array, "B K D"]) -> Float[Array, "B D"]:
        return masked_mean(values, self.counted)


def choose_snippets(
    attention: Float[Array, "B T"],
    valid: Bool[Array, "B T"],
    noise: Noise,
    divisor: int = 7,
    round_up: bool = True,
) -> Chosen:
    """Eq. 4: the k = ⌈T / r⌉ snippets of highest attention."""
    attention = jax.lax.stop_gradient(attention)
    if not noise.training:
        return Chosen(*top_share(attention, valid, divisor, round_up)[1:])
    # Dropout makes many values exactly 0.5. Shuffled, those ties do not favour the video's start.
    order = jnp.argsort(noise.fork("ties").uniform(attention.shape[1]))
    attention, valid = (jnp.take_along_axis(x, order, axis=1) for x in (attention, valid))
    _, places, counted = top_share(attention, valid, divisor, round_up)
    return Chosen(jnp.take_along_axis(order, places, axis=1), counted)


def window_means(
    features: Float[Array, "B T D"],
    valid: Bool[Array, "B T"],
    centres: Int[Array, "B K"],
    radii: Sequence[int],
) -> Float[Array, "B K M D"]:
    """Eq. 1: the mean within each radius of each centre, as far as the video reaches."""
    offsets = jnp.arange(-max(radii), max(radii) + 1)
    rows = centres[..., None] + offsets
    inside = (rows >= 0) & (rows < valid.sum(axis=1)[:, None, None])
    windows = jax.vmap(lambda video, picked: video[picked])(features, jnp.where(inside, rows, 0))
    weights = inside[:, :, None] & (jnp.abs(offsets) <= jnp.array(radii)[:, None])
    sums = jnp.einsum("bkmw,bkwd->bkmd", weights.astype(windows.dtype), windows)
    return sums.astype(jnp.float32) / jnp.maximum(weights.sum(axis=-1, keepdims=True), 1)


def context_weights(
    snippets: Float[Array, "B K D"], means: Float[Array, "B K M D"]
) -> tuple[Float[Array, "B K M"], Float[Array, "B K 1"]]:
    """Eq. 3: ω, each window's likeness to its snippet, and α, the share given to context."""
    likeness = cosine(snippets[:, :, None], means)
    return likeness, (likeness.mean(axis=-1, keepdims=True) + 1) / 2


class Perception(nn.Module):
    """Eq. 2, averaged over Θ.

    φ₁ and φ₂ are affine, so averaging their weighted inputs first is exact, and each matrix is
    applied once for a video instead of once for every snippet and radius.
    """

    radii: tuple[int, ...]
    temperature: float

    @nn.compact
    def __call__(
        self, features: Float[Array, "B T D"], valid: Bool[Array, "B T"], chosen: Chosen
    ) -> Float[Array, "B D"]:
        windows = window_means(features, valid, chosen.rows, (0, *self.radii))
        snippets, means = windows[:, :, 0], windows[:, :, 1:]
        likeness, share = context_weights(snippets, means)
        context = (jax.nn.softmax(likeness / self.temperature)[..., None] * means).sum(axis=2)

        def weighted(name: str, weight: Array, inputs: Array) -> Array:
            width = features.shape[-1]
            bias = self.param(f"{name}_bias", nn.initializers.zeros, (width,))
            linear = Dense(width, use_bias=False, name=name)
            return linear(chosen.mean(weight * inputs)) + chosen.mean(weight) * bias

        return weighted("snippet", 1 - share, snippets) + weighted("context", share, context)
