"""Every metric of a set of predictions, in one JSON-ready record."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from owtal_jax.core.annotations.records import Video
from owtal_jax.localization.metrics import open_set, pooling, precision
from owtal_jax.localization.metrics.pooling import Pool
from owtal_jax.localization.metrics.precision import per_class_ap
from owtal_jax.localization.metrics.settings import Scoring
from owtal_jax.localization.types import Predictions

Row = dict[str, float | None]


def score(predictions: Predictions, videos: Sequence[Video], scoring: Scoring) -> dict[str, Any]:
    """Scores predictions against the videos' annotations: percentages, or None where undefined."""
    pool = pooling.pool(predictions, videos, scoring)
    if not len(pool.truth_label):
        flags = {"video": _video(pool)} if pool.annotated[:, pool.unknown].any() else {}
        return {"video_AP": _video_ap(pool), **flags, "videos": len(videos)}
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
    metrics["top_k"] = {}
    for limit, kept in within_limits(pool, scoring):
        limited = per_class_ap(hit[:, kept], label[kept], pool.truth_label)
        metrics["top_k"][str(limit)] = _means(limited, pool.unknown, scoring.tiou)
    if pool.unknown in ap:
        metrics |= {"video": _video(pool), "open_set": _open_set(pool)}
    return metrics | {"protocol": scoring.protocol, "videos": len(videos), "detections": len(label)}


def within_limits(pool: Pool, scoring: Scoring) -> Iterator[tuple[int, Bool[np.ndarray, " N"]]]:
    """Each top-K limit, with the detections that it keeps."""
    video, label = pool.video, pool.detections.label
    by_quota = scoring.top_k_rule == "quota"
    rank = precision.rank_within(video * len(pool.labels) + label if by_quota else video)
    for limit in scoring.top_k:
        allowed = precision.quotas(pool.chosen, limit)[video, label] if by_quota else limit
        yield limit, rank < allowed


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


def _video(pool: Pool) -> Row:
    may_pass = pool.annotated[:, :-1].any(axis=1) | pool.is_empty
    has_unknown = pool.annotated[:, -1]
    values = open_set.video_metrics(pool.flagged, pool.video_novelty, may_pass, has_unknown)
    return {name: _percent(value) for name, value in values.items()}


def _video_ap(pool: Pool) -> dict[str, Any]:
    """In percent. `chance` is the AP of one score for all videos: the share that has the tag."""
    rows = {
        name: {
            "AP": 100 * _ranking_ap(pool.video_scores[:, label], tagged),
            "chance": 100 * float(tagged.mean()),
        }
        for label, name in enumerate(pool.labels)
        if (tagged := pool.annotated[:, label]).any()
    }
    known = [row for name, row in rows.items() if name != pool.labels[pool.unknown]]
    mean = {
        key: float(np.mean([row[key] for row in known])) if known else None
        for key in ("AP", "chance")
    }
    return {"mean": mean, "per_class": rows}


def _ranking_ap(score: Float[np.ndarray, " V"], tagged: Bool[np.ndarray, " V"]) -> float:
    """The mean precision at each tagged video. Equal scores share the last of their ranks."""
    ranks = len(score) - np.searchsorted(np.sort(score), score[tagged])
    hits = tagged.sum() - np.searchsorted(np.sort(score[tagged]), score[tagged])
    return float(np.mean(hits / ranks))


def _open_set(pool: Pool) -> dict[str, Row]:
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
