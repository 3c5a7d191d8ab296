"""The papers' decoders, as published: from attention and class activations to segments."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core import intervals
from owtal_jax.localization.decoding.suppression import hard_nms, soft_nms_rows
from owtal_jax.localization.signals import interpolation
from owtal_jax.localization.types import Detections

CO2NET_THRESHOLDS = np.linspace(0.1, 0.9, 10)
CO2NET_MARGIN_DIVISOR = 4
VIDEO_SCORE_WEIGHT = 0.2
_UPSAMPLING = 20
_NMS_PAD_ROWS = 25 / 16  # ASM-Loc's NMS adds one second to lengths: this many THUMOS-14 rows.


class Thresholds(NamedTuple):
    attention: Sequence[float]
    classes: Sequence[float]


ASMLOC_FINAL = Thresholds([n / 40 for n in range(4, 37)], (0.15, 0.2))
ASMLOC_REFINING = Thresholds([n / 40 for n in range(16, 37)], ())


def threshold_runs(
    curve: Float[np.ndarray, " T"], thresholds: Float[np.ndarray, " K"]
) -> Int[np.ndarray, "N 2"]:
    """The half-open runs strictly above each threshold in turn. Repeated runs are kept."""
    above = np.zeros((len(thresholds), len(curve) + 2), bool)
    above[:, 1:-1] = np.asarray(curve, np.float64) > np.asarray(thresholds)[:, None]
    return np.nonzero(above[:, 1:] != above[:, :-1])[1].reshape(-1, 2)


def contrast(
    curve: Float[np.ndarray, " T"], runs: Int[np.ndarray, "N 2"], margin_divisor: int
) -> Float[np.ndarray, " N"]:
    """Outer-inner contrast: the mean inside each run minus that of its margins (0 if empty).

    A run of n rows has ⌈n/d⌉ rows of margin on its left and ⌊n/d⌋ on its right.
    """
    total = np.concatenate([[0.0], np.cumsum(curve, dtype=np.float64)])
    start, end = runs.T
    length = end - start
    left = np.maximum(start - (length + margin_divisor - 1) // margin_divisor, 0)
    right = np.minimum(end + length // margin_divisor, len(curve))
    outer = (total[start] - total[left]) + (total[right] - total[end])
    return (total[end] - total[start]) / length - outer / np.maximum(right - left - length, 1)


def co2net_proposals(
    attention: Float[np.ndarray, " L"],
    activations: Float[np.ndarray, "L C+1"],
    class_scores: Float[np.ndarray, " C"],
    chosen: Sequence[int],
    novelty: float,
) -> Detections:
    """CO2-Net's detections of the chosen labels, after soft-NMS. All share the attention's runs.

    A known class is scored on attention × activation and its video-level score. The unknown
    label, C, is scored on the attention alone and the video's novelty.
    """
    attention = np.asarray(attention, np.float64)
    runs = threshold_runs(attention, CO2NET_THRESHOLDS)
    bounds = runs.astype(np.float64)

    def scored(label: int) -> Float[np.ndarray, " N"]:
        is_known = label < len(class_scores)
        curve = attention * activations[:, label] if is_known else attention
        video_score = float(class_scores[label] if is_known else novelty)
        return contrast(curve, runs, CO2NET_MARGIN_DIVISOR) + VIDEO_SCORE_WEIGHT * video_score

    scores = np.reshape([scored(label) for label in chosen], (len(chosen), len(runs)))
    labels = np.repeat(np.array(chosen, int), len(runs))
    return Detections(
        labels, np.tile(bounds, (len(chosen), 1)), soft_nms_rows(bounds, scores).ravel()
    )


def _upsample(curve: Float[np.ndarray, " T"]) -> Float[np.ndarray, " fine"]:
    rows, weights = interpolation(np.arange(_UPSAMPLING * len(curve)) / _UPSAMPLING, len(curve))
    return (curve[rows] * weights).sum(axis=1)


def _runs_from(curve: Float[np.ndarray, " fine"], threshold: float) -> Int[np.ndarray, "N 2"]:
    found = intervals.runs(curve >= threshold)
    return found[found[:, 1] - found[:, 0] >= 2]


def asmloc_proposals(
    attention: Float[np.ndarray, " L"],
    activations: Float[np.ndarray, "L C+1"],
    chosen: Sequence[int],
    novelty: float,
    thresholds: Thresholds,
    to_video: Callable[[Float[np.ndarray, "N 2"]], Float[np.ndarray, "N 2"]],
) -> Detections:
    """ASM-Loc's detections: runs in curves upsampled twentyfold, then hard NMS.

    The unknown label is scored on the attention. `to_video` turns shares of the resampled video
    into its own rows.
    """
    gated = attention[:, None].astype(np.float64) * activations
    weights = np.exp(gated - gated.max(axis=1, keepdims=True))
    posteriors = weights / weights.sum(axis=1, keepdims=True)
    attention = _upsample(attention)
    shared = np.concatenate(
        [_runs_from(attention, threshold) for threshold in thresholds.attention]
    )
    parts = []
    for label in chosen:
        if label == activations.shape[1] - 1:
            spans, scores = shared, contrast(attention, shared, 5) + 0.2 * novelty
        else:
            curve = _upsample(posteriors[:, label])
            sources = [
                (np.where(curve >= t, curve, 0), _runs_from(curve, t)) for t in thresholds.classes
            ]
            sources.append((curve, shared))
            spans = np.concatenate([found for _, found in sources])
            scores = np.concatenate([contrast(values, found, 5) for values, found in sources])
        bounds = to_video(spans / len(attention))
        kept = hard_nms(bounds, scores, 0.45, _NMS_PAD_ROWS)
        parts.append(Detections(np.full(len(kept), label), bounds[kept], scores[kept]))
    return Detections.join(parts)
