"""Smoothing and interpolation along time, on the host."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

Taps = tuple[Int[np.ndarray, "T taps"], Float[np.ndarray, "T taps"]]


def gaussian(values: Float[np.ndarray, "T ..."], sigma: float) -> Float[np.ndarray, "T ..."]:
    """Gaussian smoothing over `sigma` snippets, with the end values repeated."""
    return ndimage.gaussian_filter1d(values, sigma, axis=0, mode="nearest") if sigma else values


def smoothed_features(features: Float[np.ndarray, "T D"]) -> Float[np.ndarray, "T D"]:
    """Features as they are stored for comparison, since a single snippet is too noisy."""
    return gaussian(features.astype(np.float32), 1.0)


def interpolation(positions: Float[np.ndarray, " T"], rows: int) -> Taps:
    """The two rows and weights that give each position, extrapolating beyond the ends."""
    lower = np.clip(np.floor(positions), 0, max(rows - 2, 0)).astype(int)
    share = positions - lower
    upper = np.minimum(lower + 1, rows - 1)
    return np.column_stack([lower, upper]), np.column_stack([1 - share, share])


def together(
    by_row: Callable[[np.ndarray], np.ndarray], videos: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """What a function of single snippets gives for each video, from one call on them all."""
    ends = np.cumsum([len(rows) for rows in videos])[:-1]
    return np.split(by_row(np.concatenate(videos)), ends) if videos else []
