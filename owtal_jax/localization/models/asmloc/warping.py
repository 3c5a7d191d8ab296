"""ASM-Loc's dynamic segment sampling, which stretches short proposals in time. NumPy, float64.

Proposals are rows of (label, start, end, score), with times in the video's own rows.
"""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.intervals import runs
from owtal_jax.localization.signals import Taps, interpolation

Proposals = Float[np.ndarray, "P 4"]

_STRETCHED_ROWS = 12
_SCORE_SHARE = 0.7


def widen(bounds: Float[np.ndarray, "P 2"]) -> Float[np.ndarray, "P 2"]:
    """Doubles each length about its centre."""
    return bounds + np.diff(bounds) * [-0.5, 0.5]


def _confident(proposals: Proposals) -> Float[np.ndarray, "Q 2"]:
    """The bounds of each class's best proposals, up to a share of its summed scores."""
    kept = [np.zeros((0, 2))]
    for label in np.unique(proposals[:, 0]):
        own = proposals[proposals[:, 0] == label]
        own = own[np.argsort(-own[:, 3], kind="stable")]
        sums = np.cumsum(own[:, 3])
        kept.append(own[: (sums <= _SCORE_SHARE * sums.max()).sum(), 1:3])
    return np.concatenate(kept)


def _piecewise(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    piece = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    slope = np.diff(values)[piece] / np.diff(knots)[piece]
    return values[piece] + slope * (x - knots[piece])


@dataclasses.dataclass(frozen=True)
class Warp:
    """Row t of a video takes `weights[t]` positions."""

    weights: Float[np.ndarray, " L"]

    @classmethod
    def of(cls, rows: int, proposals: Proposals | None) -> "Warp":
        weights = np.ones(rows)
        if proposals is not None:
            bounds = np.round(widen(_confident(proposals)))
            for first, last in np.clip(bounds, 0, rows - 1).astype(int):
                if first < last:
                    span = weights[first : last + 1]
                    np.maximum(span, _STRETCHED_ROWS / len(span), out=span)
        for start, end in runs(weights > 1):
            total = weights[start:end].sum()
            weights[start:end] *= np.round(total) / total
        return cls(weights)

    @functools.cached_property
    def _edges(self) -> Float[np.ndarray, " L+1"]:
        return np.append(0.0, np.cumsum(self.weights))

    @property
    def length(self) -> int:
        return round(self._edges[-1])

    def taps(self) -> Taps:
        """How each warped position is made of the video's rows."""
        return interpolation(self._inverse(np.arange(1, self.length + 1)) - 1, len(self.weights))

    def to_network(self, times: Float[np.ndarray, "..."], length: int) -> Float[np.ndarray, "..."]:
        """Positions among the network's `length` rows."""
        warped = _piecewise(times + 1, np.arange(len(self._edges)), self._edges)
        return (warped - 1) * length / self.length

    def to_video(self, shares: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """The video's own rows at these shares of the network's input."""
        return self._inverse(self._edges[-1] * shares)

    def _inverse(self, positions: np.ndarray) -> np.ndarray:
        return _piecewise(positions, self._edges, np.arange(len(self._edges)))


def evenly(rows: int, limit: int) -> Int[np.ndarray, " T"]:
    """Outside training: every row, or `limit` evenly spaced ones."""
    length = min(rows, limit)
    return np.arange(length) * rows // length


def training_taps(warp: Warp, length: int, rng: np.random.Generator) -> Taps:
    """Exactly `length` positions: interpolated if the video is shorter, else one from each bin."""
    rows, weights = warp.taps()
    if warp.length > length:
        edges = np.round(np.linspace(0, warp.length - 1, length + 1)).astype(int)
        positions = rng.integers(edges[:-1], edges[1:]).astype(float)
    else:
        positions = np.linspace(0, warp.length - 1, length)
    outer, shares = interpolation(positions, warp.length)
    return rows[outer].reshape(length, -1), (shares[..., None] * weights[outer]).reshape(length, -1)


def segment_list(
    proposals: Proposals, warp: Warp, length: int, limit: int
) -> Int[np.ndarray, "G 2"]:
    """Inclusive, widened bounds of the proposals that no other contains; the best if too many."""
    ordered = proposals[np.lexsort((proposals[:, 3], proposals[:, 1]))]
    reach = np.maximum.accumulate(np.append(-np.inf, ordered[:, 2]))[:-1]
    kept = ordered[ordered[:, 2] > reach]
    kept = kept[np.sort(np.argsort(-kept[:, 3], kind="stable")[:limit])]
    bounds = np.round(widen(warp.to_network(kept[:, 1:3], length)))
    return np.clip(bounds, 0, length - 1).astype(int)


def pseudo_labels(
    proposals: Proposals, warp: Warp, length: int, classes: int
) -> Float[np.ndarray, "T C+1"]:
    """Each position's distribution over the classes proposed there, or else background."""
    marks = np.zeros((length, classes + 1), np.float32)
    bounds = np.round(warp.to_network(proposals[:, 1:3], length)).astype(int)
    for label, (first, last) in zip(proposals[:, 0].astype(int), bounds, strict=True):
        marks[max(first, 0) : last + 1, label] = 1
    marks[:, -1] = ~marks.any(axis=1)
    return marks / marks.sum(axis=1, keepdims=True)
