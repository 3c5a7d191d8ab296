"""K-means on the device, with no randomness and a fixed number of iterations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_ITERATIONS = 25


def _squared_distances(a: Float[Array, "K 2"], b: Float[Array, "N 2"]) -> Float[Array, "K N"]:
    return jnp.square(a[:, None] - b[None]).sum(axis=-1)


def _greedy_start(
    points: Float[Array, "K 2"], clusters: int, anchor: Float[Array, " 2"] | None
) -> Float[Array, "N 2"]:
    """Each next centre is the point that lowers the total squared distance most."""
    distances = _squared_distances(points, points)

    def add(nearest: Array, _: None) -> tuple[Array, Array]:
        best = jnp.minimum(nearest, distances).sum(axis=1).argmin()
        return jnp.minimum(nearest, distances[best]), points[best]

    if anchor is None:
        return jax.lax.scan(add, jnp.full_like(points[:, 0], jnp.inf), length=clusters)[1]
    to_anchor = _squared_distances(points, anchor[None])[:, 0]
    return jnp.vstack([anchor, jax.lax.scan(add, to_anchor, length=clusters - 1)[1]])


def k_means(
    points: Float[Array, "K 2"], clusters: int, anchor: Float[Array, " 2"] | None = None
) -> tuple[Float[Array, "N 2"], Float[Array, " N"]]:
    """The centroids in time order, and their shares of the points. Empty ones stay in place.

    An `anchor` is one of the centroids and never moves, so the others share out what it leaves.
    """
    free = jnp.arange(clusters)[:, None] >= (anchor is not None)

    def members(centres: Array) -> Float[Array, "K N"]:
        return jax.nn.one_hot(_squared_distances(points, centres).argmin(axis=1), clusters)

    def improve(_: int, centres: Array) -> Array:
        belongs = members(centres)[..., None]
        counts = belongs.sum(axis=0)
        means = (belongs * points[:, None]).sum(axis=0) / jnp.maximum(counts, 1)
        return jnp.where(free & (counts > 0), means, centres)

    centres = jax.lax.fori_loop(0, _ITERATIONS, improve, _greedy_start(points, clusters, anchor))
    centres = centres[jnp.argsort(centres.sum(axis=1))]  # Rounding may swap the start's order.
    return centres, members(centres).mean(axis=0)
