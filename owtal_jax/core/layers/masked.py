"""Layers and reductions that respect padding.

Weights are float32 and each layer computes in its input's type, so casting the features is
all that mixed precision takes.
"""

import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.errors import InputError
from owtal_jax.core.layers.convolution import convolve

Initializer = Callable[..., Array]

he_uniform = nn.initializers.he_uniform()


def with_mask(
    x: Float[Array, "B T D"], valid: Bool[Array, "B T"] | None
) -> tuple[Float[Array, "B T D"], Bool[Array, "B T"]]:
    """A caller's sequences and their mask as checked JAX arrays. No mask means no padding."""
    x = jnp.asarray(x)
    valid = jnp.ones(x.shape[:2], bool) if valid is None else jnp.asarray(valid, bool)
    if x.ndim != 3 or valid.shape != x.shape[:2]:
        raise InputError(
            "Give an array of shape (batch, time, channels), and a mask of shape (batch, time) or "
            f"none. These have the shapes {x.shape} and {valid.shape}."
        )
    return x if jnp.issubdtype(x.dtype, jnp.floating) else x.astype(jnp.float32), valid


def _biased(x: Float[Array, "... D"], bias: Float[Array, " D"]) -> Float[Array, "... D"]:
    """Adds in float32, so that the bias's gradient is summed in it: exact, and faster on a CPU."""
    return (x + bias).astype(x.dtype)


class Dense(nn.Module):
    features: int
    use_bias: bool = True
    kernel_init: Initializer = he_uniform
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Float[Array, "... D"]) -> Float[Array, "... features"]:
        kernel = self.param("kernel", self.kernel_init, (x.shape[-1], self.features))
        y = x @ kernel.astype(x.dtype)
        if self.use_bias:
            return _biased(y, self.param("bias", self.bias_init, (self.features,)))
        return y


class Conv(nn.Module):
    """A temporal convolution of odd width, with zeros beyond the ends and in place of padding."""

    features: int
    width: int = 3
    kernel_init: Initializer = he_uniform
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(
        self, x: Float[Array, "B T D"], valid: Bool[Array, "B T"] | None = None
    ) -> Float[Array, "B T features"]:
        if self.width % 2 == 0:
            raise InputError(f"A convolution's width must be odd, not {self.width}.")
        shape = (self.width, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape)
        bias = self.param("bias", self.bias_init, (self.features,))
        if self.width == 1 or x.shape[1] == 1:
            return _biased(x @ kernel[self.width // 2].astype(x.dtype), bias)
        if valid is not None:
            x = jnp.where(valid[..., None], x, 0)
        return _biased(convolve(x, kernel), bias)


class BatchNorm(nn.Module):
    """Normalises each channel over the valid rows of the global batch, as PyTorch's does.

    The statistics skip fillers, and span `axis_name`: one mapped axis, or a tuple of them.
    """

    scale_init: Initializer = nn.initializers.ones
    axis_name: Any = None

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        valid: Bool[Array, "B T"],
        train: bool,
        example_mask: Bool[Array, " B"] | None = None,
    ) -> Float[Array, "B T D"]:
        shape = x.shape[-1:]
        running_mean = self.variable("state", "mean", jnp.zeros, shape)
        running_variance = self.variable("state", "variance", jnp.ones, shape)
        mean, variance = running_mean.value, running_variance.value
        if train:
            mask = (valid if example_mask is None else valid & example_mask[:, None])[..., None]

            def total(values: Array) -> Array:
                local = jnp.where(mask, values, 0).sum(axis=(0, 1), dtype=jnp.float32)
                return functools.reduce(jax.lax.psum, jax.tree.leaves(self.axis_name), local)

            count = total(jnp.ones(()))
            mean = total(x) / count
            variance = total(jnp.square(x - mean)) / count
            unbiased = variance * count / jnp.maximum(count - 1, 1)
            running_mean.value = 0.9 * running_mean.value + 0.1 * mean
            running_variance.value = 0.9 * running_variance.value + 0.1 * unbiased
        scale = self.param("scale", self.scale_init, shape) * jax.lax.rsqrt(variance + 1e-5)
        offset = self.param("offset", nn.initializers.zeros, shape)
        return ((x - mean) * scale + offset).astype(x.dtype)


class SelfAttention(nn.Module):
    """Multi-head attention in which row q sees row k if `visible[q, k]`.

    `spread` mixes the results into another set of rows before the output projection.
    """

    heads: int
    kernel_init: Initializer = nn.initializers.xavier_uniform()
    bias_init: Initializer = nn.initializers.zeros

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "B T D"],
        visible: Bool[Array, "B #T T"],
        spread: Float[Array, "B U T"] | None = None,
    ) -> Float[Array, "B U D"]:
        def project(name: str, values: Array) -> Array:
            return Dense(x.shape[-1], True, self.kernel_init, self.bias_init, name=name)(values)

        query, key, value = (
            project(name, x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = query @ key.swapaxes(-1, -2) / query.shape[-1] ** 0.5
        mixed = masked_softmax(logits, visible[:, None]).astype(x.dtype) @ value
        mixed = mixed.swapaxes(1, 2).reshape(x.shape)
        return project("out", mixed if spread is None else spread @ mixed)


def masked_mean(x: Float[Array, "... T D"], mask: Bool[Array, "... T"]) -> Float[Array, "... D"]:
    """The mean of the marked rows, in float32; zeros if none is marked."""
    total = jnp.where(mask[..., None], x, 0).sum(axis=-2, dtype=jnp.float32)
    return total / jnp.maximum(mask.sum(axis=-1, keepdims=True), 1)


def masked_softmax(
    logits: Float[Array, "..."], mask: Bool[Array, "..."], axis: int = -1
) -> Float[Array, "..."]:
    """Softmax over the marked entries, in float32; zeros, not a uniform row, if none is marked."""
    lowest = jnp.finfo(jnp.float32).min
    weights = jax.nn.softmax(jnp.where(mask, logits.astype(jnp.float32), lowest), axis=axis)
    return jnp.where(mask, weights, 0.0)


def _inverse_length(x: Float[Array, "... D"]) -> Float[Array, "..."]:
    """The ε sits inside the root, so zero has a finite gradient."""
    return jax.lax.rsqrt(jnp.square(x.astype(jnp.float32)).sum(axis=-1) + 1e-12)


def normalize(x: Float[Array, "... D"]) -> Float[Array, "... D"]:
    """Unit length, in float32."""
    return x * _inverse_length(x)[..., None]


def cosine(a: Float[Array, "... D"], b: Float[Array, "... D"]) -> Float[Array, "..."]:
    return (a.astype(jnp.float32) * b).sum(axis=-1) * _inverse_length(a) * _inverse_length(b)


def top_share(
    scores: Float[Array, "B ... T"], valid: Bool[Array, "B T"], divisor: int, round_up: bool = False
) -> tuple[Float[Array, "B ... K"], Int[Array, "B ... K"], Bool[Array, "B ... K"]]:
    """The best k = max(1, L / divisor) scores of each video, where L is its true length.

    Returns:
        The scores, their rows, and a mask of those among the K that lie within the video's own k.
    """
    valid = jnp.expand_dims(valid, range(1, scores.ndim - 1))
    # The minimum changes nothing, but proves the bound when an export leaves the length open.
    most = jax.core.min_dim((scores.shape[-1] + divisor - 1) // divisor, scores.shape[-1])
    best, rows = jax.lax.top_k(jnp.where(valid, scores, -jnp.inf), most)
    k = (valid.sum(axis=-1, keepdims=True) + round_up * (divisor - 1)) // divisor
    return best, rows, jnp.arange(most) < jnp.maximum(k, 1)


def top_mean(
    scores: Float[Array, "B T C"], valid: Bool[Array, "B T"], divisor: int
) -> Float[Array, "B C"]:
    """The mean over time of each column's max(1, ⌊L / divisor⌋) largest values."""
    best, _, mask = top_share(scores.swapaxes(1, 2), valid, divisor)
    return jnp.where(mask, best, 0.0).sum(axis=-1) / mask.sum(axis=-1)
