"""Answers that cover where the moment may be if the single output is wrong. Not in the paper.

On little data DeNet's samples are far too sure of themselves. So the moment is taken to be one of
the training moments or centroids, with a log weight that grows with its IoU with DeNet's outputs.
Held-out queries say how fast it grows.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

UNFITTED_TRUST = np.full(2, 2.0, np.float32)
_PULL = 0.05  # Towards that trust, which only matters when few queries are held out.
_MOST_TRUST = 20.0
_MOST_MOMENTS = 1024  # A query costs the square of this.
_HIT, _RAMP = 0.5, 0.2
_ROUNDS = 3


def typical(moments: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, "M 2"]:
    """The moments or, of many, an even selection in time order."""
    kept = np.linspace(0, len(moments) - 1, min(len(moments), _MOST_MOMENTS)).astype(int)
    return moments[np.lexsort(moments.T[::-1])[kept]].astype(np.float32)


def fit_trust(
    single: Float[np.ndarray, "Q 2"],
    centroids: Float[np.ndarray, "Q N 2"],
    moments: Float[np.ndarray, "M 2"],
    truth: Float[np.ndarray, "Q 2"],
) -> Float[np.ndarray, " 2"]:
    """The trust in the single output and the centroids that best tells `truth` from `moments`."""
    from scipy import optimize, special  # Slow to import, and prediction has no use for them.

    def compared(single: Array, centroids: Array, truth: Array) -> Array:
        return _agreement(single, centroids, jnp.vstack([truth, moments]))

    agreement = np.asarray(jax.jit(jax.vmap(compared))(single, centroids, truth), np.float64)

    def cost(trust: np.ndarray) -> float:
        fit = special.log_softmax(agreement @ trust, axis=1)[:, 0].sum()
        return float(_PULL * np.square(trust - UNFITTED_TRUST).sum() - fit) / len(truth)

    found = optimize.minimize(cost, np.float64(UNFITTED_TRUST), bounds=[(0, _MOST_TRUST)] * 2)
    return found.x.astype(np.float32)


def answers(
    single: Float[Array, " 2"],
    centroids: Float[Array, "N 2"],
    moments: Float[Array, "M 2"],
    trust: Float[Array, " 2"],
) -> Float[Array, "N 3"]:
    """Rows of (start, end, chance of a hit): the single output, then those that add most to it.

    The first round is greedy. The later ones choose each answer again, given all the others.
    """
    possible = jnp.vstack([moments, centroids])
    weights = jax.nn.softmax((_agreement(single, centroids, possible) * trust).sum(axis=1))
    candidates = jnp.vstack([single, possible])
    overlaps = _iou(candidates, possible)
    # A near miss counts in part, as the moments are only a sample. The IoU itself breaks ties.
    hits = jnp.clip((overlaps - _HIT) / _RAMP + 0.5, 0, 1) + 0.05 * overlaps

    def gains(covered: Array) -> Array:
        return (jnp.maximum(hits - covered, 0) * weights).sum(axis=1)

    def choose(picks: Array, place: Array) -> tuple[Array, None]:
        others = hits[picks.at[place].set(0)].max(axis=0)
        return picks.at[place].set(gains(others).argmax().astype(picks.dtype)), None

    places = jnp.tile(jnp.arange(1, len(centroids)), _ROUNDS)
    picks, _ = jax.lax.scan(choose, jnp.zeros(len(centroids), jnp.int32), places)
    picks = picks.at[1:].set(picks[1:][jnp.argsort(-gains(hits[0])[picks[1:]])])
    chances = ((overlaps[picks] >= _HIT) * weights).sum(axis=1)
    return jnp.column_stack([candidates[picks], jnp.minimum(chances, 1)])


def _agreement(
    single: Float[Array, " 2"], centroids: Float[Array, "N 2"], moments: Float[Array, "M 2"]
) -> Float[Array, "M 2"]:
    """Each moment's IoU with the single output, and with the closest centroid."""
    return jnp.column_stack([_iou(single[None], moments)[0], _iou(centroids, moments).max(axis=0)])


def _iou(a: Float[Array, "A 2"], b: Float[Array, "B 2"]) -> Float[Array, "A B"]:
    shared = jnp.minimum(a[:, 1:], b[:, 1]) - jnp.maximum(a[:, :1], b[:, 0])
    hull = jnp.maximum(a[:, 1:], b[:, 1]) - jnp.minimum(a[:, :1], b[:, 0])
    return jnp.maximum(shared, 0) / jnp.maximum(hull, 1e-9)
