"""What a model says of one query."""

import dataclasses

import numpy as np
from jaxtyping import Float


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
