"""How unlike the training segments a segment is, both to the network and in its input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from owtal_jax.localization.decoding.decision import NEVER
from owtal_jax.localization.models.base import Analysis, Arrays
from owtal_jax.localization.types import Detections

MAX_SEGMENTS = 4096
NEW_VIDEO = -1

_NEIGHBOURS = 3
_QUERIES_AT_ONCE = 512
_FARTHEST = 2.0  # Between unit vectors.
_VIEWS = ("hidden", "input")
_SHARE_OF_BEST = 0.15
_TRIMMED_ROWS = 1  # Smoothing widens a run, so its ends may show a neighbouring action.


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


class Video(NamedTuple):
    """A video's candidate segments. `owner` is its number in the banks, if it is in them."""

    analysis: Analysis
    segments: Detections
    owner: int = NEW_VIDEO

    def where(self, mask: Bool[np.ndarray, " N"]) -> "Video":
        return self._replace(segments=self.segments[mask])

    def strong(self) -> "Video":
        """Keeps the better runs of a class or of background."""
        runs = self.where(self.segments.label <= len(self.analysis.class_scores))
        scores = runs.segments.score
        return runs.where(scores >= _SHARE_OF_BEST * scores.max(initial=0))


def _segment_means(
    analysis: Analysis, view: str, bounds: Float[np.ndarray, "N 2"], fitted: Arrays
) -> Float[np.ndarray, "N E"]:
    """The mean of a head's output over each segment, less its ends as far as two rows are left."""
    limit = fitted.get("trimmed_rows", 0)  # A saved bank that names none holds whole segments.
    bounds = bounds + np.clip((bounds[:, 1:] - bounds[:, :1] - 2) // 2, 0, limit) * [1, -1]
    rows = analysis.head[view][: analysis.rows]
    totals = np.vstack([np.zeros(rows.shape[1]), np.cumsum(rows, axis=0, dtype=np.float64)])
    start = np.minimum(np.round(bounds[:, 0]), len(rows) - 1).astype(int)
    end = np.clip(np.round(bounds[:, 1]), start + 1, len(rows)).astype(int)
    return (totals[end] - totals[start]) / (end - start)[:, None]


def _log_distances(video: Video, fitted: Arrays) -> Float[np.ndarray, "N 2"]:
    """The network packs some classes tighter than others, so its distance is a relative one."""
    bounds, owner = video.segments.bounds, np.full(len(video.segments), video.owner)
    (hidden, radius), (plain, _) = (
        Bank(**fitted[view]).distances(_segment_means(video.analysis, view, bounds, fitted), owner)
        for view in _VIEWS
    )
    return np.log(np.column_stack([hidden / radius, plain]))


def can_fit(videos: Sequence[Video]) -> bool:
    return any(len(video.strong().segments) for video in videos)


def fit_novelty(trained: Sequence[Video], held_out: Sequence[Video]) -> Arrays:
    """A bank for each view, and the scale on which the held-out videos' segments have 0 ± 1."""
    trained = [video.strong() for video in trained]
    label = np.concatenate([video.segments.label for video in trained])
    owner = np.concatenate([np.full(len(video.segments), video.owner) for video in trained])
    fitted: Arrays = {"trimmed_rows": np.int64(_TRIMMED_ROWS)}
    for view in _VIEWS:
        means = [_segment_means(v.analysis, view, v.segments.bounds, fitted) for v in trained]
        fitted[view] = Bank.fit(np.concatenate(means), label, owner)._asdict()
    logs = np.concatenate([_log_distances(video.strong(), fitted) for video in held_out])
    return fitted | {"mean": logs.mean(axis=0), "deviation": np.maximum(logs.std(axis=0), 0.01)}


def segment_novelty(video: Video, fitted: Arrays) -> Float[np.ndarray, " N"]:
    return ((_log_distances(video, fitted) - fitted["mean"]) / fitted["deviation"]).mean(axis=1)


def embed_segments(
    analysis: Analysis, bounds: Float[np.ndarray, "N 2"], fitted: Arrays
) -> Float[np.ndarray, "N E"]:
    """Where segments lie in the banks' spaces."""
    means = {view: _segment_means(analysis, view, bounds, fitted) for view in _VIEWS}
    return np.hstack([Bank(**fitted[view]).embed(means[view]) for view in _VIEWS])


def novelty_threshold(known: Float[np.ndarray, " N"]) -> float:
    """What 95% of new known videos stay below: higher, the fewer there are to go by.

    With few videos, a fitted normal is steadier than a quantile.
    """
    if (count := len(known)) < 2:
        return NEVER
    reach = special.stdtrit(count - 1, 0.95) * np.sqrt(1 + 1 / count)
    return float(known.mean() + reach * known.std(ddof=1))
