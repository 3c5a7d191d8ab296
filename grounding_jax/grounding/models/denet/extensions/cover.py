"""Answers 2-5 by maximum coverage, for the case that the single output is wrong.

On little data DeNet's samples are overconfident. So the moment is modelled as a softmax over the
training moments and the centroids, whose logits blend their IoUs with DeNet's two outputs.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

DEFAULT_BLEND = np.full(2, 2.0, np.float32)
_L2 = 0.05  # A penalty towards that blend, which only matters when few queries are held out.
_MAX_WEIGHT = 20.0
_MAX_MOMENTS = 1024  # A query costs the square of this.
_HIT_IOU, _RAMP = 0.5, 0.2
_ROUNDS = 3


def subsample(moments: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, "M 2"]:
    """The moments or, of many, an even selection in time order."""
    kept = np.linspace(0, len(moments) - 1, min(len(moments), _MAX_MOMENTS)).astype(int)
    return moments[np.lexsort(moments.T[::-1])[kept]].astype(np.float32)


def fit_blend(
    single: Float[np.ndarray, "Q 2"],
    centroids: Float[np.ndarray, "Q N 2"],
    moments: Float[np.ndarray, "M 2"],
    truth: Float[np.ndarray, "Q 2"],
) -> Float[np.ndarray, " 2"]:
    """The blend weights of the single output and the centroids, by maximum likelihood."""
    from scipy import optimize, special  # Slow to import, and prediction has no use for them.

    def iou_features(single: Array, centroids: Array, truth: Array) -> Array:
        return _iou_features(single, centroids, jnp.vstack([truth, moments]))

    features = np.asarray(jax.jit(jax.vmap(iou_features))(single, centroids, truth), np.float64)

    def cost(blend: np.ndarray) -> float:
        fit = special.log_softmax(features @ blend, axis=1)[:, 0].sum()
        return float(_L2 * np.square(blend - DEFAULT_BLEND).sum() - fit) / len(truth)

    found = optimize.minimize(cost, np.float64(DEFAULT_BLEND), bounds=[(0, _MAX_WEIGHT)] * 2)
    return found.x.astype(np.float32)


def answers(
    single: Float[Array, " 2"],
    centroids: Float[Array, "N 2"],
    moments: Float[Array, "M 2"],
    blend: Float[Array, " 2"],
) -> Float[Array, "N 3"]:
    """Rows of (start, end, hit probability): the single output, then those that add most.

    The first round is greedy. The later ones are coordinate ascent, one answer at a time.
    """
    support = jnp.vstack([moments, centroids])
    probabilities = jax.nn.softmax((_iou_features(single, centroids, support) * blend).sum(axis=1))
    candidates = jnp.vstack([single, support])
    overlaps = _iou(candidates, support)
    # A near miss counts in part, as the moments are only a sample. The IoU itself breaks ties.
    hits = jnp.clip((overlaps - _HIT_IOU) / _RAMP + 0.5, 0, 1) + 0.05 * overlaps

    def gains(covered: Array) -> Array:
        return (jnp.maximum(hits - covered, 0) * probabilities).sum(axis=1)

    def choose(picks: Array, place: Array) -> tuple[Array, None]:
        others = hits[picks.at[place].set(0)].max(axis=0)
        return picks.at[place].set(gains(others).argmax().astype(picks.dtype)), None

    places = jnp.tile(jnp.arange(1, len(centroids)), _ROUNDS)
    picks, _ = jax.lax.scan(choose, jnp.zeros(len(centroids), jnp.int32), places)
    picks = picks.at[1:].set(picks[1:][jnp.argsort(-gains(hits[0])[picks[1:]])])
    hit_probabilities = ((overlaps[picks] >= _HIT_IOU) * probabilities).sum(axis=1)
    return jnp.column_stack([candidates[picks], jnp.minimum(hit_probabilities, 1)])


def _iou_features(
    single: Float[Array, " 2"], centroids: Float[Array, "N 2"], moments: Float[Array, "M 2"]
) -> Float[Array, "M 2"]:
    """Each moment's IoU with the single output, and with the closest centroid."""
    return jnp.column_stack([_iou(single[None], moments)[0], _iou(centroids, moments).max(axis=0)])


def _iou(a: Float[Array, "A 2"], b: Float[Array, "B 2"]) -> Float[Array, "A B"]:
    shared = jnp.minimum(a[:, 1:], b[:, 1]) - jnp.maximum(a[:, :1], b[:, 0])
    hull = jnp.maximum(a[:, 1:], b[:, 1]) - jnp.minimum(a[:, :1], b[:, 0])
    return jnp.maximum(shared, 0) / jnp.maximum(hull, 1e-9)
