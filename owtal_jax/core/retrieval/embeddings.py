"""Unit embeddings of frames, their cosine similarity with queries, and bilateral smoothing."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core.features.spec import FeatureSpec

Embeddings = Float[np.ndarray, "T E"]

# The smoothing of embeddings is Gaussian in time, with a deviation of 4 steps.
_SHARPNESS, _PENALTIES = 5.0, [(apart / 4) ** 2 / 2 for apart in range(1, 13)]


def normalize(vectors: Float[np.ndarray, "... E"]) -> Float[np.ndarray, "... E"]:
    """To an L2 norm of 1. Zeros stay zeros."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def frame_embeddings(inputs: Float[np.ndarray, "T D"], features: FeatureSpec) -> Embeddings:
    """The encoder's own embeddings, from features that were prepared for a network."""
    width = features.source_widths[0]
    return normalize(inputs[:, :width] / features.scale[:width] + features.offset[:width])


def cosines(frames: Embeddings, queries: Float[np.ndarray, "K E"]) -> Float[np.ndarray, "T K"]:
    """The similarity of each frame with each query. Both must be normalized."""
    return frames @ queries.T


def bilateral(
    values: Float[np.ndarray, "T K"],
    frames: Embeddings,
    sharpness: float,
    penalties: Sequence[float],
) -> Float[np.ndarray, "T K"]:
    """A mean over time in which frames that look different count for less, so cuts stay sharp.

    A step that is d away has the weight exp(sharpness × (cosine − 1) − penalties[d − 1]).
    """
    totals, weights = values.copy(), np.ones((len(values), 1), values.dtype)
    for apart, penalty in enumerate(penalties[: len(frames) - 1], 1):
        similarity = np.einsum("te,te->t", frames[:-apart], frames[apart:])[:, None]
        weight = np.exp(sharpness * (similarity - 1) - penalty)
        totals[:-apart] += weight * values[apart:]
        totals[apart:] += weight * values[:-apart]
        weights[:-apart] += weight
        weights[apart:] += weight
    return totals / weights


def smoothed(frames: Embeddings) -> Embeddings:
    """Bilateral smoothing of the embeddings themselves."""
    return normalize(bilateral(frames, frames, _SHARPNESS, _PENALTIES))
