"""Multi-scale extended-range perception: from snippets to one feature for the video (Eq. 1-4)."""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.layers.masked import Dense, cosine, with_mask
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.pooling import top_snippets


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
    """Eq. 3: ω, each window's similarity to its snippet, and α, the share given to context."""
    similarity = cosine(snippets[:, :, None], means)
    return similarity, (similarity.mean(axis=-1, keepdims=True) + 1) / 2


class MEP(nn.Module):
    """Multi-scale extended-range perception (Eq. 1-4): one feature for a whole video.

    Each of the most attended snippets is mixed with the means of windows around it (Eq. 2), and
    the results are averaged.

    Attributes:
        radii: Each window's reach to either side, in snippets.
        temperature: κ, of the softmax over the windows.
        top_divisor: r: the best ⌈T / r⌉ snippets are used.

    Example:
        >>> features, attention = jnp.ones((2, 9, 16)), jnp.ones((2, 9))
        >>> variables = MEP().init(jax.random.key(0), features, attention)
        >>> MEP().apply(variables, features, attention).shape
        (2, 16)
    """

    radii: tuple[int, ...] = (1, 2, 4, 8)
    temperature: float = 0.1
    top_divisor: int = 7

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "B T D"],
        attention: Float[Array, "B T"],
        valid: Bool[Array, "B T"] | None = None,
        *,
        train: bool = False,
        noise: Noise | None = None,
    ) -> Float[Array, "B D"]:
        """`attention` only ranks the snippets and gets no gradient. Training breaks its ties."""
        features, valid = with_mask(features, valid)
        noise = noise or Noise.of(self, features.shape[0], train)
        top = top_snippets(attention, valid, noise, self.top_divisor)
        windows = window_means(features, valid, top.rows, (0, *self.radii))
        snippets, means = windows[:, :, 0], windows[:, :, 1:]
        similarity, share = context_weights(snippets, means)
        context = (jax.nn.softmax(similarity / self.temperature)[..., None] * means).sum(axis=2)

        # φ₁ and φ₂ are affine, so averaging their inputs first is exact, and far cheaper.
        def weighted(name: str, weight: Array, inputs: Array) -> Array:
            width = features.shape[-1]
            bias = self.param(f"{name}_bias", nn.initializers.zeros, (width,))
            linear = Dense(width, use_bias=False, name=name)
            return linear(top.mean(weight * inputs)) + top.mean(weight) * bias

        return weighted("snippet", 1 - share, snippets) + weighted("context", share, context)
