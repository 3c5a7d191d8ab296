"""DeNet's losses (Eq. 11-13). Moments are (start, end) as shares of the video."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.denet.branch import Regression


def regression_loss(found: Regression, moment: Float[Array, "B 2"]) -> Float[Array, " B"]:
    """Eq. 11, over the heads that the model has."""
    centre_width = jnp.stack([moment.mean(axis=-1), moment[:, 1] - moment[:, 0]], axis=-1)
    pairs = ((found.boundary, moment), (found.centre_width, centre_width))
    errors = [jnp.abs(output - target) for output, target in pairs if output is not None]
    return jnp.concatenate(errors, axis=-1).sum(axis=-1)


def rows_inside(moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]) -> Bool[Array, "B T"]:
    """The rows whose centres lie in the moment; for one shorter than a row, the nearest."""
    rows = jnp.arange(valid.shape[1])
    lengths = valid.sum(axis=1, keepdims=True)
    start, end = moment[:, :1] * lengths, moment[:, 1:] * lengths
    nearest = jnp.minimum(jnp.floor((start + end) / 2), lengths - 1)
    return valid & (((start <= rows + 0.5) & (rows + 0.5 <= end)) | (rows == nearest))


def attention_loss(found: Regression, inside: Bool[Array, "B T"]) -> Float[Array, " B"]:
    """Eq. 12."""
    return -jnp.where(inside, found.log_attention, 0.0).sum(axis=-1) / inside.sum(axis=-1)


def multi_loss(
    samples: Regression, moment: Float[Array, "B 2"], inside: Bool[Array, "B T"], minimum: bool
) -> Float[Array, " B"]:
    """The last term of Eq. 13: each example learns from its best sample, or else from all."""
    losses = jax.vmap(lambda one: regression_loss(one, moment) + attention_loss(one, inside))(
        samples
    )
    return losses.min(axis=0) if minimum else losses.mean(axis=0)
