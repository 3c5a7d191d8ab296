"""Interval arithmetic, in float64."""

import numpy as np
from jaxtyping import Bool, Float, Int


def iou(
    first: Float[np.ndarray, "... 2"], second: Float[np.ndarray, "... 2"]
) -> Float[np.ndarray, "..."]:
    """Intersection over union of (start, end) pairs, broadcast. Empty or reversed ones give 0."""
    first, second = np.asarray(first, np.float64), np.asarray(second, np.float64)
    shared = np.minimum(first[..., 1], second[..., 1]) - np.maximum(first[..., 0], second[..., 0])
    union = (first[..., 1] - first[..., 0]) + (second[..., 1] - second[..., 0]) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)


def runs(mask: Bool[np.ndarray, " T"]) -> Int[np.ndarray, "N 2"]:
    """The maximal runs of True as half-open [start, end) pairs."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def union(bounds: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, "M 2"]:
    """The same times as disjoint intervals, in order. Empty and reversed ones hold none."""
    bounds = bounds[bounds[:, 0] < bounds[:, 1]]
    start, end = np.sort(bounds[:, 0]), np.sort(bounds[:, 1])
    gaps = np.flatnonzero(start[1:] > end[:-1])
    return np.stack([np.append(start[:1], start[gaps + 1]), np.append(end[gaps], end[-1:])], axis=1)
