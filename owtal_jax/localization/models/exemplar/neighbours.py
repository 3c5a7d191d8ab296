"""Exact nearest-neighbour search in the memory bank, on a device."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.runtime.inference import padded

NEIGHBOURS = 10
TINY = 1e-4  # Of a squared distance between rows whose length is about 1.

_BLOCK = 16
_PADDED_ROWS = 256  # Banks of like size share a compiled search.


class Stream(NamedTuple):
    """One stream of some rows. A typical length is 1, and padding has 0."""

    directions: Float[np.ndarray, "N D"]
    lengths: Float[np.ndarray, " N"]


class Candidates(NamedTuple):
    """The rows that are searched, as in `Bank`."""

    streams: Sequence[Stream]
    label: Int[np.ndarray, " N"]
    group: Int[np.ndarray, " N"]
    radius: Float[np.ndarray, "N V"]

    def among(self, kept: Bool[np.ndarray, " N"]) -> "Candidates":
        size = max(-(-int(kept.sum()) // _PADDED_ROWS), 1) * _PADDED_ROWS
        return jax.tree.map(lambda column: padded(column[kept], size), self)


Queries = tuple[Sequence[Stream], Int[Array, " T"], Int[Array, " T"]]
Nearest = Float[Array, "2 T K"]  # Squared distances, infinite where rows are too few, and radii.


def distances(bank: tuple[Candidates, Candidates], queries: Queries) -> Float[Array, "T 3 V"]:
    """As `Index.distances`, from a bank's actions and its background."""
    (streams, group, without), by_view = queries, []
    for view, squares in enumerate(zip(*(_squares(part, streams) for part in bank), strict=True)):
        farthest = jnp.maximum(*(own.max(1, where=own < jnp.inf, initial=0) for own in squares))
        nearest = []
        for part, own in zip(bank, squares, strict=True):
            is_hidden = (group[:, None] == part.group) | (without[:, None] == part.label)
            least, which = _least(jnp.where(is_hidden & (own < jnp.inf), farthest[:, None], own))
            nearest.append(jnp.stack([least, jnp.asarray(part.radius)[which, view]]))
        both = jnp.concatenate(nearest, axis=-1)
        best = jax.lax.top_k(-both[0], NEIGHBOURS)[1]
        distance, radius = _means(jnp.take_along_axis(both, best[None], axis=-1))
        background = jnp.where(nearest[1][0, :, 0] < jnp.inf, _means(nearest[1])[0], distance)
        by_view.append(jnp.stack([distance, distance - radius, background], axis=1))
    return jnp.stack(by_view, axis=-1)


def _squares(bank: Candidates, streams: Sequence[Stream]) -> Iterator[Float[Array, "T N"]]:
    """In each view. Those to padding are infinite."""
    for (own, length), (banked, lengths) in zip(streams, bank.streams, strict=True):
        angles = 2 - 2 * jnp.matmul(own, banked.T)
        as_it_is = angles * length[:, None] * lengths + jnp.square(length[:, None] - lengths)
        yield from (jnp.where(lengths > 0, view, jnp.inf) for view in (as_it_is, angles))


def _means(nearest: Nearest) -> tuple[Float[Array, " T"], Float[Array, " T"]]:
    """The log of the mean distance, and the mean radius."""
    squares, radii = nearest
    distance = jnp.sqrt(jnp.maximum(squares, TINY)).mean(axis=1, where=squares < jnp.inf)
    return jnp.log(distance), radii.mean(axis=1, where=squares < jnp.inf)


def _least(values: Float[Array, "T N"]) -> tuple[Float[Array, "T K"], Int[Array, "T K"]]:
    """The K least of each row lie in the K blocks with the least minima, which saves sorting."""
    minima = functools.reduce(jnp.minimum, jnp.split(values, _BLOCK, axis=1))  # It fuses.
    best = jax.lax.top_k(-minima, NEIGHBOURS)[1]
    places = (best[:, None] + minima.shape[1] * jnp.arange(_BLOCK)[:, None]).reshape(len(best), -1)
    negated, order = jax.lax.top_k(-jnp.take_along_axis(values, places, axis=1), NEIGHBOURS)
    return -negated, jnp.take_along_axis(places, order, axis=1)
