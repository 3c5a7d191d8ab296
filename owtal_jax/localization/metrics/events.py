"""Each class as an alarm: how many events it catches, how promptly, and how often it is false."""

from typing import Any

import numpy as np
from jaxtyping import Float

from owtal_jax.core import intervals
from owtal_jax.localization.decoding.listing import nms
from owtal_jax.localization.metrics import precision
from owtal_jax.localization.metrics.bootstrap import ratio, totals
from owtal_jax.localization.metrics.pooling import Located, Pool

TIOU = 0.1  # Low, as an alarm with poor bounds is not a false one.


def judged(pool: Pool, located: Located) -> Located:
    """Without the detections that touch an ambiguous stretch and no segment of their class."""
    (found, video), labels = located, len(pool.labels)
    doubted, *_ = precision.overlaps(
        video, found.bounds, pool.ambiguous_video, pool.ambiguous_bounds
    )
    truth = pool.truth_video * labels + pool.truth_label, pool.truth_bounds
    backed, *_ = precision.overlaps(video * labels + found.label, found.bounds, *truth)
    kept = np.isin(np.arange(len(video)), np.setdiff1d(doubted, backed), invert=True)
    return found[kept], video[kept]


def figures(pool: Pool, listed: Located, copies: Float[np.ndarray, "V B"]) -> dict[str, Any]:
    """The scores and counts of each class that occurs, with so many copies of each video."""
    (found, video), labels = listed, len(pool.labels)
    taken = pool.matches(listed, [TIOU])[0]
    hit, hours = taken != precision.UNMATCHED, _hours(pool) @ copies
    errors = np.abs(found.bounds[hit, 0] - pool.truth_bounds[taken[hit], 0])
    annotated = totals(pool.truth_label, labels, pool.truth_video, copies)
    shown = totals(found.label, labels, video, copies)
    correct = totals(found.label[hit], labels, video[hit], copies)
    onset_s = totals(found.label[hit], labels, video[hit], copies, errors)
    return {
        pool.labels[c]: {
            "sensitivity": 100 * ratio(correct[c], annotated[c]),
            "precision": 100 * ratio(correct[c], shown[c]),
            "false_alarms_per_hour": ratio(shown[c] - correct[c], hours),
            "onset_error_s": ratio(onset_s[c], correct[c]),
            "counts": {"annotated": annotated[c], "listed": shown[c], "correct": correct[c]},
        }
        for c in np.union1d(pool.truth_label, found.label)
    }


def curves(pool: Pool) -> dict[str, dict[str, Float[np.ndarray, " K"]]]:
    """Each annotated class's scores at every threshold, from the highest down."""
    if not (hours := _hours(pool).sum()) > 0:
        return {}
    # A full ranking holds each action many times over, which no threshold would list.
    order = np.argsort(pool.video, kind="stable")
    by_video = np.split(order, np.flatnonzero(np.diff(pool.video[order])) + 1)
    kept = np.sort(np.concatenate([own[nms(pool.detections[own])] for own in by_video]))
    found, _ = located = judged(pool, (pool.detections[kept], pool.video[kept]))
    hit, result = pool.hits(located, [TIOU])[0], {}
    for label, annotated in zip(*np.unique(pool.truth_label, return_counts=True), strict=True):
        score = found.score[own := found.label == label]
        last = np.flatnonzero(np.diff(score, append=-np.inf))  # Of each run of equal scores.
        result[pool.labels[label]] = {
            "score": score[last],
            "sensitivity": 100 * hit[own].cumsum()[last] / annotated,
            "false_alarms_per_hour": (~hit[own]).cumsum()[last] / hours,
        }
    return result


def _hours(pool: Pool) -> Float[np.ndarray, " V"]:
    """Each video's time that is not ambiguous; NaN where its duration is not known."""
    seconds = np.where(pool.has_times, pool.duration_s, 0)
    for video in np.unique(pool.ambiguous_video):
        spans = pool.ambiguous_bounds[pool.ambiguous_video == video].clip(0, seconds[video])
        seconds[video] -= np.diff(intervals.union(spans)).sum()
    return seconds / 3600
