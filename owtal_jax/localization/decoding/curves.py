"""From probabilities over time to scored segments, by thresholds at several levels."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.localization import signals
from owtal_jax.localization.decoding import proposals
from owtal_jax.localization.decoding.proposals import threshold_runs
from owtal_jax.localization.decoding.suppression import soft_nms, support, voted
from owtal_jax.localization.types import Detections

Curve = Float[np.ndarray, " T"]
Probabilities = Float[np.ndarray, "T C"]
Bounds = Float[np.ndarray, "N 2"]

NMS = (0.1, 0.0)  # The width and the pad.
LEAST_SCORE = 1e-3

_LEVELS = np.linspace(0.1, 0.9, 9)
_MARGIN_SHARE = 0.25
_BRIEF_ROWS = 1


def of_classes(probabilities: Probabilities, smoothing: float, least: float) -> Detections:
    """The segments of every class whose probability passes `least` somewhere."""
    return of_videos([probabilities], smoothing, least)[0]


def of_videos(videos: Sequence[Probabilities], smoothing: float, least: float) -> list[Detections]:
    """`of_classes` for each video. Their curves are cut together, which is far faster."""
    labels = [np.flatnonzero(own.max(axis=0) > least) for own in videos]
    smooth = [
        signals.gaussian(own[:, passing].astype(np.float64), smoothing).T
        for own, passing in zip(videos, labels, strict=True)
    ]
    found, firsts = _segments(smooth), np.cumsum([0, *map(len, labels)])
    edges = np.searchsorted(found.label, firsts).tolist()
    label = np.concatenate(labels)[found.label]
    return [
        Detections(label[first:last], found.bounds[first:last], found.score[first:last])
        for first, last in itertools.pairwise(edges)
    ]


def _segments(videos: Sequence[Float[np.ndarray, "C T"]]) -> Detections:
    """The runs above each level, with bounds finer than a snippet, by outer-inner contrast.

    A segment's label is the number of its curve, and they come in that order.
    """
    length = np.concatenate([np.full(len(own), own.shape[1]) for own in videos])
    values = np.concatenate([own.ravel() for own in videos])
    first, every = np.cumsum(length) - length, np.arange(len(length))
    least, peak = np.minimum.reduceat(values, first), np.maximum.reduceat(values, first)
    # Where a scene alone suggests the class, the action is what rises above that.
    rise = (values - least.repeat(length)) / np.maximum(peak - least, 1e-9).repeat(length)
    curve, bounds = _crossings(rise, length, _LEVELS)
    start, end = bounds.T
    margin = np.maximum(_MARGIN_SHARE * (end - start), 1)
    edges = np.clip([start - margin, start, end, end + margin], 0, length[curve]) + first[curve]
    before, inside, after = np.diff(_integral(rise, edges), axis=0)
    contrast = inside / (end - start) - (before + after) / margin / 2
    contrast *= (end - start) / (end - start + _BRIEF_ROWS)
    bounds = voted(bounds, np.maximum(contrast, 1e-6), first[curve] + curve)
    flatness = (least / np.maximum(peak, 1e-9)) ** 4
    found = Detections(
        np.append(curve, every),
        np.vstack([bounds, np.column_stack([0 * length, length])]),
        np.append(peak[curve] * (1 - flatness[curve]) * contrast, peak * flatness),
    )
    found = found[np.argsort(found.label, kind="stable")]
    return suppressed(found, (first + every)[found.label])


def whole_snippet_segments(curve: Float[np.ndarray, " T"], label: int) -> Detections:
    """As `segments`, for a curve learnt from tags alone, which is too rough for finer bounds.

    A run also scores by how many levels agree on it.
    """
    curve = signals.gaussian(curve, 1.3)
    least, peak = curve.min(), max(curve.max(), 1e-12)
    relative, level = (curve - least) / max(peak - least, 1e-12), (least / peak) ** 4
    runs = threshold_runs(relative, _LEVELS)
    length = runs[:, 1] - runs[:, 0]
    scores = (
        np.maximum(proposals.contrast(relative, runs, proposals.CO2NET_MARGIN_DIVISOR), 0) + 0.2
    ) / 1.2
    scores *= length / (length + 3) * np.sqrt(support(runs) / len(_LEVELS))
    bounds = np.vstack([runs, [0.0, len(curve)]])
    scores = soft_nms(bounds, peak**1.5 * np.append((1 - level) * scores, level), *NMS)
    return Detections(np.full(len(bounds), label), bounds, scores)[scores > 3e-4]


def suppressed(found: Detections, shifts: Int[np.ndarray, " N"] | int = 0) -> Detections:
    """Soft-NMS, without the segments that it leaves with almost no score.

    Args:
        shifts: Move apart the segments that are not to compete.
    """
    score, is_strong = found.score.copy(), found.score > LEAST_SCORE
    apart = (found.bounds.T + shifts).T[is_strong]
    score[is_strong] = soft_nms(apart, score[is_strong], *NMS, floor=LEAST_SCORE)
    return Detections(found.label, found.bounds, score)[score > LEAST_SCORE]


def means(curves: Float[np.ndarray, "T *C"], bounds: Bounds) -> Float[np.ndarray, "N *C"]:
    """Each curve's mean within each interval. It is 0 beyond the video."""
    start, end = _integral(curves, bounds.T.clip(0, len(curves)))
    return ((end - start).T / (bounds[:, 1] - bounds[:, 0])).T


def _integral(curves: Float[np.ndarray, "T *C"], ends: np.ndarray) -> np.ndarray:
    """From the start to each of these places."""
    rows = np.minimum(ends.astype(int), len(curves) - 1)
    lacking = (rows + 1 - ends).reshape(ends.shape + (1,) * (curves.ndim - 1))
    return np.cumsum(curves, axis=0, dtype=np.float64)[rows] - lacking * curves[rows]


def crossings(curve: Curve, levels: Float[np.ndarray, " K"]) -> Bounds:
    """Where the line through the snippets' centres passes each level, or else the video's ends."""
    return _crossings(curve, np.array([len(curve)]), levels)[1]


def _crossings(
    values: Curve, lengths: Int[np.ndarray, " M"], levels: Float[np.ndarray, " K"]
) -> tuple[Int[np.ndarray, " N"], Bounds]:
    """Of M curves that lie end to end: each run's curve, and its bounds in that."""
    ends = np.cumsum(lengths)
    parted = np.insert(values.astype(np.float64), np.append(0, ends), np.nan)
    is_above = parted > levels[:, None]
    level, runs = (one.reshape(-1, 2) for one in np.nonzero(is_above[:, 1:] != is_above[:, :-1]))
    before, after = parted[runs], parted[runs + 1]
    past_centre = np.nan_to_num((levels[level] - before) / (after - before), nan=0.5)
    firsts = ends - lengths + np.arange(len(ends))
    curve = np.searchsorted(firsts, runs[:, 0], "right") - 1
    return curve, runs - firsts[curve, None] + (past_centre - 0.5)
