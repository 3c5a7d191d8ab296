"""The listed detections as a labelling of time: F1 and edit score (Lea et al., 2017), accuracy,
Cohen's kappa and the confusion matrix. Time is continuous, so no frame rate enters.
"""

import collections
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.localization.metrics import precision
from owtal_jax.localization.metrics.bootstrap import ratio, totals
from owtal_jax.localization.metrics.pooling import Located, Pool

OVERLAPS = (10, 25, 50)
BACKGROUND = "background"

_NO_END_S = 1e30  # Stands for an unknown duration. Scores that it enters are withheld.


class _Runs(NamedTuple):
    """Each label's maximal stretches, ordered by video, start, end and label."""

    video: Int[np.ndarray, " N"]
    label: Int[np.ndarray, " N"]
    bounds: Float[np.ndarray, "N 2"]

    @classmethod
    def of(cls, video: np.ndarray, label: np.ndarray, bounds: np.ndarray) -> "_Runs":
        is_real, labels = bounds[:, 0] < bounds[:, 1], label.max(initial=0) + 1
        # Complex numbers sort by real part and then imaginary: here, by group and then time.
        keys = (video * labels + label)[is_real, None] + 1j * bounds[is_real]
        start, end = np.sort(keys, axis=0).T
        gaps = np.flatnonzero(start[1:] > end[:-1])
        start, end = np.append(start[:1], start[gaps + 1]), np.append(end[gaps], end[-1:])
        video, label = np.divmod(start.real.astype(int), labels)
        order = np.lexsort((label, end.imag, start.imag, video))
        return cls(video[order], label[order], np.stack([start.imag, end.imag], axis=1)[order])


class _Pieces(NamedTuple):
    """The videos, cut wherever a label changes. Bit c of a set of labels stands for label c."""

    video: Int[np.ndarray, " P"]
    seconds: Float[np.ndarray, " P"]
    true: np.ndarray
    said: np.ndarray


def figures(pool: Pool, listed: Located, copies: Float[np.ndarray, "V B"]) -> dict[str, Any]:
    """`segmentation` and `confusion`, in percent, with so many copies of each video."""
    true = _Runs.of(pool.truth_video, pool.truth_label, pool.truth_bounds)
    said = _Runs.of(listed[1], listed[0].label, listed[0].bounds)
    pieces, videos = _cut(pool, true, said), len(copies)
    by_video = _f1(true, said, videos, len(pool.labels)) | {"edit": _edit(true, said, videos)}
    right = np.bincount(pieces.video, pieces.seconds * (pieces.true == pieces.said), videos)
    by_video["accuracy"] = ratio(right, np.bincount(pieces.video, pieces.seconds, videos))
    scores = {
        name: 100 * ratio(np.nan_to_num(values) @ copies, ~np.isnan(values) @ copies)
        for name, values in by_video.items()
    }
    scores["kappa"] = 100 * _kappa(pieces, right @ copies, copies)
    if pool.lacks_duration.any():
        scores |= dict.fromkeys(("accuracy", "kappa"), np.full(copies.shape[1], np.nan))
    return {"segmentation": scores, "confusion": _confusion(pool, pieces, copies)}


def _f1(true: _Runs, said: _Runs, videos: int, labels: int) -> dict[str, Float[np.ndarray, " V"]]:
    """A predicted segment claims only the true one that it overlaps best, even if that is taken."""
    claimant, claimed, tiou = precision.overlaps(
        said.video * labels + said.label, said.bounds, true.video * labels + true.label, true.bounds
    )
    order = np.lexsort((claimed, -tiou, claimant))
    best = order[np.unique(claimant[order], return_index=True)[1]]
    reached = np.zeros(len(true.video))
    np.maximum.at(reached, claimed[best], tiou[best])
    segments = np.bincount(np.append(true.video, said.video), minlength=videos)
    return {
        f"F1@{k}": ratio(2 * np.bincount(true.video, reached >= k / 100, videos), segments)
        for k in OVERLAPS
    }


def _edit(true: _Runs, said: _Runs, videos: int) -> Float[np.ndarray, " V"]:
    later = np.arange(1, videos)
    sequences = (np.split(runs.label, np.searchsorted(runs.video, later)) for runs in (true, said))
    pairs = [sorted(pair, key=len) for pair in zip(*sequences, strict=True)]
    distances = np.array([_levenshtein(*pair) for pair in pairs])
    return 1 - ratio(distances, np.array([len(longer) for _, longer in pairs]))


def _levenshtein(shorter: Int[np.ndarray, " N"], longer: Int[np.ndarray, " M"]) -> int:
    row = steps = np.arange(len(longer) + 1)
    for label in shorter:
        row = np.append(row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (longer != label)))
        row = np.minimum.accumulate(row - steps) + steps  # Insertions.
    return int(row[-1])


def _cut(pool: Pool, true: _Runs, said: _Runs) -> _Pieces:
    """Only the time that can be judged: inside a timed video, and annotated or not ambiguous."""
    timed = np.flatnonzero(pool.has_times)
    ends = np.nan_to_num(pool.duration_s[timed], nan=_NO_END_S)
    whole = _Runs(timed, 0 * timed, np.stack([0 * ends, ends], axis=1))
    ambiguous = _Runs.of(pool.ambiguous_video, 0 * pool.ambiguous_video, pool.ambiguous_bounds)
    layers = (true, said, whole, ambiguous)
    keys = [runs.video[:, None] + 1j * runs.bounds for runs in layers]
    cuts, sets = np.unique(np.concatenate(keys)), []
    for runs, key in zip(layers, keys, strict=True):
        changes, bits = np.zeros(len(cuts), object), 1 << runs.label.astype(object)
        np.add.at(changes, np.searchsorted(cuts, key), bits[:, None] * [1, -1])
        sets.append(changes.cumsum()[:-1])
    true_set, said_set, is_inside, is_ambiguous = sets
    kept = (is_inside != 0) & ((true_set != 0) | (is_ambiguous == 0))
    video = cuts.real[:-1][kept].astype(int)
    return _Pieces(video, np.diff(cuts.imag)[kept], true_set[kept], said_set[kept])


def _kappa(
    pieces: _Pieces, right: Float[np.ndarray, " B"], copies: Float[np.ndarray, "V B"]
) -> Float[np.ndarray, " B"]:
    """Over all the time together. Each set of simultaneous labels is one category."""
    sets, category = np.unique(np.append(pieces.true, pieces.said), return_inverse=True)
    true, said = (
        totals(own, len(sets), pieces.video, copies, pieces.seconds)
        for own in np.split(category, 2)
    )
    seconds = true.sum(axis=0)
    chance = ratio((true * said).sum(axis=0), seconds**2)
    return ratio(ratio(right, seconds) - chance, np.where(chance < 1, 1 - chance, 0))


def _confusion(pool: Pool, pieces: _Pieces, copies: Float[np.ndarray, "V B"]) -> dict[str, Any]:
    """Each true label's time, by what it was called. Cells with no time are left out."""
    background = len(pool.labels)
    names = (*pool.labels, f"({BACKGROUND})" if BACKGROUND in pool.labels else BACKGROUND)
    time: dict[tuple[int, int], float] = collections.defaultdict(float)
    for video, seconds, true, said in zip(*(column.tolist() for column in pieces), strict=True):
        for label in list(_members(true)) or [background]:
            called = [label] if said >> label & 1 else list(_members(said & ~true)) or [background]
            for other in called:
                time[label * len(names) + other, video] += seconds / len(called)
    cell, owner = np.array(list(time), int).reshape(-1, 2).T
    cells, index = np.unique(cell, return_inverse=True)
    summed = totals(index, len(cells), owner, copies, np.array(list(time.values())))
    rows, columns = np.divmod(cells, len(names))
    matrix = {}
    for row in np.unique(rows):
        if row != background or not pool.lacks_duration.any():
            shares = 100 * ratio(own := summed[rows == row], own.sum(axis=0))
            matrix[names[row]] = {names[c]: shares[at] for at, c in enumerate(columns[rows == row])}
    return matrix


def _members(labels: int) -> Iterator[int]:
    while labels:
        yield (label := labels.bit_length() - 1)
        labels ^= 1 << label
