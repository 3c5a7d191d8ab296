"""ASM-Loc's proposals: runs in curves upsampled twentyfold, then hard NMS."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.intervals import runs
from owtal_jax.localization.decoding.proposals import contrast
from owtal_jax.localization.decoding.suppression import hard_nms
from owtal_jax.localization.models.asmloc.warping import Warp, interpolation
from owtal_jax.localization.models.base import Analysis
from owtal_jax.localization.types import Detections


class Thresholds(NamedTuple):
    attention: Sequence[float]
    classes: Sequence[float]


FINAL_THRESHOLDS = Thresholds([n / 40 for n in range(4, 37)], (0.15, 0.2))
REFINING_THRESHOLDS = Thresholds([n / 40 for n in range(16, 37)], ())

_UPSAMPLING = 20
_NMS_PAD_ROWS = 25 / 16  # The authors' NMS adds one second to lengths: this many THUMOS-14 rows.


def _upsample(curve: Float[np.ndarray, " T"]) -> Float[np.ndarray, " fine"]:
    rows, weights = interpolation(np.arange(_UPSAMPLING * len(curve)) / _UPSAMPLING, len(curve))
    return (curve[rows] * weights).sum(axis=1)


def _runs_from(curve: Float[np.ndarray, " fine"], threshold: float) -> Int[np.ndarray, "N 2"]:
    found = runs(curve >= threshold)
    return found[found[:, 1] - found[:, 0] >= 2]


def asmloc_proposals(
    analysis: Analysis, chosen: Sequence[int], novelty: float, thresholds: Thresholds
) -> Detections:
    """Detections in the video's own rows. The unknown label is scored on the attention."""
    warp = Warp.of(analysis.rows, analysis.proposals)
    gated = analysis.attention[:, None].astype(np.float64) * analysis.activations
    weights = np.exp(gated - gated.max(axis=1, keepdims=True))
    posteriors = weights / weights.sum(axis=1, keepdims=True)
    attention = _upsample(analysis.attention)
    shared = np.concatenate(
        [_runs_from(attention, threshold) for threshold in thresholds.attention]
    )
    parts = []
    for label in chosen:
        if label == len(analysis.class_scores):
            spans, scores = shared, contrast(attention, shared, 5) + 0.2 * novelty
        else:
            curve = _upsample(posteriors[:, label])
            sources = [
                (np.where(curve >= t, curve, 0), _runs_from(curve, t)) for t in thresholds.classes
            ]
            sources.append((curve, shared))
            spans = np.concatenate([found for _, found in sources])
            scores = np.concatenate([contrast(values, found, 5) for values, found in sources])
        bounds = warp.to_video(spans / len(attention))
        kept = hard_nms(bounds, scores, 0.45, _NMS_PAD_ROWS)
        parts.append(Detections(np.full(len(kept), label), bounds[kept], scores[kept]))
    return Detections.join(parts)
