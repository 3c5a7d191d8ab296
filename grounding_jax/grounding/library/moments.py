"""From a score for each row, as a logit, to a few disjoint moments."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from grounding_jax.grounding.library.index import Rows, Values

# Chosen on workout's training videos, as docs/search.md tells.
_REACH_S = 2.0
_TOLERANCE = 0.4
_LEAST_VARIANCE = 0.01
_FALL = 0.5
_LEAST_HEIGHT = 0.5
_LENGTH_WEIGHT = 0.25
_LENGTH_LIMITS_S = (1.0, 16.0)
_USUAL_LENGTH_S = 4.0


def smoothed(scores: Values, rows: Rows, stride_s: float, variance: float) -> Values:
    """A mean over nearby rows, in which those that look different count for less.

    Args:
        variance: That of all the library's rows, which says what a large difference is.
    """
    tolerance = _TOLERANCE * max(variance, _LEAST_VARIANCE)
    totals, weights = scores.astype(np.float64), np.ones(len(scores))
    for apart in range(1, min(math.ceil(3 * _REACH_S / stride_s) + 1, len(rows))):
        likeness = np.einsum("td,td->t", rows[apart:], rows[:-apart])
        weight = np.exp((likeness - 1) / tolerance - apart * stride_s / _REACH_S)
        totals[apart:] += weight * scores[:-apart]
        totals[:-apart] += weight * scores[apart:]
        weights[apart:] += weight
        weights[:-apart] += weight
    return totals / weights


def best(scores: Values, usual: float, stride_s: float, top: int) -> list[tuple[int, int, float]]:
    """The moments around the highest peaks: two rows and a logit. None holds a score of −∞.

    Args:
        usual: The mean score in the whole library.
    """
    found = []
    shortest_s, longest_s = _LENGTH_LIMITS_S
    for start, end in itertools.islice(_spans(scores.copy(), usual), top):
        # A few seconds that fit are better evidence than one frame that does.
        length_s = min(max((end - start) * stride_s, shortest_s), longest_s)
        evidence = _LENGTH_WEIGHT * math.log(length_s / _USUAL_LENGTH_S)
        found.append((start, end, float(scores[start:end].mean()) + evidence))
    return found


def _spans(scores: Values, usual: float) -> Iterator[tuple[int, int]]:
    """Each grows from its peak to hold the most score above a level between peak and usual."""
    while np.isfinite(height := scores[peak := int(scores.argmax())]):
        excess = scores - (height - _FALL * max(height - usual, _LEAST_HEIGHT))
        start = peak - int(np.cumsum(excess[peak::-1]).argmax())
        end = peak + 1 + int(np.cumsum(excess[peak:]).argmax())
        scores[start:end] = -np.inf
        yield start, end
