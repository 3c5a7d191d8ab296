"""The losses of one member of the ensemble. Moments are (start, end) in rows."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.span.scores import Logits, nearest_span
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import masked_mean, normalize

INSIDE_SHARE = 0.25  # Neighbouring rows are no independent evidence, so each counts for less.
_MATCH_SHARPNESS = 8.0
_NEVER = -1e9


def coverage(moment: Float[Array, "B 2"], rows: int) -> Float[Array, "B T"]:
    """The share of each row that lies in the moment."""
    first = jnp.arange(rows)
    return jnp.clip(jnp.minimum(first + 1, moment[:, 1:]) - jnp.maximum(first, moment[:, :1]), 0, 1)


def span_loss(
    logits: Logits, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """The negative log probability of the nearest span, among all (first row, last row) pairs."""
    rows = np.arange(valid.shape[1])
    totals = jnp.cumsum(logits.inside, axis=1)
    opening, closing = logits.start - totals + logits.inside, logits.end + totals
    scores = opening[..., None] + closing[:, None] + _by_extent(logits.length, len(rows))
    scores = jnp.where((rows >= rows[:, None]) & valid[:, None], scores, _NEVER)
    span = nearest_span(moment, jnp)
    nearest = (rows == span[:, :1])[..., None] & (rows + 1 == span[:, 1:])[:, None]
    return jax.nn.logsumexp(scores, axis=(1, 2)) - jnp.where(nearest, scores, 0).sum(axis=(1, 2))


def inside_loss(
    logits: Logits, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """Makes background count against a span, however much more of it a whole video has."""
    inside = coverage(moment, valid.shape[1])
    losses = optax.sigmoid_binary_cross_entropy(logits.inside / INSIDE_SHARE, inside)
    return masked_mean(losses[..., None], valid)[:, 0]


def match_loss(
    video: Float[Array, "B T D"],
    query: Float[Array, "B D"],
    moment: Float[Array, "B 2"],
    batch: Batch,
) -> Float[Array, " B"]:
    """Tells each sentence's moment from the others of the global batch, and the other way round."""
    inside = coverage(moment, video.shape[1]) * batch.valid
    clip, text = normalize((inside[..., None] * video).sum(axis=1)), normalize(query)

    def log_partition(own: Array, others: Array) -> Array:
        logits = _MATCH_SHARPNESS * own @ batch.gather(others).T
        return jax.nn.logsumexp(jnp.where(batch.gather(batch.example_mask), logits, _NEVER), axis=1)

    both_ways = (log_partition(clip, text) + log_partition(text, clip)) / 2
    return both_ways - _MATCH_SHARPNESS * (clip * text).sum(axis=1)


def _by_extent(length: Float[Array, "B L"], rows: int) -> Float[Array, "B T T"]:
    """out[first, last] = length[last − first]. Wrapping copies a row early beats a gather."""
    line = jnp.pad(length, ((0, 0), (0, max(rows + 1 - length.shape[1], 0))), mode="edge")
    return jnp.tile(line[:, : rows + 1], rows)[:, : rows * rows].reshape(-1, rows, rows)
