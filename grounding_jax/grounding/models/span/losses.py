"""The losses of one member of the ensemble. Moments are (start, end) in snippets."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float

from grounding_jax.grounding.models.span.scores import Logits, nearest_span
from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.masked import masked_mean, normalize

INSIDE_SHARE = 0.25  # Neighbouring snippets are correlated, so each counts for less.
_LOGIT_SCALE = 8.0
_MASKED = -1e9


def coverage(moment: Float[Array, "B 2"], snippets: int) -> Float[Array, "B T"]:
    """The share of each snippet that lies in the moment."""
    first = jnp.arange(snippets)
    return jnp.clip(jnp.minimum(first + 1, moment[:, 1:]) - jnp.maximum(first, moment[:, :1]), 0, 1)


def span_loss(
    logits: Logits, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """The negative log probability of the nearest span, among all (first, last) pairs."""
    steps = np.arange(valid.shape[1])
    totals = jnp.cumsum(logits.inside, axis=1)
    opening, closing = logits.start - totals + logits.inside, logits.end + totals
    scores = opening[..., None] + closing[:, None] + _by_extent(logits.length, len(steps))
    scores = jnp.where((steps >= steps[:, None]) & valid[:, None], scores, _MASKED)
    span = nearest_span(moment, jnp)
    nearest = (steps == span[:, :1])[..., None] & (steps + 1 == span[:, 1:])[:, None]
    return jax.nn.logsumexp(scores, axis=(1, 2)) - jnp.where(nearest, scores, 0).sum(axis=(1, 2))


def inside_loss(
    logits: Logits, moment: Float[Array, "B 2"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """Binary cross-entropy, which makes background count against a span in any long video."""
    inside = coverage(moment, valid.shape[1])
    losses = optax.sigmoid_binary_cross_entropy(logits.inside / INSIDE_SHARE, inside)
    return masked_mean(losses[..., None], valid)[:, 0]


def contrastive_loss(
    video: Float[Array, "B T D"],
    query: Float[Array, "B D"],
    moment: Float[Array, "B 2"],
    batch: Batch,
) -> Float[Array, " B"]:
    """Symmetric InfoNCE between the sentences and the moments of the global batch."""
    inside = coverage(moment, video.shape[1]) * batch.valid
    clip, text = normalize((inside[..., None] * video).sum(axis=1)), normalize(query)

    def log_partition(own: Array, others: Array) -> Array:
        logits, real = _LOGIT_SCALE * own @ batch.gather(others).T, batch.gather(batch.example_mask)
        return jax.nn.logsumexp(jnp.where(real, logits, _MASKED), axis=1)

    both_ways = (log_partition(clip, text) + log_partition(text, clip)) / 2
    return both_ways - _LOGIT_SCALE * (clip * text).sum(axis=1)


def _by_extent(length: Float[Array, "B L"], size: int) -> Float[Array, "B T T"]:
    """out[first, last] = length[last − first]. This skewing reshape beats a gather."""
    line = jnp.pad(length, ((0, 0), (0, max(size + 1 - length.shape[1], 0))), mode="edge")
    return jnp.tile(line[:, : size + 1], size)[:, : size * size].reshape(-1, size, size)
