"""A bounded memory of training segments, and how far a new segment lies from it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

MAX_SEGMENTS = 4096

_NEIGHBOURS = 3
_QUERIES_AT_ONCE = 512
_FARTHEST = 2.0  # Between unit vectors.


class Bank(NamedTuple):
    """Segments as unit vectors, in a space where they vary equally in all ways within a class.

    Attributes:
        owner: Each segment's video.
        radius: Each segment's distance to its neighbours from other videos.
    """

    centre: Float[np.ndarray, " E"]
    whitening: Float[np.ndarray, "E E"]
    points: Float[np.ndarray, "N E"]
    owner: Int[np.ndarray, " N"]
    radius: Float[np.ndarray, " N"]

    @classmethod
    def fit(
        cls,
        segments: Float[np.ndarray, "M E"],
        label: Int[np.ndarray, " M"],
        owner: Int[np.ndarray, " M"],
    ) -> "Bank":
        residuals = segments.copy()
        for one in np.unique(label):
            residuals[label == one] -= segments[label == one].mean(axis=0)
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(segments))
        # Few videos tell little about many directions, so then the space is left more as it is.
        shrinkage = 0.02 + 0.05 * len(variances) / len(np.unique(owner))
        whitening = axes / np.sqrt(np.maximum(variances + shrinkage * variances.mean(), 1e-12))
        kept = np.linspace(0, len(segments) - 1, min(len(segments), MAX_SEGMENTS)).astype(int)
        bank = cls(segments.mean(axis=0), whitening, segments, owner[kept], np.ones(len(kept)))
        bank = bank._replace(points=bank.embed(segments[kept]))
        return bank._replace(radius=bank.distances(segments[kept], owner[kept])[0])

    def embed(self, segments: Float[np.ndarray, "Q E"]) -> Float[np.ndarray, "Q E"]:
        points = (segments - self.centre) @ self.whitening
        norms = np.linalg.norm(points, axis=1, keepdims=True)
        return (points / np.maximum(norms, 1e-12)).astype(np.float32)

    def distances(
        self, segments: Float[np.ndarray, "Q E"], owner: Int[np.ndarray, " Q"]
    ) -> tuple[Float[np.ndarray, " Q"], Float[np.ndarray, " Q"]]:
        """The mean distance to the nearest segments of other videos, and their mean radius."""
        distance, radius = np.empty(len(segments)), np.empty(len(segments))
        count = min(_NEIGHBOURS, len(self.points))
        for first in range(0, len(segments), _QUERIES_AT_ONCE):
            part = slice(first, first + _QUERIES_AT_ONCE)
            squares = 2 - 2 * self.embed(segments[part]) @ self.points.T
            squares[owner[part, None] == self.owner] = _FARTHEST**2
            nearest = np.argpartition(squares, count - 1, axis=1)[:, :count]
            squares = np.maximum(np.take_along_axis(squares, nearest, axis=1), 1e-4)
            distance[part] = np.sqrt(squares).mean(axis=1)
            radius[part] = self.radius[nearest].mean(axis=1)
        return distance, radius
