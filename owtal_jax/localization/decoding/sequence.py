"""Viterbi decoding of a hidden semi-Markov model, with learnt durations and transitions.

Classes that exclude each other form a *chain*, with background as one more state. Each chain is
decoded on its own.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core import intervals
from owtal_jax.localization.decoding.curves import Probabilities
from owtal_jax.localization.types import Detections

_SURE = 0.75  # Two classes that only split a vote cannot both be this likely.

_LEAST_PROBABILITY = 0.02  # No snippet alone rules out a state.
_OVERLAPPING_SHARE = 0.1  # Of the rarer class's time. Less is a slip of the bounds.
_PRIOR_SPREAD, _PRIOR_SEGMENTS = 0.5, 3  # Of a log length.
_PRIOR_ROWS = 10
_DEGREES = 4  # Student's t has tails that allow an action of any length.
_ACTION_COST = 1.0  # Even the only class must earn each of its segments.
_CUT_OFF_SHARE = 0.3  # Of the cost of being short, for a segment that an end of the video cuts.
_LONGEST = 256  # All longer segments are equally likely.


class SequenceModel(NamedTuple):
    """What the labels say of order and duration. The state after the C classes is background.

    Attributes:
        overlapping: Which classes happen at the same time.
        lengths: The centre and the spread of each state's log length, in snippets.
        transitions: How often each state is followed by each other.
        shares: Of the time that each state takes.
        weight: Of a snippet's evidence, against those. Neighbours err alike.
        caution: A factor on background's probability, which does a threshold's work.
    """

    overlapping: Bool[np.ndarray, "C C"]
    lengths: Float[np.ndarray, "C+1 2"]
    transitions: Float[np.ndarray, "C+1 C+1"]
    shares: Float[np.ndarray, " C+1"]
    weight: float = 1.0
    caution: float = 1.0

    @classmethod
    def fit(
        cls, videos: Sequence[Detections], rows: Sequence[int], classes: int
    ) -> "SequenceModel":
        """From each video's segments, and its length."""
        overlapping = overlapping_classes(videos, classes)
        transitions, parts = np.zeros((classes + 1, classes + 1)), []
        for chain in (chains := _chains(overlapping)):
            for marked, length in zip(videos, rows, strict=True):
                path = _with_background(marked[np.isin(marked.label, chain)], length, classes)
                np.add.at(transitions, (path.label[:-1], path.label[1:]), 1)
                parts.append(path)
        every = Detections.join(parts)
        time = np.bincount(every.label, np.diff(every.bounds)[:, 0], classes + 1) + _PRIOR_ROWS
        time[-1] /= len(chains)
        return cls(overlapping, _log_lengths(every, classes), transitions, time / time.sum())

    def decode(self, videos: Sequence[Probabilities]) -> list[Detections]:
        """Each video's likeliest segments, which score their mean probability."""
        alike = collections.defaultdict(list)
        for video, probabilities in enumerate(videos):
            is_sure = (probabilities > _SURE).astype(np.float32)
            for chain in _chains(self.overlapping | (is_sure.T @ is_sure > 0)):
                alike[tuple(chain.tolist()), len(probabilities).bit_length()].append(video)
        found: list[list[Detections]] = [[] for _ in videos]
        for (classes, _), own in sorted(alike.items()):
            paths = self._decode([videos[video] for video in own], list(classes))
            for video, path in zip(own, paths, strict=True):
                found[video].append(path)
        return list(map(Detections.join, found))

    def _decode(self, videos: Sequence[Probabilities], chain: list[int]) -> Iterator[Detections]:
        states, lengths = np.append(chain, len(self.overlapping)), list(map(len, videos))
        beliefs = np.zeros((max(lengths), len(videos), len(states)))
        for video, probabilities in enumerate(videos):
            beliefs[: len(probabilities), video, :-1] = probabilities[:, chain]
        beliefs[..., -1] = np.maximum(1 - beliefs.sum(axis=-1), 0)
        # Halfway to a scaled likelihood, which gives brief actions their due.
        scaled = beliefs / np.sqrt(self.shares[states])
        scaled[..., -1] *= self.caution
        scaled /= scaled.sum(axis=-1, keepdims=True)
        paths = viterbi(
            self.weight * np.log(scaled + _LEAST_PROBABILITY),
            lengths,
            *_log_transitions(self.transitions[np.ix_(states, states)]),
            *_log_durations(self.lengths[states]),
        )
        for video, (state, edges) in enumerate(paths):
            own = beliefs[: lengths[video], video]
            totals = np.add.reduceat(own, edges[:-1])[np.arange(len(state)), state]
            finer = _within_snippets(own, state, edges)
            bounds, is_action = np.array([finer[:-1], finer[1:]]).T, state < len(chain)
            yield Detections(states[state], bounds, totals / np.diff(edges))[is_action]


def viterbi(
    evidence: Float[np.ndarray, "T B S"],
    lengths: Sequence[int],
    opening: Float[np.ndarray, " S"],
    transitions: Float[np.ndarray, "S S"],
    durations: Float[np.ndarray, "L S"],
    cut_off: Float[np.ndarray, "L S"],
) -> Iterator[tuple[Int[np.ndarray, " N"], Int[np.ndarray, " N+1"]]]:
    """The states and the edges of the segmentation whose log scores have the greatest sum.

    Args:
        evidence: Of B videos, which are padded beyond their `lengths`.
        opening: Of the first segment's state.
        durations: Of 1 to L snippets. The last holds for any longer segment too.
        cut_off: The same, for a segment that touches an end of the video.
    """
    (rows, videos, states), longest = evidence.shape, len(durations)
    # With the videos last, each step works on long runs of memory.
    totals = np.cumsum(np.insert(evidence.swapaxes(1, 2), 0, 0, axis=0), axis=0)
    # `begun` is the best score with which a state begins at a row, less its evidence before that.
    begun, ended = np.full((2, rows + 1, states, videos), -np.inf)
    as_first = opening + cut_off[np.minimum(np.arange(-1, rows), longest - 1)]
    by_start, long_ago = durations[::-1, :, None].copy(), begun[0].copy()
    for row in range(1, rows):
        first = max(row - longest, 0)
        np.maximum(long_ago, begun[first] + by_start[0], out=long_ago)
        recent = (begun[first:row] + by_start[first - row :]).max(axis=0)
        ended[row] = np.maximum(np.maximum(recent, long_ago), as_first[row, :, None]) + totals[row]
        begun[row] = (ended[row, :, None] + transitions[..., None]).max(axis=0) - totals[row]

    lasting = np.minimum(np.arange(rows - 1, -1, -1), longest - 1)

    def by_beginning(video: int, end: int, state: int | slice, scores: np.ndarray) -> np.ndarray:
        options = begun[:end, state, video] + scores[lasting[-end:], state]
        options[0] = as_first[end, state]
        return options

    for video, end in enumerate(lengths):
        last = by_beginning(video, end, slice(None), cut_off)
        path = [int(np.argmax(last.max(axis=0) + totals[end, :, video]))]
        edges = [end, int(last[:, path[0]].argmax())]
        while edges[-1]:
            path.append(int((ended[edges[-1], :, video] + transitions[:, path[-1]]).argmax()))
            edges.append(int(by_beginning(video, edges[-1], path[-1], durations).argmax()))
        yield np.array(path[::-1]), np.array(edges[::-1])


def overlapping_classes(videos: Sequence[Detections], classes: int) -> Bool[np.ndarray, "C C"]:
    together = sum((_time_together(one, classes) for one in videos), np.zeros((classes, classes)))
    alone = np.diag(together)
    overlapping = together > _OVERLAPPING_SHARE * np.minimum(alone, alone[:, None])
    return overlapping & ~np.eye(classes, dtype=bool)


def _chains(overlapping: Bool[np.ndarray, "C C"]) -> list[Int[np.ndarray, " K"]]:
    """Greedy graph colouring: each class joins the first chain in which it overlaps none."""
    chain = np.zeros(len(overlapping), int)
    for label in np.flatnonzero(np.tril(overlapping, -1).any(axis=1)):
        taken = chain[:label][overlapping[label, :label]]
        chain[label] = np.argmin(np.bincount(taken, minlength=label + 1))
    return [np.flatnonzero(chain == number) for number in range(chain.max() + 1)]


def _time_together(marked: Detections, classes: int) -> Float[np.ndarray, "C C"]:
    edges = np.unique(marked.bounds)
    first, last = np.searchsorted(edges, marked.bounds).T
    changes = np.zeros((len(edges), classes))
    np.add.at(changes, (first, marked.label), 1)
    np.add.at(changes, (last, marked.label), -1)
    is_on = np.cumsum(changes, axis=0)[:-1] > 0
    return (is_on.T * np.diff(edges)) @ is_on


def _with_background(marked: Detections, rows: int, background: int) -> Detections:
    """In order of time, with each gap of half a snippet or more as a segment."""
    gaps = np.concatenate([[0], intervals.union(marked.bounds).ravel(), [rows]]).reshape(-1, 2)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] >= 0.5]
    idle = Detections(np.full(len(gaps), background), gaps, np.ones(len(gaps)))
    both = Detections.join([marked, idle])
    return both[np.argsort(both.bounds[:, 0])]


def _log_lengths(segments: Detections, classes: int) -> Float[np.ndarray, "C+1 2"]:
    """A state with few segments is shrunk towards the others."""
    logs = np.log(np.maximum(np.diff(segments.bounds)[:, 0], 1))
    counts = np.bincount(segments.label, minlength=classes + 1)
    centre = (np.bincount(segments.label, logs, classes + 1) + logs.mean()) / (counts + 1)
    squares = np.bincount(segments.label, (logs - centre[segments.label]) ** 2, classes + 1)
    variance = (squares + _PRIOR_SEGMENTS * _PRIOR_SPREAD**2) / (counts + _PRIOR_SEGMENTS)
    return np.column_stack([centre, np.sqrt(variance)])


def _log_durations(
    lengths: Float[np.ndarray, "S 2"],
) -> tuple[Float[np.ndarray, "L S"], Float[np.ndarray, "L S"]]:
    """Of a whole segment and of one that is cut off, each relative to its usual length."""
    deviations = (np.log(np.arange(1, _LONGEST + 1))[:, None] - lengths[:, 0]) / lengths[:, 1]
    deviations[:, -1] = np.minimum(deviations[:, -1], 0)  # Nothing may happen for any time.
    whole = -(_DEGREES + 1) / 2 * np.log1p(deviations**2 / _DEGREES)
    whole[-1, deviations[-1] < 0] = 0
    return whole, np.where(deviations < 0, _CUT_OFF_SHARE * whole, whole)


def _log_transitions(
    counts: Float[np.ndarray, "S S"],
) -> tuple[Float[np.ndarray, " S"], Float[np.ndarray, "S S"]]:
    """Of the first state and each next. One more count, spread by frequency, allows any order."""
    frequency = (counts.sum(axis=0) + 1) / (counts.sum() + len(counts))
    counts = (counts + frequency) * (1 - np.eye(len(counts)))
    costs = np.append(np.full(len(counts) - 1, _ACTION_COST), 0)
    with np.errstate(divide="ignore"):
        return np.log(frequency) - costs, np.log(counts / counts.sum(axis=1)[:, None]) - costs


def _within_snippets(
    beliefs: Float[np.ndarray, "T S"], state: Int[np.ndarray, " N"], edges: Int[np.ndarray, " N+1"]
) -> Float[np.ndarray, " N+1"]:
    """Moves each inner edge by the shares that the two states have of the snippets beside it."""
    beside = edges[1:-1] - np.array([[1], [0]])
    earlier, later = beliefs[beside, state[:-1]], beliefs[beside, state[1:]]
    shifts = ((earlier + 1e-6) / (earlier + later + 2e-6)).sum(axis=0) - 1
    return edges + np.concatenate([[0], shifts.clip(-0.45, 0.45), [0]])
