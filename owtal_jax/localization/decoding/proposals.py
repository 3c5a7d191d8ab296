"""From a video's attention and class activations to scored segments, in rows."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.localization.decoding.suppression import soft_nms_rows
from owtal_jax.localization.types import Detections

CO2NET_THRESHOLDS = np.linspace(0.1, 0.9, 10)
CO2NET_MARGIN_DIVISOR = 4
VIDEO_SCORE_WEIGHT = 0.2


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
    """The mean inside each run minus the mean over its two margins, which is 0 if they are empty.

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
