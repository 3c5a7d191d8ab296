"""DeNet's losses (Eq. 11-13). Moments are (start, end) as shares of the video."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.denet.layers import Regression
from owtal_jax.core.errors import InputError


def regression_loss(outputs: Regression, moment: Float[Array, "B 2"]) -> Float[Array, "... B"]:
    """Eq. 11: each example's L1 distance from its true moment, summed over the model's heads.

    Example:
        >>> outputs = Regression(jnp.array([[0.25, 0.5]]), None, jnp.zeros((1, 1)))
        >>> regression_loss(outputs, jnp.array([[0.0, 0.5]])).tolist()
        [0.25]
    """
    centre_width = jnp.stack([moment.mean(axis=-1), moment[:, 1] - moment[:, 0]], axis=-1)
    pairs = ((outputs.boundary, moment), (outputs.centre_width, centre_width))
    errors = [jnp.abs(output - target) for output, target in pairs if output is not None]
    return jnp.concatenate(errors, axis=-1).sum(axis=-1)


def snippets_inside(moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]) -> Bool[Array, "B T"]:
    """The snippets whose centres lie in the moment; for one shorter than a snippet, the nearest."""
    steps = jnp.arange(valid.shape[1])
    lengths = valid.sum(axis=1, keepdims=True)
    start, end = moment[:, :1] * lengths, moment[:, 1:] * lengths
    nearest = jnp.minimum(jnp.floor((start + end) / 2), lengths - 1)
    return valid & (((start <= steps + 0.5) & (steps + 0.5 <= end)) | (steps == nearest))


def attention_loss(
    outputs: Regression, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"] | None = None
) -> Float[Array, "... B"]:
    """Eq. 12: each example's mean negative log attention over the snippets in its moment.

    Example:
        >>> outputs = Regression(None, None, log_attention=jnp.array([[-0.5, -1.0]]))
        >>> attention_loss(outputs, jnp.array([[0.0, 0.5]])).tolist()
        [0.5]
    """
    valid = jnp.ones(outputs.log_attention.shape[-2:], bool) if valid is None else valid
    inside = snippets_inside(moment, valid)
    return -jnp.where(inside, outputs.log_attention, 0.0).sum(axis=-1) / inside.sum(axis=-1)


def sample_losses(
    samples: Regression, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"] | None = None
) -> Float[Array, "K B"]:
    return regression_loss(samples, moment) + attention_loss(samples, moment, valid)


def min_loss(
    samples: Regression, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"] | None = None
) -> Float[Array, " B"]:
    """The last term of Eq. 13, of weight 0.02: Eq. 11 and 12 for each example's best sample.

    The other samples get no gradient, so they stay free to give other plausible answers.

    Args:
        samples: K outputs along a first axis, as `DeNet` returns them.
        moment: The true start and end, as shares of the video, (B, 2).

    Example:
        >>> samples = Regression(jnp.array([[[0.5, 1]], [[0.25, 0.5]]]), None, jnp.zeros((2, 1, 1)))
        >>> min_loss(samples, jnp.array([[0.0, 0.5]])).tolist()
        [0.25]
    """
    if samples.log_attention.ndim != 3:
        raise InputError("min_loss takes outputs with a first axis of samples: `outputs.samples`.")
    return sample_losses(samples, moment, valid).min(axis=0)
