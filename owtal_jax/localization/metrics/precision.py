"""Matching detections to annotated instances, average precision and top-K limits."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core import intervals

UNMATCHED = -1


def overlaps(
    group: Int[np.ndarray, " N"],
    bounds: Float[np.ndarray, "N 2"],
    other_group: Int[np.ndarray, " M"],
    other_bounds: Float[np.ndarray, "M 2"],
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"], Float[np.ndarray, " E"]]:
    """Both indices and the tIoU of every overlapping pair in a group, without trying all pairs."""
    # Complex numbers sort by real part and then imaginary: here, by group and then time.
    keys = group[:, None] + 1j * bounds
    other_keys = other_group[:, None] + 1j * other_bounds
    # Of two overlapping intervals, one starts inside the other. Equal starts count once.
    around, other_inside = _starting_inside(keys, other_keys[:, 0], strictly=False)
    other_around, inside = _starting_inside(other_keys, keys[:, 0], strictly=True)
    index = np.concatenate([around, inside])
    other_index = np.concatenate([other_inside, other_around])
    tiou = intervals.iou(bounds[index], other_bounds[other_index])
    return index[tiou > 0], other_index[tiou > 0], tiou[tiou > 0]


def match(
    group: Int[np.ndarray, " N"],
    bounds: Float[np.ndarray, "N 2"],
    truth_group: Int[np.ndarray, " M"],
    truth_bounds: Float[np.ndarray, "M 2"],
    thresholds: Sequence[float],
) -> Int[np.ndarray, "thresholds N"]:
    """The instance that each detection takes at each positive threshold, or UNMATCHED.

    In the order given, each detection takes the free instance of its group with the highest tIoU,
    if that reaches the threshold. Equal tIoUs go to the later instance. A group is a video, or a
    class within a video.
    """
    detection, instance, tiou = overlaps(group, bounds, truth_group, truth_bounds)
    by_priority = np.lexsort((-instance, -tiou, detection))
    matched = np.full((len(thresholds), len(group)), UNMATCHED)
    for row, threshold in zip(matched, thresholds, strict=True):
        pairs = by_priority[tiou[by_priority] >= threshold]
        taken_by: dict[int, int] = {}
        latest = None
        for taker, wanted in zip(detection[pairs].tolist(), instance[pairs].tolist(), strict=True):
            if taker != latest and wanted not in taken_by:
                taken_by[wanted] = latest = taker
        row[list(taken_by.values())] = list(taken_by)
    return matched


def _starting_inside(
    spans: np.ndarray, starts: np.ndarray, strictly: bool
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """Index pairs of a span and a start that lies inside it."""
    order = np.argsort(starts)
    ordered = starts[order]
    first = np.searchsorted(ordered, spans[:, 0], "right" if strictly else "left")
    counts = np.maximum(np.searchsorted(ordered, spans[:, 1]) - first, 0)
    span = np.repeat(np.arange(len(spans)), counts)
    return span, order[np.arange(len(span)) + (first - np.cumsum(counts) + counts)[span]]


def average_precision(
    hit: Bool[np.ndarray, "thresholds N"], instances: int
) -> Float[np.ndarray, " thresholds"]:
    """All-point interpolated AP of one class, from its detections by falling score."""
    result = np.zeros(len(hit))
    for index, row in enumerate(hit):
        # Precision peaks at hits, so the other ranks never set the interpolated value.
        ranks = np.flatnonzero(row) + 1
        precision = np.arange(1, len(ranks) + 1) / ranks
        result[index] = np.maximum.accumulate(precision[::-1]).sum() / instances
    return result


def per_class_ap(
    hit: Bool[np.ndarray, "thresholds N"],
    label: Int[np.ndarray, " N"],
    truth_label: Int[np.ndarray, " M"],
) -> dict[int, Float[np.ndarray, " thresholds"]]:
    """The AP of each label that has an instance, from all detections by falling score."""
    order = np.argsort(label, kind="stable")
    present, counts = np.unique(truth_label, return_counts=True)
    first, last = np.searchsorted(label[order], [present, present + 1])
    return {
        int(name): average_precision(hit[:, order[start:stop]], count)
        for name, count, start, stop in zip(present, counts, first, last, strict=True)
    }


def rank_within(group: Int[np.ndarray, " N"]) -> Int[np.ndarray, " N"]:
    """How many earlier entries share each entry's group."""
    order = np.argsort(group, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(group)) - np.searchsorted(group[order], group[order])
    return rank


def quotas(chosen: Bool[np.ndarray, "V C+1"], limit: int) -> Int[np.ndarray, "V C+1"]:
    """How many detections each of a video's n chosen labels keeps, as in CELL's released code.

    A known class keeps ⌊K/n⌋, or ⌊K/2n⌋ beside unknown, and unknown keeps the rest of the limit.
    """
    labels = np.maximum(chosen.sum(axis=1), 1)
    known = limit // np.where(chosen[:, -1], 2 * labels, labels)
    quota = chosen * known[:, None]
    quota[:, -1] = chosen[:, -1] * (limit - quota[:, :-1].sum(axis=1))
    return quota


def mean_tag_ap(scores: Float[np.ndarray, "V C"], tags: Float[np.ndarray, "V C"]) -> float:
    """The mean, over the classes that some video has, of the AP of ranking the videos."""
    ranked = np.take_along_axis(tags > 0, np.argsort(-scores, axis=0, kind="stable"), axis=0)
    return float(
        np.mean([average_precision(hit[None], hit.sum()) for hit in ranked.T if hit.any()])
    )
