"""From class probabilities over time to ranked segments, of which some are listed."""

import dataclasses
from collections.abc import Callable, Collection, Sequence

import numpy as np

from owtal_jax.core import intervals
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.curves import Probabilities
from owtal_jax.localization.types import Detections

_SAME_SEGMENT_IOU = 0.5


@dataclasses.dataclass(frozen=True)
class Decoder:
    """The settings of decoding, which change without training.

    Attributes:
        min_score: What a segment must score to be listed.
        smoothing: The deviation of the curves' Gaussian smoothing, in snippets.
        min_peak: A class whose probability never exceeds this has no segments.
        nms: How overlapping segments compete for the list.
    """

    min_score: float
    smoothing: float = 0.0
    min_peak: float = 0.01
    nms: Callable[[Detections, listing.Eligible], Detections] = listing.per_class_nms

    def __call__(
        self, probabilities: Probabilities, tags: Sequence[int] | None = None
    ) -> Detections:
        """Detections in snippets. With `tags`, of those classes alone, each known to be there."""
        if tags is None:
            return self.each([probabilities])[0]
        is_tagged = np.isin(range(probabilities.shape[1]), tags)
        relative = is_tagged * probabilities / np.maximum(probabilities.max(axis=0), 1e-30)
        found = curves.of_classes(relative, self.smoothing, self.min_peak)
        least = np.minimum(self.min_score, listing.best_of_label(found))
        return listing.per_class_nms(found, found.score >= least)

    def each(self, videos: Sequence[Probabilities]) -> list[Detections]:
        """Of many videos, none with tags."""
        ranked = curves.of_videos(videos, self.smoothing, self.min_peak)
        return [self.nms(found, found.score >= self.min_score) for found in ranked]


def with_listed(ranking: Detections, path: Detections, rough: Collection[int] = ()) -> Detections:
    """Lists the segments of a decoded path. Each takes the place of the best that it agrees with.

    One that agrees with none scores below its mean probability, as a contrast does.

    Args:
        rough: Classes whose segments take those bounds too, if they touch no other of the class.
    """
    bounds, score, is_kept = path.bounds.copy(), path.score**2 / 2, np.ones(len(ranking), bool)
    for one in range(len(path)):
        overlap = intervals.iou(path.bounds[one], ranking.bounds)
        agrees = (overlap > _SAME_SEGMENT_IOU) & (ranking.label == path.label[one])
        if agrees.any():
            best = np.argmax(ranking.score * agrees)
            score[one], is_kept[best] = max(score[one], ranking.score[best]), False
            own = bounds[path.label == path.label[one]]
            if (
                path.label[one] in rough
                and np.count_nonzero(intervals.iou(ranking.bounds[best], own)) == 1
            ):
                bounds[one] = ranking.bounds[best]
    listed = Detections(path.label, bounds, score, listed=np.ones(len(path), bool))
    rest = dataclasses.replace(ranking, listed=np.zeros(len(ranking), bool))
    return Detections.join([listed, rest[is_kept]])


def fused(own: Detections, taught: Detections, unknown: int) -> Detections:
    """Late fusion of a network's detections with a few-shot head's. Both say what they list.

    Where the two agree on a known class, their scores add, and weigh their bounds.
    On the short list, a taught segment replaces an unknown one, and one of another class that is
    weaker or doubtful. It lifts the doubt from one that it agrees with.
    """
    assert own.listed is not None and taught.listed is not None
    score, listed, is_new = own.score.copy(), own.listed.copy(), np.ones(len(taught), bool)
    moved, doubtful = own.bounds.copy(), own.is_doubtful.copy()
    for one in range(len(taught)):
        bounds, label, strength = taught.bounds[one], taught.label[one], taught.score[one]
        overlap = intervals.iou(bounds, own.bounds) * (own.label == label)
        if len(agreeing := np.flatnonzero(overlap >= _SAME_SEGMENT_IOU)):
            best = agreeing[own.score[agreeing].argmax()]
            if (total := max(own.score[best], 0) + strength) > score[best]:
                score[best] = total
                moved[best] = own.bounds[best] + strength / total * (bounds - own.bounds[best])
            listed[best] |= taught.listed[one]
            doubtful[best] &= ~taught.listed[one]
            is_new[one] = False
    shown = taught[taught.listed]
    for one in np.flatnonzero(listed).tolist():
        is_stronger = (shown.score > score[one]) | doubtful[one] | (own.label[one] == unknown)
        rivals = shown.bounds[is_stronger & (shown.label != own.label[one])]
        listed[one] = listing.is_mostly_outside(own.bounds[[one]], rivals)[0]
    added = taught[is_new]
    if own.doubtful is not None:
        own = dataclasses.replace(own, doubtful=doubtful)
    if own.known_label is not None:
        added = dataclasses.replace(added, known_label=added.label)
    if own.novelty is not None:  # What was taught is as familiar as anything in the video.
        added = dataclasses.replace(added, novelty=np.full(len(added), own.novelty.min(initial=0)))
    both = Detections.join(
        [dataclasses.replace(own, bounds=moved, score=score, listed=listed), added]
    )
    assert both.listed is not None
    return listing.per_class_nms(both, both.listed)
