"""Self-training in two stages: a teacher pseudo-labels the unmarked times for a student."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float, Int

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.runtime.plan import Example, bucket, generator
from owtal_jax.localization.models.base import Analysis, Shape, Snippets, Timing, TrainingSet
from owtal_jax.localization.models.exemplar import folds, losses, pseudo_labels, scales
from owtal_jax.localization.models.exemplar.network import MEMBERS, ModuleStudent, Student, Teacher
from owtal_jax.localization.models.exemplar.out_of_fold import members_of
from owtal_jax.localization.models.multiple_instance import (
    CHUNK_ROWS,
    MultipleInstanceBackbone,
    SnippetOptions,
    chunks,
    video_shares,
)
from owtal_jax.localization.types import Times

logger = logging.getLogger(__name__)

_TEACHER_RATE = 4
_MOST_WARP = 0.3  # Of the log of the speed.
_WRAPPED_SHARE = 0.7
_AIMED_SHARE = 0.5
_LEAST_CHECKED_SHARE = 0.5


class ContextBackbone(MultipleInstanceBackbone):
    """Inside it, and in the method's analyses, a row is a pooled snippet."""

    def __init__(self, options: SnippetOptions, shape: Shape) -> None:
        super().__init__(scales.fitted(options, shape.timing), shape)
        self.pool, self._depth = self.options.pool or 1, self.options.depth or 1
        self.training_only_stages = 1 if self.options.teacher_steps else 0
        if not (self.training_only_stages or shape.timing.is_complete or shape.timing == Timing()):
            raise InputError("Tags and points need a teacher. Raise snippet.teacher_steps.")

    def stages(self, steps: int) -> list[range]:
        if not self.options.teacher_steps:
            return [range(steps)]
        first = min(max(steps // 2, 1), self.options.teacher_steps)
        return [range(first), range(first, max(steps, first + 1))]

    def _is_student(self, stage: int) -> bool:
        return stage == self.training_only_stages

    def network(self, stage: int) -> nn.Module:
        options, is_student = self.options, self._is_student(stage)
        if is_student and self.module:
            return ModuleStudent(self.module, len(self.shape.classes))
        width = max(options.width * (3 if is_student else 4) // 8, 1)
        sizes = len(self.shape.classes), self.shape.stream_widths, width
        common = *sizes, options.input_dropout, options.dropout
        return (
            Student(*common, self._depth, bool(options.exclusive))
            if is_student
            else Teacher(*common)
        )

    def optimizer(self, stage: int) -> optax.GradientTransformation:
        """Tags tell little at each step, so the teacher takes longer ones."""
        rate = 1 if self._is_student(stage) else _TEACHER_RATE
        return optax.chain(super().optimizer(stage), optax.scale(rate))

    def view(self, video: int, rows: int, proposals: Any, calibrating: bool) -> Example:
        return scales.pooled(Example(video, np.arange(-(-rows // self.pool))), rows, self.pool)

    def sampler(
        self, training: TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        own_lengths, training = training.lengths, training.pooled(self.pool)
        is_student = self._is_student(stage)
        labels, length, classes = training.labels, self.options.length, len(self.shape.classes)
        trains = folds.assign(training)[:, None] != np.arange(MEMBERS)
        is_partial, shares = training.is_partial, _shares(training)
        ratios = _ratios(labels, shares, is_partial)
        window = max(length // 4, 2 << self._depth)
        if not stage:
            _warn_of_gaps(training, self.shape.classes)
        if is_student:
            marks = pseudo_labels.of_all(training)
        else:
            marks = list(
                map(pseudo_labels.given, labels, training.times, training.lengths, is_partial)
            )

        def example(video: int, rng: np.random.Generator) -> Example:
            own, times = marks[video], training.times[video]
            whole = {"labels": labels[video], "trains": trains[video]}
            if is_student:
                rows, by_row = (
                    (_augmented if self.options.augment else _window)(own, window, rng),
                    {},
                )
            else:
                rows = _with_marks(
                    chunks(len(own.weights), length, rng), times, len(own.weights), rng
                )
                by_row = {"points": _points(times, rows, classes)}
                has_segments = np.isin(range(classes), times.segment_labels)
                # Where only marked rows count, a point is a segment of one row.
                has_segments[times.point_labels] = is_partial[video]
                whole |= {"ratios": ratios[video], "has_segments": has_segments}
            by_row |= {"shares": own.dense(rows, classes), "weights": own.weights[rows]}
            if training.partial:
                unmarked = np.zeros(len(rows)) if own.unmarked is None else own.unmarked[rows]
                by_row["unmarked"] = unmarked.astype(np.float32)
                whole["is_partial"] = is_partial[video]
                absent = np.zeros((len(rows), classes)) if own.absent is None else own.absent[rows]
                # The loss is a mean over marked rows. A rejected one is to count as a checked one.
                by_row["absent"] = absent * own.weights[rows].mean()
            planned = Example(video, rows, whole, row_targets=by_row)
            return scales.pooled(planned, own_lengths[video], self.pool)

        def examples(step: int) -> list[Example]:
            rng = generator(seed, stage, step)
            return [example(video, rng) for video in rng.choice(len(shares), batch_size, p=shares)]

        return examples

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        """Each member learns from its own folds. Its out-of-fold loss is only logged."""
        loss = losses.teacher_loss if "points" in batch.targets else losses.student_loss
        by_member = jax.vmap(loss, (0, None, None))(snippets.auxiliary, batch.targets, batch.valid)
        trains, terms, total = batch.targets["trains"], {}, jnp.zeros(())
        for name, values in by_member.items():
            weight, own = losses.WEIGHTS[name], (values.T * trains).sum(axis=1) / trains.sum(axis=1)
            terms[name] = Term(batch.mean(own), weight)
            total += weight * values.T
        unseen = batch.mean((total * ~trains).sum(axis=1))
        return terms | {"unseen": Term(jax.lax.stop_gradient(unseen), 0.0)}

    def next_proposals(
        self, analysis: Analysis, labels: Float[np.ndarray, " C"] | None
    ) -> Float[np.ndarray, "T K L"]:
        assert labels is not None
        return np.ascontiguousarray(members_of(analysis)[..., labels > 0])

    def blank_proposals(
        self, rows: int, labels: Float[np.ndarray, " C"]
    ) -> Float[np.ndarray, "T K L"]:
        return np.zeros((-(-rows // self.pool), MEMBERS, int(labels.sum())))


def _shares(training: TrainingSet) -> Float[np.ndarray, " N"]:
    """Only fully checked videos show background, so they fill half of the batches or more."""
    is_partial = training.is_partial
    shares = video_shares(np.column_stack([training.labels, is_partial]).astype(np.float32))
    if (partial := shares[is_partial].sum()) > 1 - _LEAST_CHECKED_SHARE:
        shares[is_partial] *= (1 - _LEAST_CHECKED_SHARE) / partial
        shares[~is_partial] *= _LEAST_CHECKED_SHARE / (1 - partial)
    return shares


def _ratios(
    labels: Float[np.ndarray, "N C"],
    shares: Float[np.ndarray, " N"],
    is_partial: Bool[np.ndarray, " N"],
) -> Float[np.ndarray, "N C"]:
    """Each tag over its prior. A partly checked video does not show how rare a tag is."""
    if is_partial.any():
        shares = np.where(is_partial, 0, shares) / shares[~is_partial].sum()
    priors = shares @ labels
    return (labels / np.where(priors > 0, priors, 1)).astype(np.float32)


def _warn_of_gaps(training: TrainingSet, classes: Sequence[str]) -> None:
    """Says what these labels cannot teach."""
    is_vague = training.labels.all(axis=0)
    for times in training.times:
        is_vague[times.segment_labels] = is_vague[times.point_labels] = False
    if is_vague.any():
        logger.warning(
            "Every training video is tagged with %s, so nothing shows when it happens. Add "
            "videos without it, or mark some of its times.",
            some([classes[label] for label in np.flatnonzero(is_vague).tolist()]),
        )
    if len(training.groups) > 1 and len(set(training.groups)) == 1:
        logger.warning(
            "The training videos are all of one group, so other groups' known actions will be "
            "called unknown too often. Add groups, or predict with unknown set to off."
        )


def _window(
    marks: pseudo_labels.Targets, length: int, rng: np.random.Generator
) -> Int[np.ndarray, " T"]:
    """Consecutive rows. In a long video they often surround a mark, however rare."""
    rows = len(marks.weights)
    if rows <= length:
        return np.arange(rows)
    centre = rng.integers(rows)
    aims = [*marks.shares.T, *([] if marks.absent is None else [marks.absent.any(axis=1)])]
    if aims and (marks.unmarked is not None or rng.random() < _AIMED_SHARE):
        totals = np.cumsum(aims[rng.integers(len(aims))])
        centre = np.searchsorted(totals, rng.random() * totals[-1])
    return np.clip(centre - rng.integers(length), 0, rows - length) + np.arange(length)


def _augmented(
    marks: pseudo_labels.Targets, length: int, rng: np.random.Generator
) -> Int[np.ndarray, " T"]:
    """A window at another speed. It mostly wraps around, so that a video's end is no evidence."""
    speed = np.exp(rng.uniform(-_MOST_WARP, _MOST_WARP))
    window, rows = _window(marks, max(int(speed * length), 1), rng), len(marks.weights)
    if rng.random() < _WRAPPED_SHARE:
        window = (window + rng.integers(len(window)) - len(window) // 2) % rows
    return window[np.arange(0, len(window) - 1e-6, speed).astype(int)[: min(length, bucket(rows))]]


def _with_marks(
    chosen: Int[np.ndarray, " T"], times: Times, rows: int, rng: np.random.Generator
) -> Int[np.ndarray, " T"]:
    """Gives up to a quarter of a long video's sample to the rows around some of its marks."""
    if len(chosen) == rows:
        return chosen
    stretches = chosen.reshape(-1, CHUNK_ROWS)
    marks = rng.permutation(np.append(times.points, times.segments.mean(axis=1)))
    marks = marks[: len(stretches) // 4].astype(int)
    replaced = rng.choice(len(stretches), len(marks), replace=False)
    starts = np.clip(marks - CHUNK_ROWS // 2, 0, rows - CHUNK_ROWS)
    stretches[replaced] = starts[:, None] + np.arange(CHUNK_ROWS)
    return stretches.ravel()


def _points(times: Times, rows: Int[np.ndarray, " T"], classes: int) -> Float[np.ndarray, "T C"]:
    points = np.zeros((len(rows), classes), np.float32)
    place, point = np.nonzero(rows[:, None] == times.points.astype(int))
    points[place, times.point_labels[point]] = 1
    return points
