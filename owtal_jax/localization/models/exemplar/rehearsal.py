"""Training videos as new ones: each as the member that never saw its group scores it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage, special

from owtal_jax.localization.models.base import Analysis, Shape, TrainingSet
from owtal_jax.localization.models.exemplar import bank, curves, folds, targets
from owtal_jax.localization.types import Detections

_MOST_ROWS = 16_000
_MOST_ROWS_OF_A_VIDEO = 1000
_IDLE_SHARE = 0.1


class Video(NamedTuple):
    """Up to a thousand consecutive rows. Each has a class, background or NOTHING as `label`."""

    chances: Float[np.ndarray, "T C"]
    inputs: bank.Rows
    label: Int[np.ndarray, " T"]
    marked: Detections
    group: int
    is_partial: bool = False


def rehearse(
    training: TrainingSet, trained: Iterable[Analysis], shape: Shape
) -> tuple[list[Video], bank.Index]:
    """A sample of the videos, and a bank of rows from all, in one pass over the analyses."""
    classes, marks = len(shape.classes), targets.of_all(training)
    groups, left_out_by = folds.groups_of(training), folds.assign(training)
    labels = [_row_labels(own, classes) for own in marks]
    label, group = np.concatenate(labels), np.repeat(groups, training.lengths)
    is_kept = bank.sample(label, classes)
    kept_by_video = np.split(is_kept, np.cumsum(training.lengths)[:-1])
    is_unseen = left_out_by != folds.EVERYONE_TRAINS
    is_partial, videos, rows = training.is_partial, [], []
    chosen = {v for kind in (~is_partial, is_partial) for v in _sample(training, kind, is_unseen)}
    for video, analysis in enumerate(trained):
        rows.append(steadied(analysis)[kept_by_video[video]])
        if video in chosen:
            members = [left_out_by[video]] if is_unseen[video] else slice(None)
            videos.append(_video(analysis, marks[video], members, groups[video]))
    source = np.repeat(np.arange(len(groups)), training.lengths)
    banked = np.concatenate(rows), label[is_kept], group[is_kept], source[is_kept]
    return videos, bank.Index.of(*banked, shape.stream_widths, classes)


def held_out_videos(holding: TrainingSet, held_out: Sequence[Analysis]) -> list[Video]:
    """No member saw these, and the bank has none of their rows."""
    videos = []
    for labels, times, analysis in zip(holding.labels, holding.times, held_out, strict=True):
        logits = analysis.head["members"][: analysis.rows, :, labels > 0]
        marks = targets.completed(labels, times, logits, folds.EVERYONE_TRAINS)
        videos.append(_video(analysis, marks, slice(None), bank.NOTHING))
    return videos


def steadied(analysis: Analysis) -> bank.Rows:
    """The rows that novelty is measured on. A single one is too noisy."""
    rows = analysis.head["input"][: analysis.rows].astype(np.float32)
    return ndimage.gaussian_filter1d(rows, 1.0, axis=0, mode="nearest").astype(np.float16)


def _sample(
    training: TrainingSet, among: Bool[np.ndarray, " N"], is_unseen: Bool[np.ndarray, " N"]
) -> list[int]:
    """Of these videos, some that a member never saw, if there are any."""
    candidates = np.flatnonzero(among & (is_unseen | ~is_unseen[among].any()))
    order = np.random.default_rng(0).permutation(candidates)
    totals = np.cumsum(np.minimum(training.lengths[order], _MOST_ROWS_OF_A_VIDEO))
    return order[totals <= _MOST_ROWS].tolist()


def _video(
    analysis: Analysis, marks: targets.Marks, members: list[int] | slice, group: int
) -> Video:
    classes = len(analysis.class_scores)
    first_action = int(np.argmax(marks.shares.sum(axis=1) > 0.5))
    first = max(
        min(first_action - _MOST_ROWS_OF_A_VIDEO // 10, analysis.rows - _MOST_ROWS_OF_A_VIDEO), 0
    )
    rows = slice(first, min(first + _MOST_ROWS_OF_A_VIDEO, analysis.rows))
    chances = special.expit(analysis.head["members"][rows][:, members]).mean(axis=1)
    if is_partial := marks.unmarked is not None:  # There, the weights hold the bounds.
        marks = marks._replace(shares=marks.shares * marks.weights[:, None])
    else:
        chances *= marks.weights[rows, None]
    runs = [curves.crossings(shares, np.array([0.5])) for shares in _relative(marks)[rows].T]
    marked = Detections.join(
        [
            Detections(np.full(len(r), tag), r, np.ones(len(r)))
            for tag, r in zip(marks.tags, runs, strict=True)
        ]
    )
    inputs = steadied(analysis)[rows].copy()
    return Video(chances, inputs, _row_labels(marks, classes)[rows], marked, group, is_partial)


def _relative(marks: targets.Marks) -> Float[np.ndarray, "T L"]:
    """Each class reaches 1 somewhere, even if its segments are shorter than a row."""
    return marks.shares / np.maximum(marks.shares.max(axis=0), 1e-6)


def _row_labels(marks: targets.Marks, classes: int) -> Int[np.ndarray, " T"]:
    shares = _relative(marks)
    with_doubt = np.column_stack([shares, np.full(len(shares), 0.5)])
    label = np.append(marks.tags, bank.NOTHING)[with_doubt.argmax(axis=1)]
    if marks.unmarked is None:
        label[shares.max(axis=1, initial=0) < _IDLE_SHARE] = classes
    return np.where(marks.weights > 0.5, label, bank.NOTHING)
