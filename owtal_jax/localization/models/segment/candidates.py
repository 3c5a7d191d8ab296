"""The segments of a video that may be actions, cut from curves of belief over time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import ndimage, special

from owtal_jax.localization.decoding import proposals
from owtal_jax.localization.decoding.suppression import soft_nms, support
from owtal_jax.localization.models.base import Analysis, Arrays
from owtal_jax.localization.types import Detections

CURVE_SHARES = np.linspace(0.1, 0.9, 9)
CURVE_NMS = (0.1, 0.0)  # The width and the pad.


def damping(analysis: Analysis) -> Float[np.ndarray, " T"]:
    """Below 1 where a row looks like the videos with no action. Without those it is always 1."""
    return np.minimum(2 * analysis.attention, 1)


def beliefs(analysis: Analysis) -> Float[np.ndarray, "T C+1"]:
    """Each class's share of a row's evidence, with background's last."""
    return damping(analysis)[:, None] * special.softmax(analysis.activations.astype(float), axis=1)


def curve_proposals(curve: Float[np.ndarray, " T"], label: int) -> Detections:
    """Runs of a belief between its least and its peak, or the whole video if it is nearly level.

    The best runs stand out from their margins, are not brief, and recur at many thresholds.
    """
    curve = ndimage.gaussian_filter1d(curve, 1.3, mode="nearest")
    least, peak = curve.min(), max(curve.max(), 1e-12)
    relative, level = (curve - least) / max(peak - least, 1e-12), (least / peak) ** 4
    runs = proposals.threshold_runs(relative, CURVE_SHARES)
    length = runs[:, 1] - runs[:, 0]
    scores = (
        np.maximum(proposals.contrast(relative, runs, proposals.CO2NET_MARGIN_DIVISOR), 0) + 0.2
    ) / 1.2
    scores *= length / (length + 3) * np.sqrt(support(runs) / len(CURVE_SHARES))
    bounds = np.vstack([runs, [0.0, len(curve)]])
    scores = soft_nms(bounds, peak**1.5 * np.append((1 - level) * scores, level), *CURVE_NMS)
    return Detections(np.full(len(bounds), label), bounds, scores)[scores > 3e-4]


def _offsets(analysis: Analysis, centre: Float[np.ndarray, " E"]) -> Float[np.ndarray, " T"]:
    """Each smoothed row's squared distance from a point."""
    rows = ndimage.gaussian_filter1d(analysis.head["input"][: analysis.rows], 1.0, axis=0)
    return np.square(rows - centre).sum(axis=1)


def fit_background(analyses: Sequence[Analysis]) -> Arrays:
    """The mean background row, and how far from it background usually lies."""
    weights = [beliefs(analysis)[:, -1] + 1e-9 for analysis in analyses]
    pairs, total = list(zip(weights, analyses, strict=True)), sum(w.sum() for w in weights)
    centre = np.sum([w @ one.head["input"][: one.rows] for w, one in pairs], axis=0) / total
    spread = sum(w @ _offsets(analysis, centre) for w, analysis in pairs) / total
    return {"centre": centre, "spread": np.float64(max(spread, 1e-12))}


def candidates(analysis: Analysis, background: Arrays) -> Detections:
    """Runs of each class's belief, of background's (label C), and of unusual rows (C + 1).

    An unknown action may get no evidence, or a little for several classes. Only the last two kinds
    of run have its bounds then.
    """
    offsets = np.maximum(_offsets(analysis, background["centre"]), background["spread"])
    unusual = (1 - (background["spread"] / offsets) ** 3) * damping(analysis)
    curves = (*beliefs(analysis).T, unusual)
    return Detections.join([curve_proposals(curve, label) for label, curve in enumerate(curves)])
