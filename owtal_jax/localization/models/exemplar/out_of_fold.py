"""Out-of-fold predictions: each training video, scored by the member that left out its group."""

import functools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from owtal_jax.localization import signals
from owtal_jax.localization.decoding import curves
from owtal_jax.localization.models.base import Analysed, Analysis, Shape, TrainingSet
from owtal_jax.localization.models.exemplar import bank, folds, pseudo_labels
from owtal_jax.localization.models.exemplar.ridge import RidgeClassifier, blend
from owtal_jax.localization.types import Detections

logger = logging.getLogger(__name__)

_MOST_ROWS = 16_000
_MOST_ROWS_OF_A_VIDEO = 1000
_IDLE_SHARE = 0.1
_FEWEST_IDLE_ROWS, _LEAST_IDLE_SHARE = 300, 0.1


class Video(NamedTuple):
    """Up to a thousand consecutive rows. Each has a class, background or NOTHING as `label`.

    Attributes:
        weights: 0 where a row is ignored.
        ridge: The kernel ridge classifier's probabilities, fitted without the video's group.
        absent: In a partly checked video, where the user has rejected each class.
    """

    probabilities: Float[np.ndarray, "T C"]
    inputs: bank.Rows
    weights: Float[np.ndarray, " T"]
    label: Int[np.ndarray, " T"]
    marked: Detections
    group: int
    is_partial: bool = False
    ridge: Float[np.ndarray, "T C"] = np.zeros(())
    absent: Bool[np.ndarray, "T C"] | None = None

    def blended(self, weight: float) -> "Video":
        return self._replace(
            probabilities=blend(self.probabilities, self.ridge, weight) * self.weights[:, None]
        )


def predict(
    trained: Analysed, shape: Shape, pool: int = 1
) -> tuple[list[Video], bank.Index, RidgeClassifier]:
    """A sample of the videos, a bank of rows from all, and its classifier, in one pass."""
    training, analyses = trained
    classes, marks = len(shape.classes), pseudo_labels.of_all(training)
    groups, left_out_by = folds.groups_of(training), folds.assign(training)
    labels = [_row_labels(own, classes) for own in marks]
    is_kept = bank.sample(label := np.concatenate(labels), classes)
    _warn_of_little_background(label, classes, pool)
    kept_by_video = np.split(is_kept, np.cumsum(training.lengths)[:-1])
    is_unseen = left_out_by != folds.EVERYONE_TRAINS
    is_partial, videos, rows, shares = training.is_partial, {}, [], []
    chosen = {v for kind in (~is_partial, is_partial) for v in _sample(training, kind, is_unseen)}
    for video, (analysis, own, kept) in enumerate(zip(analyses, marks, kept_by_video, strict=True)):
        rows.append(signals.smoothed_features(inputs_of(analysis))[kept].astype(np.float16))
        shares.append(own._replace(shares=_relative(own)).dense(np.flatnonzero(kept), classes))
        if video in chosen:
            members = [left_out_by[video]] if is_unseen[video] else slice(None)
            videos[video] = _video(analysis, own, members, groups[video])
    source = np.repeat(np.arange(len(groups)), training.lengths)[is_kept]
    banked = np.concatenate(rows), label[is_kept], groups[source], source
    index = bank.Index.of(*banked, shape.stream_widths, classes)

    @functools.cache
    def classifier(member: int) -> RidgeClassifier:
        is_seen = (left_out_by != member) | ~is_unseen
        return RidgeClassifier.fit(
            index.bank, np.concatenate(shares), is_seen[source], shape.stream_widths
        )

    for member in np.unique(left_out_by[list(videos)]):
        alike = [video for video in videos if left_out_by[video] == member]
        scored = with_ridge([videos[video] for video in alike], classifier(member))
        videos.update(zip(alike, scored, strict=True))
    return list(videos.values()), index, classifier(folds.EVERYONE_TRAINS)


def with_ridge(videos: Sequence[Video], classifier: RidgeClassifier) -> list[Video]:
    found = signals.together(classifier.probabilities, [video.inputs for video in videos])
    return [video._replace(ridge=own) for video, own in zip(videos, found, strict=True)]


def held_out_videos(held_out: Analysed) -> list[Video]:
    """No member saw these, and the bank has none of their rows."""
    (holding, analyses), videos = held_out, []
    for labels, times, analysis in zip(holding.labels, holding.times, analyses, strict=True):
        logits = members_of(analysis)[..., labels > 0]
        marks = pseudo_labels.completed(labels, times, logits, folds.EVERYONE_TRAINS)
        videos.append(_video(analysis, marks, slice(None), bank.NOTHING))
    return videos


def inputs_of(analysis: Analysis) -> bank.Rows:
    return analysis.head["input"][: len(analysis.attention)]


def members_of(analysis: Analysis) -> Float[np.ndarray, "T K C"]:
    return analysis.head["members"][: len(analysis.attention)]


def _warn_of_little_background(label: Int[np.ndarray, " T"], background: int, pool: int) -> None:
    idle, labelled = np.sum(label == background), np.sum(label != bank.NOTHING)
    if idle < max(_FEWEST_IDLE_ROWS / pool, _LEAST_IDLE_SHARE * labelled):
        logger.warning(
            "Training saw too little background to stay silent: only %d of %d snippets show no "
            "action. If your videos have stretches in which nothing happens, add some like them.",
            idle * pool,
            labelled * pool,
        )


def _sample(
    training: TrainingSet, among: Bool[np.ndarray, " N"], is_unseen: Bool[np.ndarray, " N"]
) -> list[int]:
    """Of these videos, some that a member never saw, if there are any."""
    candidates = np.flatnonzero(among & (is_unseen | ~is_unseen[among].any()))
    order = np.random.default_rng(0).permutation(candidates)
    totals = np.cumsum(np.minimum(training.lengths[order], _MOST_ROWS_OF_A_VIDEO))
    return order[totals <= _MOST_ROWS].tolist()


def _video(
    analysis: Analysis, marks: pseudo_labels.Targets, members: list[int] | slice, group: int
) -> Video:
    classes, length = len(analysis.class_scores), len(analysis.attention)
    is_marked = marks.shares.sum(axis=1) > 0.5
    first_action = int(
        np.argmax(is_marked | (marks.absent is not None and marks.absent.any(axis=1)))
    )
    first = max(min(first_action - _MOST_ROWS_OF_A_VIDEO // 10, length - _MOST_ROWS_OF_A_VIDEO), 0)
    rows = slice(first, min(first + _MOST_ROWS_OF_A_VIDEO, length))
    probabilities = special.expit(analysis.head["members"][rows][:, members]).mean(axis=1)
    weights = marks.weights[rows]
    if is_partial := marks.unmarked is not None:  # There, the weights hold the bounds.
        marks = marks._replace(shares=marks.shares * marks.weights[:, None])
        weights = np.ones_like(weights)
    runs = [curves.crossings(shares, np.array([0.5])) for shares in _relative(marks)[rows].T]
    marked = Detections.join(
        [
            Detections(np.full(len(r), tag), r, np.ones(len(r)))
            for tag, r in zip(marks.tags, runs, strict=True)
        ]
    )
    inputs, label = inputs_of(analysis)[rows].copy(), _row_labels(marks, classes)[rows]
    absent = None if marks.absent is None else marks.absent[rows]
    return Video(probabilities, inputs, weights, label, marked, group, is_partial, absent=absent)


def _relative(marks: pseudo_labels.Targets) -> Float[np.ndarray, "T L"]:
    """Each class reaches 1 somewhere, even if its segments are shorter than a row."""
    return marks.shares / np.maximum(marks.shares.max(axis=0), 1e-6)


def _row_labels(marks: pseudo_labels.Targets, classes: int) -> Int[np.ndarray, " T"]:
    shares = _relative(marks)
    with_doubt = np.column_stack([shares, np.full(len(shares), 0.5)])
    label = np.append(marks.tags, bank.NOTHING)[with_doubt.argmax(axis=1)]
    if marks.unmarked is None:
        label[shares.max(axis=1, initial=0) < _IDLE_SHARE] = classes
    elif marks.absent is not None:
        label[marks.absent.all(axis=1)] = classes
    return np.where(marks.weights > 0.5, label, bank.NOTHING)
