"""Telling unknown from known: OpenTAL's metrics (Bao et al., 2022), and video accuracy.

Unknown is the positive class. Values are fractions, and NaN where a class is empty.
"""

import math

import numpy as np
from jaxtyping import Bool, Float, Int

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)
NAMES = ("FAR@95", "AUROC", "AUPR", "OSDR")


def detection_metrics(
    novelty: Float[np.ndarray, " N"],
    is_unknown: Bool[np.ndarray, " N"],
    is_correct: Bool[np.ndarray, " N"],
) -> dict[str, float]:
    """The four metrics over matched detections; `is_correct` marks rightly named known ones."""
    if not _separable(novelty, is_unknown):
        return dict.fromkeys(NAMES, math.nan)
    unknown, known, correct = _flagged(novelty, is_unknown, ~is_unknown, is_correct)
    precision = unknown[1:] / (unknown[1:] + known[1:])
    # OpenTAL sweeps one detection at a time, which makes the order of equal novelties matter.
    accepted_correct = (correct[-1] - correct) / known[-1]
    return {
        "FAR@95": _far_at_95(unknown, known),
        "AUROC": auroc(novelty, is_unknown),
        "AUPR": float(np.diff(unknown) @ precision / unknown[-1]),
        "OSDR": float(np.trapezoid(accepted_correct, unknown / unknown[-1])),
    }


def video_metrics(
    flagged: Bool[np.ndarray, " V"],
    novelty: Float[np.ndarray, " V"],
    may_pass: Bool[np.ndarray, " V"],
    has_unknown: Bool[np.ndarray, " V"],
) -> dict[str, float]:
    """CELL's v-Acc, under which a mixed video is always right, and checks that cannot be gamed.

    Args:
        may_pass: Whether each video is right unflagged: it holds a known action, or none at all.
    """
    rated = ~np.isnan(novelty)
    return {
        "accuracy": float(np.where(flagged, has_unknown, may_pass).mean()),
        "floor": float(may_pass.mean()),
        "balanced_accuracy": auroc(flagged.astype(float), has_unknown),  # Equal for a 0/1 score.
        "AUROC": auroc(novelty[rated], has_unknown[rated]),
    }


def auroc(novelty: Float[np.ndarray, " N"], is_unknown: Bool[np.ndarray, " N"]) -> float:
    """The area under the ROC curve, with ties counted half."""
    if not _separable(novelty, is_unknown):
        return math.nan
    unknown, known = _flagged(novelty, is_unknown, ~is_unknown)
    return float(np.trapezoid(unknown / unknown[-1], known / known[-1]))


def _separable(novelty: Float[np.ndarray, " N"], is_unknown: Bool[np.ndarray, " N"]) -> bool:
    return 0 < is_unknown.sum() < len(is_unknown) and not np.isnan(novelty).any()


def _flagged(
    novelty: Float[np.ndarray, " N"], *kinds: Bool[np.ndarray, " N"]
) -> list[Int[np.ndarray, " V"]]:
    """How many of each kind are flagged: none, then down to each distinct novelty."""
    order = np.argsort(-novelty)
    ends = np.append(np.flatnonzero(np.diff(novelty[order])), len(order) - 1)
    return [np.append(0, np.cumsum(kind[order])[ends]) for kind in kinds]


def _far_at_95(unknown: Int[np.ndarray, " V"], known: Int[np.ndarray, " V"]) -> float:
    """The false-positive rate at the vertex nearest 95% recall, on scikit-learn's thinned curve."""
    keep = np.ones(len(unknown), bool)
    keep[2:-1] = (np.diff(unknown[1:], 2) != 0) | (np.diff(known[1:], 2) != 0)
    nearest = np.argmin(np.abs(unknown[keep] / unknown[-1] - 0.95))
    return float(known[keep][nearest] / known[-1])
