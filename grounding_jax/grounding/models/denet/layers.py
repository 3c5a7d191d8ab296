"""DeNet after its encoders: query sampling, fusion and temporal regression (Eq. 3-10)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.encoders import Phrases
from owtal_jax.core.errors import InputError, suggest
from owtal_jax.core.layers.masked import BatchNorm, Conv, Dense, SelfAttention, normalize, with_mask

_HEAD_INIT = nn.initializers.normal(0.01)  # Small, so that no sigmoid starts out saturated.


def _check_choice(name: str, value: str, *choices: str) -> None:
    if value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")


def perturb(phrases: Phrases, noise: Float[Array, "B 2 D"], which: str) -> Phrases:
    """Eq. 3's draw from a Gaussian around the `modified` feature, the `relation` one, or `both`."""
    _check_choice("gaussian", which, "modified", "relation", "both")
    if phrases.relation is None:
        return Phrases(None, phrases.modified + noise[:, 1])
    return Phrases(
        phrases.relation + noise[:, 0] * (which != "modified"),
        phrases.modified + noise[:, 1] * (which != "relation"),
    )


def fuse(
    video: Float[Array, "B T D"],
    query: Float[Array, "B D"],
    valid: Bool[Array, "B T"] | None = None,
    norm: str = "channels",
) -> Float[Array, "B T D"]:
    """Eq. 4 and 5: each encoded snippet times the query, normalised, with zeros on padding.

    `norm="channels"` gives each snippet unit length, so a video's length sets no scale. The
    paper's literal "frobenius" gives it to the whole video.

    Example:
        >>> fuse(jnp.ones((1, 2, 2)), jnp.array([[3.0, 0.0]])).round(3).tolist()
        [[[1.0, 0.0], [1.0, 0.0]]]
    """
    _check_choice("norm", norm, "channels", "frobenius")
    video, valid = with_mask(video, valid)
    product = jnp.where(valid[..., None], video * query[:, None], 0)
    if norm == "frobenius":
        return normalize(product.reshape(len(video), -1)).reshape(video.shape).astype(video.dtype)
    return normalize(product).astype(video.dtype)


class Regression(NamedTuple):
    """A branch's outputs, as shares of the video. A head that a variant lacks is None.

    Attributes:
        boundary: Start and end (Eq. 10), (..., 2). `moment()` puts them in order.
        centre_width: Centre and width (Eq. 9), (..., 2).
        log_attention: The log of each snippet's weight in the pooling (Eq. 8), (..., T).
    """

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
    """Eq. 6 and 7: two convolutions with batch norm, then self-attention, each as a residual.

    Attributes:
        kernel_width: The convolutions' odd width, in snippets.
        heads: Of the attention. They must divide the input's width.

    Example:
        >>> x, _ = TemporalBlock().init_with_output(jax.random.key(0), jnp.ones((2, 9, 8)))
        >>> x.shape
        (2, 9, 8)
    """

    kernel_width: int = 15
    heads: int = 4

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        valid: Bool[Array, "B T"] | None = None,
        *,
        train: bool = False,
        example_mask: Bool[Array, " B"] | None = None,
        axis_name: Any = None,
    ) -> Float[Array, "B T D"]:
        x, mask = with_mask(x, valid)

        def convolve(values: Array, index: int, scale: float) -> Array:
            values = Conv(x.shape[-1], self.kernel_width, name=f"conv{index}")(values, mask)
            norm = BatchNorm(nn.initializers.constant(scale), axis_name, name=f"norm{index}")
            return norm(values, mask, train, example_mask)

        # Snippets arrive with unit length, so the branch starts small and does not drown them.
        x += convolve(jax.nn.relu(convolve(x, 1, 1.0)), 2, x.shape[-1] ** -0.5)
        return x + SelfAttention(self.heads, name="attention")(x, mask[:, None])


class RegressionBranch(nn.Module):
    """Eq. 6-10: from fused snippets to a moment.

    Attributes:
        blocks: How many `TemporalBlock`s, with this `kernel_width` and these `heads`.
        regress: The heads to have: "boundary", "centre_width" or "both".

    Example:
        >>> outputs, _ = RegressionBranch().init_with_output(jax.random.key(0), jnp.ones((2, 9, 8)))
        >>> outputs.moment().shape
        (2, 2)
    """

    blocks: int = 3
    kernel_width: int = 15
    heads: int = 4
    regress: str = "both"

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], valid: Bool[Array, "B T"] | None = None, **keywords: Any
    ) -> Regression:
        """The keywords are `TemporalBlock`'s: `train`, `example_mask` and `axis_name`."""
        _check_choice("regress", self.regress, "both", "boundary", "centre_width")
        x, valid = with_mask(x, valid)
        for index in range(self.blocks):
            block = TemporalBlock(self.kernel_width, self.heads, name=f"block{index}")
            x = block(x, valid, **keywords)
        init = nn.initializers.xavier_uniform()
        hidden = jnp.tanh(Dense(x.shape[-1] // 2, False, init, name="pool1")(x))
        logits = Dense(1, False, _HEAD_INIT, name="pool2")(hidden)[..., 0].astype(jnp.float32)
        log_attention = jax.nn.log_softmax(jnp.where(valid, logits, -1e30))  # Eq. 8
        pooled = (jnp.exp(log_attention)[..., None] * x).sum(axis=1)

        def head(name: str) -> Array | None:  # Eq. 9, 10
            if self.regress not in (name, "both"):
                return None
            return jax.nn.sigmoid(Dense(2, kernel_init=_HEAD_INIT, name=name)(pooled))

        return Regression(head("boundary"), head("centre_width"), log_attention)
