"""The score to beat: constant intervals, chosen without reading the video or the sentence."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from grounding_jax.grounding.types import Answer
from owtal_jax.core.annotations.records import Query
from owtal_jax.core.errors import InputError
from owtal_jax.core.intervals import iou

GRID_STEPS = 100
COVERING_IOU = 0.5


def fit_intervals(moments: Float[np.ndarray, "N 2"], count: int = 5) -> Float[np.ndarray, "K 2"]:
    """Picks intervals of a 0.01 grid in turn, each covering the most moments not yet covered.

    Moments and intervals are shares of the duration. Ties go to the earliest start, then end.
    """
    grid = np.stack(np.triu_indices(GRID_STEPS + 1, k=1), axis=1) / GRID_STEPS
    left = np.asarray(moments, float).reshape(-1, 2)
    gains = _coverage(grid, left)
    picks = []
    for _ in range(count):
        picks.append(pick := gains.argmax())
        covered = iou(grid[pick], left) >= COVERING_IOU
        gains -= _coverage(grid, left[covered])
        gains[pick] = -1
        left = left[~covered]
    return grid[picks]


def constant_answers(
    intervals: Float[np.ndarray, "K 2"], queries: Sequence[Query], offset_s: float = 0.0
) -> dict[int | str, Answer]:
    """The same shares of the video for every query, in seconds and with equal scores."""
    shares = np.column_stack([intervals, np.full(len(intervals), 1 / len(intervals))])
    answers = {}
    for query in queries:
        if (length := query.duration_s) is None:
            raise InputError(f"Video {query.video!r} has no duration. Give a durations file.")
        seconds = shares * [length - offset_s, length - offset_s, 1] + [offset_s, offset_s, 0]
        answers[query.id] = Answer(seconds, duration_s=length)
    return answers


def _coverage(
    grid: Float[np.ndarray, "C 2"], moments: Float[np.ndarray, "N 2"]
) -> Int[np.ndarray, " C"]:
    """How many moments each interval covers; one at a time, to bound the memory."""
    return np.array([np.count_nonzero(iou(one, moments) >= COVERING_IOU) for one in grid])
