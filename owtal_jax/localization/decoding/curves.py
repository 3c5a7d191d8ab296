"""From one class's probability over time to scored segments, by thresholds at several levels."""

import numpy as np
from jaxtyping import Float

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
    labels = np.flatnonzero(probabilities.max(axis=0) > least).tolist()
    return Detections.join(
        [segments(probabilities[:, label], label, smoothing) for label in labels]
    )


def segments(curve: Curve, label: int, smoothing: float) -> Detections:
    """The runs above each level, with bounds finer than a snippet, by outer-inner contrast."""
    curve = signals.gaussian(np.asarray(curve, np.float64), smoothing)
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


def suppressed(found: Detections) -> Detections:
    """Soft-NMS, without the segments that it leaves with almost no score."""
    found = found[found.score > LEAST_SCORE]
    scores = soft_nms(found.bounds, found.score, *NMS, floor=LEAST_SCORE)
    found = Detections(found.label, found.bounds, scores)
    return found[found.score > LEAST_SCORE]


def means(curve: Curve, bounds: Bounds) -> Float[np.ndarray, " N"]:
    """The curve's mean within each interval. It is 0 beyond the video."""
    totals = np.interp(bounds, np.arange(len(curve) + 1), np.append(0, np.cumsum(curve)))
    return (totals[:, 1] - totals[:, 0]) / (bounds[:, 1] - bounds[:, 0])


def crossings(curve: Curve, levels: Float[np.ndarray, " K"]) -> Bounds:
    """Where the line through the snippets' centres passes each level, or else the video's ends."""
    by_level = [threshold_runs(curve, level) for level in levels[:, None]]
    runs, level = np.concatenate(by_level), np.repeat(levels, list(map(len, by_level)))[:, None]
    before, after = curve[np.maximum(runs - 1, 0)], curve[np.minimum(runs, len(curve) - 1)]
    is_inside = (runs > 0) & (runs < len(curve))
    past_centre = (level - before) / np.where(is_inside, after - before, 1)
    return runs + np.where(is_inside, past_centre - 0.5, 0)
