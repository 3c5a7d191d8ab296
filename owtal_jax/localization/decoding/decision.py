"""Which classes to localize in a video: CELL's Algorithm 1 and its threshold."""

import numpy as np
from jaxtyping import Float

CONFIDENT_SCORE = 0.5
NEVER = 1e9  # A threshold that nothing exceeds. It is finite, so that JSON can hold it.


def closed_set_classes(
    class_scores: Float[np.ndarray, " C"], threshold: float = 0.2
) -> tuple[int, ...]:
    """The classes that score at least the threshold, or else the best one."""
    passing = np.flatnonzero(np.asarray(class_scores) >= threshold)
    return tuple(passing.tolist()) or (int(np.argmax(class_scores)),)


def choose_classes(
    class_scores: Float[np.ndarray, " C"], novelty: float, tau: float, closed_set: tuple[int, ...]
) -> tuple[int, ...]:
    """Ψ of Algorithm 1, where C stands for unknown. Comparisons follow the authors' code."""
    if float(novelty) <= float(tau):
        return closed_set
    unknown = len(class_scores)
    best = int(np.argmax(class_scores))
    return (best, unknown) if class_scores[best] >= CONFIDENT_SCORE else (unknown,)


def quantile95(values: Float[np.ndarray, " N"]) -> float:
    """Element ⌊0.95 N⌋ of the ascending order, without interpolation."""
    return float(np.sort(values)[len(values) * 95 // 100])
