"""From a curve of chances over time to scored segments, with bounds finer than a row."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from owtal_jax.localization.decoding.proposals import threshold_runs
from owtal_jax.localization.decoding.suppression import soft_nms, voted
from owtal_jax.localization.types import Detections

Curve = Float[np.ndarray, " T"]
Bounds = Float[np.ndarray, "N 2"]

NMS = (0.1, 0.0)  # The width and the pad.
LEAST_SCORE = 1e-3

_LEVELS = np.linspace(0.1, 0.9, 9)
_MARGIN_SHARE = 0.25
_BRIEF_ROWS = 1


def of_classes(chances: Float[np.ndarray, "T C"], smoothing: float, least: float) -> Detections:
    """The segments of every class whose chance passes `least` somewhere."""
    labels = np.flatnonzero(chances.max(axis=0) > least).tolist()
    return Detections.join([segments(chances[:, label], label, smoothing) for label in labels])


def segments(curve: Curve, label: int, smoothing: float) -> Detections:
    """The runs above several levels. The best stand out from the rows beside them."""
    curve = np.asarray(curve, np.float64)
    if smoothing:
        curve = ndimage.gaussian_filter1d(curve, smoothing, mode="nearest")
    least, peak = curve.min(), curve.max()
    # Where a scene alone suggests the class, the action is what rises above that.
    rise = (curve - least) / max(peak - least, 1e-9)
    bounds = crossings(rise, _LEVELS)
    start, end = bounds.T
    margin = np.maximum(_MARGIN_SHARE * (end - start), 1)
    before, after = np.column_stack([start - margin, start]), np.column_stack([end, end + margin])
    contrast = means(rise, bounds) - (means(rise, before) + means(rise, after)) / 2
    contrast *= (end - start) / (end - start + _BRIEF_ROWS)
    bounds = voted(bounds, np.maximum(contrast, 1e-6))
    flatness = (least / max(peak, 1e-9)) ** 4
    bounds, scores = (
        np.vstack([bounds, [0, len(curve)]]),
        np.append((1 - flatness) * contrast, flatness),
    )
    return suppressed(Detections(np.full(len(bounds), label), bounds, peak * scores))


def suppressed(found: Detections) -> Detections:
    """Lowers the score of each segment that repeats a better one."""
    found = found[found.score > LEAST_SCORE]
    scores = soft_nms(found.bounds, found.score, *NMS, floor=LEAST_SCORE)
    found = Detections(found.label, found.bounds, scores)
    return found[found.score > LEAST_SCORE]


def means(curve: Curve, bounds: Bounds) -> Float[np.ndarray, " N"]:
    """The curve's mean within each interval. It is 0 beyond the video."""
    totals = np.interp(bounds, np.arange(len(curve) + 1), np.append(0, np.cumsum(curve)))
    return (totals[:, 1] - totals[:, 0]) / (bounds[:, 1] - bounds[:, 0])


def crossings(curve: Curve, levels: Float[np.ndarray, " K"]) -> Bounds:
    """Where the line through the rows' centres passes each level, or else the video's ends."""
    by_level = [threshold_runs(curve, level) for level in levels[:, None]]
    runs, level = np.concatenate(by_level), np.repeat(levels, list(map(len, by_level)))[:, None]
    before, after = curve[np.maximum(runs - 1, 0)], curve[np.minimum(runs, len(curve) - 1)]
    is_inside = (runs > 0) & (runs < len(curve))
    past_centre = (level - before) / np.where(is_inside, after - before, 1)
    return runs + np.where(is_inside, past_centre - 0.5, 0)
