"""Marked times and detections as columns, from one video's to a whole test set's."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core.annotations.records import UNKNOWN
from owtal_jax.core.timebase import Timebase

ANY_CLASS = -1

# A video's id, the start and end in seconds, and the score.
Member = tuple[str, float, float, float]


class Group(NamedTuple):
    """Unknown segments that look alike, the most typical first, and names that might fit."""

    members: list[Member]
    guesses: tuple[str, ...] = ()


class Times(NamedTuple):
    """What is marked in one training video, in fractional rows. Labels index the known classes.

    A class that the video is tagged with, but that has no segment or point, may be anywhere in it.

    Attributes:
        segments: Half-open (start, end), cut to the video, and never empty.
        points: Each lies inside the row that its floor names.
        ignored: Neither a known action nor background: ambiguous, or of a held-out class.
        rejected: In a partly checked video, where a class is absent, or with ANY_CLASS all are.
    """

    segments: Float[np.ndarray, "N 2"] = np.zeros((0, 2))
    segment_labels: Int[np.ndarray, " N"] = np.zeros(0, int)
    points: Float[np.ndarray, " M"] = np.zeros(0)
    point_labels: Int[np.ndarray, " M"] = np.zeros(0, int)
    ignored: Float[np.ndarray, "K 2"] = np.zeros((0, 2))
    rejected: Float[np.ndarray, "R 2"] = np.zeros((0, 2))
    rejected_labels: Int[np.ndarray, " R"] = np.zeros(0, int)

    @property
    def marked(self) -> "Detections":
        return Detections(self.segment_labels, self.segments, np.ones(len(self.segments)))

    def pooled(self, pool: int) -> "Times":
        """In rows that each stand for so many."""
        names = ("segments", "points", "ignored", "rejected")
        return self._replace(**{name: getattr(self, name) / pool for name in names})


@dataclasses.dataclass(frozen=True)
class Detections:
    """One video's detections.

    Attributes:
        label: Index into the known classes; their count, C, stands for unknown.
        bounds: Half-open (start, end) in float64: rows inside a model, seconds outside it.
        novelty: Larger is more likely unknown. None where every detection has its video's.
        known_label: The best known class of each detection. None where that is its own label
            or, for an unknown one, the video's best class.
        listed: Whether each is on the short list. None where the method leaves that to the scores.
        doubtful: Whether each may be an action that the model was not trained on, though it has
            a known class's name. None where the method has no such judgement.
    """

    label: Int[np.ndarray, " N"]
    bounds: Float[np.ndarray, "N 2"]
    score: Float[np.ndarray, " N"]
    novelty: Float[np.ndarray, " N"] | None = None
    known_label: Int[np.ndarray, " N"] | None = None
    listed: Bool[np.ndarray, " N"] | None = None
    doubtful: Bool[np.ndarray, " N"] | None = None

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: Int[np.ndarray, " M"] | Bool[np.ndarray, " N"]) -> "Detections":
        return Detections(**{name: column[index] for name, column in self._columns().items()})

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def is_doubtful(self) -> Bool[np.ndarray, " N"]:
        """`doubtful`, or all false where the method has no such judgement."""
        return np.zeros(len(self), bool) if self.doubtful is None else self.doubtful

    def ranked(self) -> "Detections":
        """Sorted by falling score; equal scores go by start, end and label."""
        return self[np.lexsort((self.label, self.bounds[:, 1], self.bounds[:, 0], -self.score))]

    @staticmethod
    def join(parts: Sequence["Detections"]) -> "Detections":
        """Concatenates detections that have the same columns, though some may lack `doubtful`."""
        if not parts:
            return Detections(np.zeros(0, int), np.zeros((0, 2)), np.zeros(0))
        if any(part.doubtful is not None for part in parts):
            parts = [dataclasses.replace(part, doubtful=part.is_doubtful) for part in parts]
        columns = [part._columns() for part in parts]
        return Detections(**{n: np.concatenate([c[n] for c in columns]) for n in columns[0]})


@dataclasses.dataclass(frozen=True)
class VideoPrediction:
    """What a model says of one video. Other programs' files give the detections alone.

    Attributes:
        chosen: Ψ, the labels that were localized, even those left without a detection.
        class_scores: P, the video-level score of each known class.
        novelty: The video's u; above the threshold, the video is flagged as holding an unknown.
        is_new_scene: Whether the whole video is unlike those that the model was trained on.
        guesses: Names that might fit each listed unknown segment, by its start and end.
        weak: Where names found nothing, the segments that came closest. They are never counted.
    """

    detections: Detections
    chosen: tuple[int, ...] | None = None
    class_scores: Float[np.ndarray, " C"] | None = None
    novelty: float | None = None
    duration_s: float | None = None
    is_new_scene: bool = False
    guesses: Mapping[tuple[float, ...], tuple[str, ...]] = dataclasses.field(default_factory=dict)
    weak: Detections | None = None

    @classmethod
    def of_listed(
        cls, found: Detections, class_scores: Float[np.ndarray, " C"], is_new_scene: bool = False
    ) -> "VideoPrediction":
        """For a decoder that decides each segment: the video's labels and novelty are theirs."""
        assert found.listed is not None
        shown = found[found.listed]
        novelty = None if shown.novelty is None else max(shown.novelty.tolist(), default=None)
        chosen = tuple(np.unique(shown.label).tolist())
        return cls(found, chosen, class_scores, novelty, is_new_scene=is_new_scene)

    def in_seconds(self, timebase: Timebase) -> "VideoPrediction":
        """From detections in rows, which it ranks too."""
        bounds = timebase.seconds(self.detections.bounds)
        found = dataclasses.replace(self.detections, bounds=bounds)[bounds[:, 1] > bounds[:, 0]]
        return dataclasses.replace(self, detections=found.ranked(), duration_s=timebase.duration_s)

    def guesses_for(self, label: str, start_s: float, end_s: float) -> tuple[str, ...]:
        return self.guesses.get((start_s, end_s), ()) if label == UNKNOWN else ()

    def rows(self, classes: Sequence[str]) -> Iterator[tuple[Any, ...]]:
        """Each detection's class name, start, end, score, novelty and doubt, as Python values."""
        found, names = self.detections, (*classes, UNKNOWN)
        novelty = self.novelty if found.novelty is None else found.novelty
        optional: Any = (novelty, found.doubtful)
        numbers = (
            *found.bounds.T,
            found.score,
            *(np.broadcast_to(x, len(found)) for x in optional),
        )
        labels = [names[label] for label in found.label.tolist()]
        return zip(labels, *(column.tolist() for column in numbers), strict=True)


@dataclasses.dataclass(frozen=True)
class Predictions:
    """Predictions for a set of videos, in seconds.

    Attributes:
        classes: The known classes, which the labels index.
        threshold: τ; None for a method that never decides between known and unknown.
        stride_s: Seconds between rows, which the snippet protocol rounds to; None if it varies.
        scoring: How the run that made these was scored, as `metrics.Scoring`'s fields.
        has_short_list: Whether `shortlist` gives what `predict` would show, so that it is scored.
            Files of other programs and of earlier releases do not say what is listed.
        groups: Unknown segments that look alike, the largest group first.
        offset_s: When the first row starts, from which the snippet protocol counts.
    """

    classes: tuple[str, ...]
    videos: Mapping[str, VideoPrediction]
    threshold: float | None = None
    stride_s: float | None = None
    scoring: Mapping[str, object] | None = None
    has_short_list: bool = False
    groups: Sequence[Group] = ()
    offset_s: float = 0.0

    def group_numbers(self) -> dict[tuple[str, float, float], int]:
        """Counted from 1, by an unknown segment's video, start and end."""
        numbered = enumerate(self.groups, 1)
        return {member[:3]: number for number, group in numbered for member in group.members}
