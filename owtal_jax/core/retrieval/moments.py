"""From a logit for each time step to a few disjoint moments."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from owtal_jax.core.retrieval.embeddings import Embeddings, bilateral
from owtal_jax.core.retrieval.queries import Curve

# Chosen on workout's training videos, as docs/results.md tells.
_DECAY_S = 2.0
_BANDWIDTH = 0.4
_MIN_VARIANCE = 0.01
_FALL = 0.5
_MIN_HEIGHT = 0.5
_LENGTH_WEIGHT = 0.25
_LENGTH_LIMITS_S = (1.0, 16.0)
_USUAL_LENGTH_S = 4.0


def smoothed(logits: Curve, frames: Embeddings, stride_s: float, variance: float) -> Curve:
    """Bilateral smoothing, with weights that decay exponentially in time.

    Args:
        variance: That of all the index's embeddings, which says what a large difference is.
    """
    sharpness = 1 / (_BANDWIDTH * max(variance, _MIN_VARIANCE))
    reach = min(math.ceil(3 * _DECAY_S / stride_s), len(frames))
    penalties = [apart * stride_s / _DECAY_S for apart in range(1, reach + 1)]
    return bilateral(logits.astype(np.float64)[:, None], frames, sharpness, penalties)[:, 0]


def best(logits: Curve, mean: float, stride_s: float, top: int) -> list[tuple[int, int, float]]:
    """The moments around the highest peaks: two time steps and a logit. None holds a −∞.

    Args:
        mean: The mean logit in the whole index.
    """
    found = []
    shortest_s, longest_s = _LENGTH_LIMITS_S
    for start, end in itertools.islice(_spans(logits.copy(), mean), top):
        # A few seconds that fit are better evidence than one frame that does.
        length_s = min(max((end - start) * stride_s, shortest_s), longest_s)
        evidence = _LENGTH_WEIGHT * math.log(length_s / _USUAL_LENGTH_S)
        found.append((start, end, float(logits[start:end].mean()) + evidence))
    return found


def _spans(logits: Curve, mean: float) -> Iterator[tuple[int, int]]:
    """Each grows from its peak to hold the most above a level between the peak and the mean."""
    while np.isfinite(height := logits[peak := int(logits.argmax())]):
        excess = logits - (height - _FALL * max(height - mean, _MIN_HEIGHT))
        start = peak - int(np.cumsum(excess[peak::-1]).argmax())
        end = peak + 1 + int(np.cumsum(excess[peak:]).argmax())
        logits[start:end] = -np.inf
        yield start, end
