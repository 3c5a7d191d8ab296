"""K-means on the device, with no randomness and a fixed number of iterations."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

_ITERATIONS = 25

Clusters = tuple[Float[Array, "N 2"], Float[Array, " N"]]  # Centroids, and their shares of points.


def squared_distances(a: Float[Array, "K 2"], b: Float[Array, "N 2"]) -> Float[Array, "K N"]:
    return jnp.square(a[:, None] - b[None]).sum(axis=-1)


def k_means(points: Float[Array, "K 2"], clusters: int) -> Clusters:
    return lloyd(points, greedy_seeds(points, clusters, jnp.full_like(points[:, 0], jnp.inf)))


def greedy_seeds(
    points: Float[Array, "K 2"], count: int, costs: Float[Array, " K"]
) -> Float[Array, "N 2"]:
    """Each seed is the point that most lowers `costs`, the squared distances to the seeds."""
    distances = squared_distances(points, points)

    def add(costs: Array, _: None) -> tuple[Array, Array]:
        best = jnp.minimum(costs, distances).sum(axis=1).argmin()
        return jnp.minimum(costs, distances[best]), points[best]

    return jax.lax.scan(add, costs, length=count)[1]


def lloyd(points: Float[Array, "K 2"], seeds: Float[Array, "N 2"], fixed: int = 0) -> Clusters:
    """Lloyd's algorithm, in time order. Empty clusters and the first `fixed` seeds stay put."""
    free = jnp.arange(len(seeds))[:, None] >= fixed

    def assign(centres: Array) -> Float[Array, "K N"]:
        return jax.nn.one_hot(squared_distances(points, centres).argmin(axis=1), len(seeds))

    def update(_: int, centres: Array) -> Array:
        belongs = assign(centres)[..., None]
        counts = belongs.sum(axis=0)
        means = (belongs * points[:, None]).sum(axis=0) / jnp.maximum(counts, 1)
        return jnp.where(free & (counts > 0), means, centres)

    centres = jax.lax.fori_loop(0, _ITERATIONS, update, seeds)
    centres = centres[jnp.argsort(centres.sum(axis=1))]  # Rounding may swap the seeds' order.
    return centres, assign(centres).mean(axis=0)
