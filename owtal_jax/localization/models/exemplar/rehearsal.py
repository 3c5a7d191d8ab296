"""Training videos as new ones: each as the member that never saw its group scores it."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import special

from owtal_jax.localization.models.base import Analysis, Shape, TrainingSet
from owtal_jax.localization.models.exemplar import bank, curves, folds, targets
from owtal_jax.localization.models.exemplar.readout import Readout, mixed
from owtal_jax.localization.types import Detections

_MOST_ROWS = 16_000
_MOST_ROWS_OF_A_VIDEO = 1000
_IDLE_SHARE = 0.1


class Video(NamedTuple):
    """Up to a thousand consecutive rows. Each has a class, background or NOTHING as `label`.

    Attributes:
        weights: 0 where a row is ignored.
        opinion: The chances that the bank gives, without the video's group.
    """

    chances: Float[np.ndarray, "T C"]
    inputs: bank.Rows
    weights: Float[np.ndarray, " T"]
    label: Int[np.ndarray, " T"]
    marked: Detections
    group: int
    is_partial: bool = False
    opinion: Float[np.ndarray, "T C"] = np.zeros(())

    def read_out(self, readout: Readout) -> "Video":
        return self._replace(opinion=readout.chances(self.inputs))

    def with_say(self, say: float) -> "Video":
        return self._replace(chances=mixed(self.chances, self.opinion, say) * self.weights[:, None])


def rehearse(
    training: TrainingSet, trained: Iterable[Analysis], shape: Shape
) -> tuple[list[Video], bank.Index, Readout]:
    """A sample of the videos, a bank of rows from all, and its readout, in one pass."""
    classes, marks = len(shape.classes), targets.of_all(training)
    groups, left_out_by = folds.groups_of(training), folds.assign(training)
    labels = [_row_labels(own, classes) for own in marks]
    is_kept = bank.sample(label := np.concatenate(labels), classes)
    kept_by_video = np.split(is_kept, np.cumsum(training.lengths)[:-1])
    is_unseen = left_out_by != folds.EVERYONE_TRAINS
    is_partial, videos, rows, shares = training.is_partial, {}, [], []
    chosen = {v for kind in (~is_partial, is_partial) for v in _sample(training, kind, is_unseen)}
    for video, (analysis, own, kept) in enumerate(zip(trained, marks, kept_by_video, strict=True)):
        rows.append(bank.steadied(inputs_of(analysis))[kept].astype(np.float16))
        shares.append(own._replace(shares=_relative(own)).dense(np.flatnonzero(kept), classes))
        if video in chosen:
            members = [left_out_by[video]] if is_unseen[video] else slice(None)
            videos[video] = _video(analysis, own, members, groups[video])
    source = np.repeat(np.arange(len(groups)), training.lengths)[is_kept]
    banked = np.concatenate(rows), label[is_kept], groups[source], source
    index = bank.Index.of(*banked, shape.stream_widths, classes)

    @functools.cache
    def readout(member: int) -> Readout:
        is_seen = (left_out_by != member) | ~is_unseen
        return Readout.fit(index.bank, np.concatenate(shares), is_seen[source], shape.stream_widths)

    met = [own.read_out(readout(left_out_by[video])) for video, own in videos.items()]
    return met, index, readout(folds.EVERYONE_TRAINS)


def held_out_videos(holding: TrainingSet, held_out: Sequence[Analysis]) -> list[Video]:
    """No member saw these, and the bank has none of their rows."""
    videos = []
    for labels, times, analysis in zip(holding.labels, holding.times, held_out, strict=True):
        logits = analysis.head["members"][: analysis.rows, :, labels > 0]
        marks = targets.completed(labels, times, logits, folds.EVERYONE_TRAINS)
        videos.append(_video(analysis, marks, slice(None), bank.NOTHING))
    return videos


def inputs_of(analysis: Analysis) -> bank.Rows:
    return analysis.head["input"][: analysis.rows]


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
    return Video(chances, inputs, weights, label, marked, group, is_partial)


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
