"""Every metric of a set of predictions, in one JSON-ready record."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from owtal_jax.core.annotations.records import Video
from owtal_jax.localization.metrics import open_set, pooling, precision, tagging
from owtal_jax.localization.metrics.precision import per_class_ap
from owtal_jax.localization.metrics.settings import Scoring
from owtal_jax.localization.types import Predictions

Row = dict[str, float | None]


def score(predictions: Predictions, videos: Sequence[Video], scoring: Scoring) -> dict[str, Any]:
    """Scores predictions against the videos' annotations: percentages, or None where undefined."""
    pool = pooling.pool(predictions, videos, scoring)
    if not len(pool.truth_label):
        flags = {"video": _video(pool)} if pool.annotated[:, pool.unknown].any() else {}
        return {"video_AP": tagging.video_ap(pool), **flags, "videos": len(videos)}
    label = pool.detections.label
    group = pool.video * len(pool.labels) + label
    truth_group = pool.truth_video * len(pool.labels) + pool.truth_label
    taken = precision.match(
        group, pool.detections.bounds, truth_group, pool.truth_bounds, scoring.tiou
    )
    hit = taken != precision.UNMATCHED
    ap = per_class_ap(hit, label, pool.truth_label)

    metrics: dict[str, Any] = _means(ap, pool.unknown, scoring.tiou)
    metrics["per_class"] = {pool.labels[c]: _row(scoring.tiou, ap[c]) for c in ap}
    # A limit drops only the worst detections of a class in a video, so the matches still hold.
    metrics["top_k"] = {
        str(limit): _means(
            per_class_ap(hit[:, kept], label[kept], pool.truth_label), pool.unknown, scoring.tiou
        )
        for limit, kept in within_limits(pool, scoring)
    }
    if pool.unknown in ap:
        metrics |= {"video": _video(pool), "open_set": _open_set(pool)}
    return metrics | {"protocol": scoring.protocol, "videos": len(videos), "detections": len(label)}


def within_limits(
    pool: pooling.Pool, scoring: Scoring
) -> Iterator[tuple[int, Bool[np.ndarray, " N"]]]:
    """Each top-K limit, with the detections that it keeps."""
    video, label = pool.video, pool.detections.label
    by_quota = scoring.top_k_rule == "quota"
    rank = precision.rank_within(video * len(pool.labels) + label if by_quota else video)
    for limit in scoring.top_k:
        yield (
            limit,
            rank < (precision.quotas(pool.chosen, limit)[video, label] if by_quota else limit),
        )


def _means(
    ap: Mapping[int, Float[np.ndarray, " thresholds"]], unknown: int, tiou: Sequence[float]
) -> dict[str, Row]:
    """The headline mAP and, in the open world, the two halves that it averages."""
    rows = [row for label, row in ap.items() if label != unknown]
    known = np.mean(rows, axis=0) if rows else np.full(len(tiou), math.nan)
    if unknown not in ap:
        return {"mAP": _row(tiou, known)}
    return {
        "mAP": _row(tiou, (known + ap[unknown]) / 2 if rows else ap[unknown]),
        "known_mAP": _row(tiou, known),
        "unknown_AP": _row(tiou, ap[unknown]),
    }


def _video(pool: pooling.Pool) -> Row:
    may_pass, has_unknown = (
        pool.annotated[:, :-1].any(axis=1) | pool.is_empty,
        pool.annotated[:, -1],
    )
    values = open_set.video_metrics(pool.flagged, pool.video_novelty, may_pass, has_unknown)
    return {name: _percent(value) for name, value in values.items()}


def _open_set(pool: pooling.Pool) -> dict[str, Row]:
    found = pool.detections
    results = []
    for taken in precision.match(
        pool.video, found.bounds, pool.truth_video, pool.truth_bounds, open_set.THRESHOLDS
    ):
        matched = found[taken != precision.UNMATCHED]
        assert matched.novelty is not None
        truth = pool.truth_label[taken[taken != precision.UNMATCHED]]
        is_unknown = truth == pool.unknown
        is_correct = ~is_unknown & (truth == matched.known_label)
        results.append(open_set.detection_metrics(matched.novelty, is_unknown, is_correct))
    return {
        name: _row(open_set.THRESHOLDS, np.array([result[name] for result in results]))
        for name in open_set.NAMES
    }


def _row(tiou: Sequence[float], values: Float[np.ndarray, " thresholds"]) -> Row:
    row = {f"{t:g}": _percent(value) for t, value in zip(tiou, values, strict=True)}
    return row | {"avg": _percent(values.mean())}


def _percent(fraction: float) -> float | None:
    return None if math.isnan(fraction) else 100 * float(fraction)
