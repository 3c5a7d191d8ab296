"""What a model makes of a video, and says of one query."""

import dataclasses

import numpy as np
from jaxtyping import Float

from owtal_jax.core.timebase import Timebase


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """One video as a model has encoded it. `length` is its time steps before any resampling."""

    steps: Float[np.ndarray, "T D"] = dataclasses.field(repr=False)
    length: int
    timebase: Timebase


@dataclasses.dataclass(frozen=True)
class Answer:
    """Moments as rows of (start, end, score): seconds, or inside a model shares of the video.

    Attributes:
        ranked: Best first. The order, not the score, is the ranking.
        centroids: DeNet's cluster centres, which the paper scores for R@5; None for other models.
    """

    ranked: Float[np.ndarray, "N 3"]
    centroids: Float[np.ndarray, "K 3"] | None = None
    duration_s: float | None = None
