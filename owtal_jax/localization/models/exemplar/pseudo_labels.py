"""The student's target for each snippet: as it was marked, or else the teacher's pseudo-label."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from owtal_jax.localization import signals
from owtal_jax.localization.models.base import TrainingSet
from owtal_jax.localization.models.exemplar.folds import EVERYONE_TRAINS, assign
from owtal_jax.localization.types import ANY_CLASS, Times

_OUT_OF_FOLD_WEIGHT = 0.85
_SMOOTHING_ROWS = 1.15  # As much as in the teacher's loss.
_RIVALRY = 0.5  # Below 1, so that actions which overlap in part keep their own bounds.
_SHARPNESS = 1 / 0.3
# Shares of a class's highest belief in the video. Around a point, less of it is needed.
_TAG_CUT, _POINT_CUT = 0.35, 0.2


class Targets(NamedTuple):
    """One video's targets. To save memory, they have a column only for each of its L tags.

    Attributes:
        shares: How much of each row shows each tagged class.
        weights: 0 where a row is ignored.
        unmarked: Only for a partly checked video: the rows that may show any class.
        absent: Of those rows, which classes the user has rejected there, if any.
    """

    tags: Int[np.ndarray, " L"]
    shares: Float[np.ndarray, "T L"]
    weights: Float[np.ndarray, " T"]
    unmarked: Bool[np.ndarray, " T"] | None = None
    absent: Bool[np.ndarray, "T C"] | None = None

    def dense(self, rows: Int[np.ndarray, " R"] | slice, classes: int) -> Float[np.ndarray, "R C"]:
        shares = self.shares[rows]
        dense = np.zeros((len(shares), classes), np.float32)
        dense[:, self.tags] = shares
        return dense


def coverage(bounds: Float[np.ndarray, "N 2"], rows: int) -> Float[np.ndarray, " T"]:
    """The share of each row that lies in any of the intervals."""
    shares = np.zeros(rows, np.float32)
    for start, end in bounds:
        touched = np.arange(int(start), min(int(np.ceil(end)), rows))
        shares[touched] += np.minimum(end, touched + 1) - np.maximum(start, touched)
    return np.minimum(shares, 1)


def given(
    labels: Float[np.ndarray, " C"], times: Times, rows: int, is_partial: bool = False
) -> Targets:
    """The segments alone. A class without any has shares of 0."""
    tags = np.flatnonzero(labels)
    shares = [coverage(times.segments[times.segment_labels == tag], rows) for tag in tags]
    marks = Targets(tags, np.reshape(shares, (-1, rows)).T, 1 - coverage(times.ignored, rows))
    return _where_marked(marks, times) if is_partial else marks


def completed(
    labels: Float[np.ndarray, " C"],
    times: Times,
    logits: Float[np.ndarray, "T K L"],
    fold: int,
    is_partial: bool = False,
) -> Targets:
    """The segments, with pseudo-labels for points and for classes with no time.

    The out-of-fold member counts most, as the others may have memorised it.
    """
    marks = given(labels, times, len(logits), is_partial)
    blended = logits.mean(axis=1, dtype=np.float64)
    if fold != EVERYONE_TRAINS:
        seen = np.delete(logits, fold, axis=1).mean(axis=1)
        blended = _OUT_OF_FOLD_WEIGHT * logits[:, fold] + (1 - _OUT_OF_FOLD_WEIGHT) * seen
    blended = signals.gaussian(blended, _SMOOTHING_ROWS)
    evidence = np.exp(np.clip(blended, -30, 30), dtype=np.float64)
    rivals = evidence.sum(axis=1, keepdims=True) - evidence
    beliefs = evidence / (evidence + 1 + _RIVALRY * rivals)
    for column, tag in enumerate(marks.tags):
        belief, points = beliefs[:, column], times.points[times.point_labels == tag].astype(int)
        if len(points):
            pseudo_label = np.max([_around(belief, point) for point in points], axis=0)
        elif tag not in times.segment_labels:
            pseudo_label = _sharpened(belief, _TAG_CUT)
        else:
            continue
        if marks.unmarked is None:
            marks.shares[:, column] = np.maximum(marks.shares[:, column], pseudo_label)
        else:
            is_found = marks.unmarked & (pseudo_label > 0.5)
            marks.shares[is_found, column] = marks.weights[is_found] = 1
    return marks


def of_all(training: TrainingSet) -> list[Targets]:
    """What the student learns."""
    labels, times, is_partial = training.labels, training.times, training.is_partial
    if training.proposals[0] is None:  # There was no teacher.
        marks = map(given, labels, times, training.lengths, is_partial)
    else:
        marks = map(completed, labels, times, training.proposals, assign(training), is_partial)
    return [_with_rejections(*both, labels.shape[1]) for both in zip(marks, times, strict=True)]


def _with_rejections(marks: Targets, times: Times, classes: int) -> Targets:
    """A rejection overrules a pseudo-label, but no mark."""
    if marks.unmarked is None or not len(times.rejected):
        return marks
    absent = np.zeros((len(marks.weights), classes), bool)
    for label in np.unique(times.rejected_labels):
        rows = coverage(times.rejected[times.rejected_labels == label], len(absent)) > 0.5
        absent[rows & marks.unmarked, slice(None) if label == ANY_CLASS else label] = True
    weights = np.maximum(marks.weights, absent.any(axis=1))
    return marks._replace(
        shares=marks.shares * ~absent[:, marks.tags], weights=weights, absent=absent
    )


def is_needed(training: TrainingSet) -> Bool[np.ndarray, " C"]:
    """Whether each class has a label that is no segment."""
    untimed = training.labels > 0
    for own, times in zip(untimed, training.times, strict=True):
        own[times.segment_labels], own[times.point_labels] = False, True
    return untimed.any(axis=0)


def _where_marked(marks: Targets, times: Times) -> Targets:
    """A row counts as far as a segment or point marks it, and none of that part is background."""
    shares = marks.shares / np.maximum(marks.shares.max(axis=0), 1e-6)
    shares[times.points.astype(int), np.searchsorted(marks.tags, times.point_labels)] = 1
    marked = np.minimum(shares.sum(axis=1), 1)
    shares /= np.maximum(marked, 1e-6)[:, None]
    return Targets(
        marks.tags, shares, marks.weights * marked, (marked == 0) & (marks.weights > 0.5)
    )


def _around(belief: Float[np.ndarray, " T"], point: int) -> Float[np.ndarray, " T"]:
    """The stretch of high belief that a point lies in."""
    shares = _sharpened(belief, _POINT_CUT)
    shares[point] = 1
    shares[point:] = np.minimum.accumulate(shares[point:])
    shares[point::-1] = np.minimum.accumulate(shares[point::-1])
    return shares


def _sharpened(belief: Float[np.ndarray, " T"], cut: float) -> Float[np.ndarray, " T"]:
    logits = special.logit(np.clip(belief / belief.max(), 1e-6, 1 - 1e-6))
    return special.expit(_SHARPNESS * (logits - special.logit(cut)))
