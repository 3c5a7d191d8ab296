"""The distribution over a video's spans, worked out on the host in time linear in its length.

A span is a pair [start, end) of snippet boundaries.
"""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.lib.stride_tricks import sliding_window_view

LENGTHS = 256
_STARTS_AT_ONCE = 2048


class Logits(NamedTuple):
    """A span scores its first snippet's `start`, its last one's `end`, the sum of `inside` over
    it, and its entry in `length`, the last of which serves all longer spans.

    `length` has `LENGTHS` entries and the others one for each snippet, in JAX or NumPy.
    """

    start: Any
    end: Any
    inside: Any
    length: Any


def nearest_span(moment: Any, xp: ModuleType = np) -> Any:
    """Rounds moments to snippet boundaries. A shorter one gets the snippet at its centre."""
    centre = xp.maximum(xp.ceil(moment.mean(axis=-1)), 1)
    start, end = xp.round(moment[..., 0]), xp.round(moment[..., 1])
    return xp.stack([xp.minimum(start, centre - 1), xp.maximum(end, centre)], -1).astype(int)


class SpanDistribution:
    """The softmax over all spans of one video, from logits with no padding."""

    def __init__(self, logits: Logits) -> None:
        start, end, inside, self._length = (np.asarray(part, np.float64) for part in logits)
        self.snippets = len(start)
        totals = np.cumsum(inside)
        self._opening, self._closing = start - totals + inside, end + totals
        self._by_start = self._opening + self._log_sum_over_ends()
        self._log_total = np.logaddexp.reduce(self._by_start)

    def log_probability(self, spans: Int[np.ndarray, "... 2"]) -> Float[np.ndarray, "..."]:
        first, last = spans[..., 0], spans[..., 1] - 1
        return self._opening[first] + self._rest(first, last) - self._log_total

    def quantiles(self, shares: Float[np.ndarray, "N 2"]) -> Int[np.ndarray, "N 2"]:
        """The starts at these quantiles, each with an end given it. Uniform shares draw spans."""
        starts = _quantiles(self._by_start, shares[:, 0])
        ends = np.empty_like(starts)
        for first in np.unique(starts):
            own, logits = starts == first, self._rest(first, np.arange(first, self.snippets))
            ends[own] = first + 1 + _quantiles(logits, shares[own, 1])
        return np.column_stack([starts, ends])

    def _rest(self, first: Any, last: Any) -> np.ndarray:
        return self._closing[last] + self._length[np.minimum(last - first, len(self._length) - 1)]

    def _log_sum_over_ends(self) -> Float[np.ndarray, " T"]:
        """Short spans are summed one by one. Longer ones share a logit, so one sweep sums them."""
        band = min(self.snippets, len(self._length))
        closing = np.concatenate([self._closing, np.full(band, -np.inf)])
        windows, short = sliding_window_view(closing, band)[: self.snippets], []
        for at in range(0, self.snippets, _STARTS_AT_ONCE):
            scores = windows[at : at + _STARTS_AT_ONCE] + self._length[:band]
            highest = scores.max(axis=1)
            short.append(highest + np.log(np.exp(scores - highest[:, None]).sum(axis=1)))
        long = np.logaddexp.accumulate(closing[band:][::-1])[::-1] + self._length[-1]
        return np.logaddexp(np.concatenate(short), long)


def _quantiles(logits: Float[np.ndarray, " T"], shares: Float[np.ndarray, " N"]) -> np.ndarray:
    mass = np.cumsum(np.exp(logits - logits.max()))
    return np.searchsorted(mass[:-1], shares * mass[-1])
