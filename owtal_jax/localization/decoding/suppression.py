"""Non-maximum suppression, which visits only proposals near each other."""

import heapq

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core import intervals

# A step in NumPy takes as long as this many neighbours do in Python, and one more for each
# _SCANNED_PER_NEIGHBOUR proposals.
_NEIGHBOURS_PER_STEP, _SCANNED_PER_NEIGHBOUR = 100, 200
_FEWEST_ROWS_TOGETHER, _MOST_IN_A_CHAIN = 8, 500


def soft_nms(
    bounds: Float[np.ndarray, "N 2"],
    scores: Float[np.ndarray, " N"],
    width: float = 0.3,
    pad: float = 1.0,
    floor: float = -np.inf,
) -> Float[np.ndarray, " N"]:
    """Gaussian soft-NMS (Bodla et al., 2017) as CO2-Net runs it; new scores, in the given order.

    The best remaining proposal is emitted and multiplies the others' scores by exp(−IoU²/width),
    with `pad` added to each length. Nothing is pruned: duplicates stay and negative scores rise.
    Time grows with the overlapping pairs: for runs of k thresholds, under k a proposal.

    Args:
        floor: A positive score at or below which the caller drops proposals. Their scores may
            then be lowered no further, which saves time and changes no other.
    """
    padded, count = _padded(bounds, pad), len(bounds)
    pairs = 2 * _later_overlaps(padded[np.argsort(padded[:, 0])]).sum()
    steps = count / 4 if floor > 0 else count  # In a crowd, most soon fall to the floor.
    if pairs > steps * (_NEIGHBOURS_PER_STEP + count / _SCANNED_PER_NEIGHBOUR):
        return _by_scanning(padded, scores, width, floor)
    if floor > 0:
        return _by_local_maxima(padded, scores, width, floor)
    return _by_neighbours(padded, scores, width)


def soft_nms_rows(
    bounds: Float[np.ndarray, "N 2"],
    scores: Float[np.ndarray, "C N"],
    width: float = 0.3,
    pad: float = 1.0,
) -> Float[np.ndarray, "C N"]:
    """`soft_nms` of each row of scores, for classes that share their proposals."""
    padded, new = _padded(bounds, pad), np.array(scores, np.float64)
    is_few = len(new) < _FEWEST_ROWS_TOGETHER
    for chain in [np.arange(len(padded))] if is_few else _chains(padded):
        if is_few or len(chain) > _MOST_IN_A_CHAIN:
            for row in new:
                row[chain] = soft_nms(bounds[chain], row[chain], width, pad)
        else:
            new[:, chain] = _in_step(padded[chain], new[:, chain], width)
    return new


def _chains(bounds: Float[np.ndarray, "N 2"]) -> list[Int[np.ndarray, " M"]]:
    """The proposals' indices, rising, in groups that have no overlap with each other."""
    by_start = np.argsort(bounds[:, 0])
    start, end = bounds[by_start].T
    gaps = np.flatnonzero(start[1:] >= np.maximum.accumulate(end)[:-1])
    return [np.sort(chain) for chain in np.split(by_start, gaps + 1)]


def _decay(one: np.ndarray, other: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-(intervals.iou(one, other) ** 2) / width)


def _in_step(
    padded: Float[np.ndarray, "N 2"], scores: Float[np.ndarray, "C N"], width: float
) -> Float[np.ndarray, "C N"]:
    """Every row emits its best proposal at once."""
    decay, rows = _decay(padded[:, None], padded, width), np.arange(len(scores))
    is_waiting, current = np.ones(scores.shape, bool), scores.copy()
    for _ in padded:
        best = np.where(is_waiting, current, -np.inf).argmax(axis=1)
        is_waiting[rows, best] = False
        np.multiply(current, decay[best], out=current, where=is_waiting)
    return current


def _by_scanning(
    padded: Float[np.ndarray, "N 2"], scores: Float[np.ndarray, " N"], width: float, floor: float
) -> Float[np.ndarray, " N"]:
    """Stores no pairs, of which the proposals of many classes together have millions."""
    waiting, emitted = np.array(scores, np.float64), np.full(len(padded), -np.inf)
    start, end = padded.T.copy()
    for _ in padded:
        if waiting[best := waiting.argmax()] <= floor:
            break
        emitted[best], waiting[best], start[best] = waiting[best], -np.inf, np.inf
        near = np.flatnonzero((start < end[best]) & (end > padded[best, 0]))
        waiting[near] *= _decay(padded[best], padded[near], width)
        start[near[waiting[near] <= floor]] = np.inf
    return np.maximum(emitted, waiting)


def _by_local_maxima(
    padded: Float[np.ndarray, "N 2"], scores: Float[np.ndarray, " N"], width: float, floor: float
) -> Float[np.ndarray, " N"]:
    """Positive scores only fall, so all that no waiting neighbour beats are emitted at once."""
    one, other = _pairs(padded)
    one, other = np.minimum(one, other), np.maximum(one, other)
    decay, current = _decay(padded[one], padded[other], width), np.array(scores, np.float64)
    is_open = (decay < 1) & (np.minimum(current[one], current[other]) > floor)
    while is_open.any():
        one, other, decay = one[is_open], other[is_open], decay[is_open]
        loser = np.where(current[one] >= current[other], other, one)
        is_beaten = np.zeros(len(current), bool)
        is_beaten[loser] = True
        is_open = is_beaten[one] & is_beaten[other]
        np.multiply.at(current, loser[~is_open], decay[~is_open])
        is_open &= np.minimum(current[one], current[other]) > floor
    return current


def _by_neighbours(
    padded: Float[np.ndarray, "N 2"], scores: Float[np.ndarray, " N"], width: float
) -> Float[np.ndarray, " N"]:
    source, target = _overlapping(padded)
    order = np.argsort(source)
    source, target = source[order], target[order]
    decay = _decay(padded[source], padded[target], width)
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
    bounds: Float[np.ndarray, "N 2"],
    weights: Float[np.ndarray, " N"],
    shifts: Int[np.ndarray, " N"],
) -> Float[np.ndarray, "N 2"]:
    """Box voting: each proposal as the weighted mean of all whose IoU with it is above a half.

    Args:
        shifts: Move apart the proposals that are not to vote on each other.
    """
    source, target = _overlapping(bounds + shifts[:, None])
    agrees = intervals.iou(bounds[source], bounds[target]) > 0.5
    own = weights[:, None] * np.column_stack([bounds, np.ones(len(bounds))])
    votes = (np.bincount(source[agrees], one, len(own)) for one in own[target[agrees]].T)
    totals = own + np.column_stack(list(votes))
    return totals[:, :2] / totals[:, 2:]


def _padded(bounds: Float[np.ndarray, "N 2"], pad: float) -> Float[np.ndarray, "N 2"]:
    return np.asarray(bounds, np.float64) + np.array([0.0, pad])


def _later_overlaps(by_start: Float[np.ndarray, "N 2"]) -> Int[np.ndarray, " N"]:
    """How many of the following proposals start before each one ends."""
    start, end = by_start.T
    return np.maximum(np.searchsorted(start, end) - np.arange(len(start)) - 1, 0)


def _pairs(bounds: Float[np.ndarray, "N 2"]) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """Every overlapping pair, once."""
    by_start = np.argsort(bounds[:, 0], kind="stable")
    counts = _later_overlaps(bounds[by_start])
    earlier = np.repeat(np.arange(len(bounds)), counts)
    later = earlier + 1 + np.arange(len(earlier)) - np.repeat(np.cumsum(counts) - counts, counts)
    return by_start[earlier], by_start[later]


def _overlapping(
    bounds: Float[np.ndarray, "N 2"],
) -> tuple[Int[np.ndarray, " E"], Int[np.ndarray, " E"]]:
    """Every overlapping pair, in both directions."""
    pairs = _pairs(bounds)
    return np.concatenate(pairs), np.concatenate(pairs[::-1])
