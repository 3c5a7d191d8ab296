"""Non-maximum suppression, which visits only proposals near each other, and the short list."""

import heapq

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core import intervals
from owtal_jax.localization.types import Detections


def soft_nms(
    bounds: Float[np.ndarray, "N 2"],
    scores: Float[np.ndarray, " N"],
    width: float = 0.3,
    pad: float = 1.0,
) -> Float[np.ndarray, " N"]:
    """Gaussian soft-NMS (Bodla et al., 2017) as CO2-Net runs it; new scores, in the given order.

    The best remaining proposal is emitted and multiplies the others' scores by exp(−IoU²/width),
    with `pad` added to each length. Nothing is pruned: duplicates stay and negative scores rise.
    Time and memory grow with the overlapping pairs: for runs of k thresholds, under k a proposal.
    """
    padded = _padded(bounds, pad)
    source, target = _overlapping(padded)
    decay = np.exp(-(intervals.iou(padded[source], padded[target]) ** 2) / width)
    offsets = np.searchsorted(source, np.arange(len(padded) + 1)).tolist()
    # A memoryview yields Python numbers as fast as a list does, without holding them all.
    neighbours, factors = target.data, decay.data

    current = np.asarray(scores, np.float64).tolist()
    waiting = [True] * len(current)
    queue = [(-score, index) for index, score in enumerate(current)]
    heapq.heapify(queue)
    while queue:
        key, best = heapq.heappop(queue)
        if not waiting[best]:
            continue
        if -key > current[best]:  # A score that fell is requeued only once it surfaces.
            heapq.heappush(queue, (-current[best], best))
            continue
        waiting[best] = False
        for edge in range(offsets[best], offsets[best + 1]):
            if waiting[other := neighbours[edge]]:
                current[other] = score = current[other] * factors[edge]
                if score < 0:  # One that rose must move up at once.
                    heapq.heappush(queue, (-score, other))
    return np.array(current)


def hard_nms(
    bounds: Float[np.ndarray, "N 2"], scores: Float[np.ndarray, " N"], threshold: float, pad: float
) -> Int[np.ndarray, " M"]:
    """Indices of the proposals kept, best first; among equal scores the earlier index wins.

    Args:
        threshold: In (0, 1]. A proposal goes if its IoU with a kept one is at least this.
        pad: Added to every length, the intersection's too. 0 gives the plain IoU.
    """
    by_start = np.argsort(bounds[:, 0], kind="stable")
    padded = _padded(bounds, pad)[by_start]
    start, end = padded.T
    # A rival is at most 1/threshold times as long, which bounds how early it can start.
    first = np.searchsorted(start, start - (end - start) / threshold)
    last = np.searchsorted(start, end)

    removed = np.zeros(len(padded), bool)
    kept = []
    for best in np.lexsort((by_start, -scores[by_start])).tolist():
        if not removed[best]:
            kept.append(best)
            near = slice(first[best], last[best])
            removed[near] |= intervals.iou(padded[best], padded[near]) >= threshold
    return by_start[kept]


def support(bounds: Float[np.ndarray, "N 2"]) -> Float[np.ndarray, " N"]:
    """How many proposals agree with each, itself included: the sum of their squared IoUs."""
    source, target = _overlapping(bounds)
    return 1 + np.bincount(source, intervals.iou(bounds[source], bounds[target]) ** 2, len(bounds))


def voted(
    bounds: Float[np.ndarray, "N 2"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, "N 2"]:
    """Each proposal as the weighted mean of all whose IoU with it is above a half."""
    source, target = _overlapping(bounds)
    agrees = intervals.iou(bounds[source], bounds[target]) > 0.5
    own = weights[:, None] * np.column_stack([bounds, np.ones(len(bounds))])
    totals = own.copy()
    np.add.at(totals, source[agrees], own[target[agrees]])
    return totals[:, :2] / totals[:, 2:]


def _padded(bounds: Float[np.ndarray, "N 2"], pad: float) -> Float[np.ndarray, "N 2"]:
    return np.asarray(bounds, np.float64) + np.array([0.0, pad])


def _overlapping(
    bounds: Float[np.ndarray, "N 2"],
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """Every overlapping pair, in both directions, sorted by its first index."""
    by_start = np.argsort(bounds[:, 0])
    start, end = bounds[by_start].T
    position = np.arange(len(bounds))
    counts = np.maximum(np.searchsorted(start, end) - position - 1, 0)
    earlier = np.repeat(position, counts)
    later = earlier + 1 + np.arange(len(earlier)) - np.repeat(np.cumsum(counts) - counts, counts)
    source = by_start[np.concatenate([earlier, later])]
    target = by_start[np.concatenate([later, earlier])]
    order = np.argsort(source)
    return source[order], target[order]


_SHARE_OF_BEST = 0.4


def shortlist(detections: Detections) -> Detections:
    return detections[is_listed(detections)].ranked()


def is_listed(detections: Detections) -> Bool[np.ndarray, " N"]:
    """The method's own choice, or else each label's detections that score near its best."""
    if detections.listed is not None:
        return detections.listed
    best = np.full(detections.label.max(initial=0) + 1, -np.inf)
    np.maximum.at(best, detections.label, detections.score)
    least = np.minimum(best, _SHARE_OF_BEST * best)
    strong = np.flatnonzero(detections.score >= least[detections.label])
    return np.isin(range(len(detections)), strong[apart(detections[strong])])


def apart(detections: Detections) -> Int[np.ndarray, " M"]:
    """The detections that overlap no better one of their label."""
    kept = [np.zeros(0, int)]
    for label in np.unique(detections.label):
        own = np.flatnonzero(detections.label == label)
        kept.append(own[hard_nms(detections.bounds[own], detections.score[own], 1e-6, pad=0.0)])
    return np.concatenate(kept)
