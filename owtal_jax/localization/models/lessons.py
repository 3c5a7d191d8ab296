"""Classes taught to a trained model: kernel ridge regression from a few marked rows.

It stands beside the network, and reads the same input, so it works with every method.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from owtal_jax.core import intervals
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.localization.decoding.suppression import is_listed
from owtal_jax.localization.models.exemplar import curves, decoding, kernel
from owtal_jax.localization.models.exemplar.bank import steadied
from owtal_jax.localization.models.words import pictures
from owtal_jax.localization.types import Detections, VideoPrediction

CONTRAST = -1  # The label of a row that shows no class.

Rows = Float[np.ndarray, "T D"]
Chances = Float[np.ndarray, "T L"]

# Chosen on the training videos of workout and hapt.
_NAME_DEVIATIONS, _NAME_SLOPE = 2.0, 2.0
_LEAST_CHANCE, _LEAST_LISTED_SCORE = 0.01, 0.12
_SAME_SEGMENT_IOU, _LEAST_SHARE_OF_RIVAL = 0.5, 0.75


class Lessons(NamedTuple):
    """All that has been taught: L classes, by N rows.

    Attributes:
        taught: Which of the model's classes each of the L is.
        examples: How many segments and points each was shown.
        label: Each row's class among the model's, or CONTRAST.
        gain: Scales each channel, so that every stream has an equal say in a distance.
        name_weights, name_bias: Turn a row's appearance into the logit that a name fits it.
        name_share: The name's part in a chance; 0 without a text tower.
    """

    taught: Int[np.ndarray, " L"]
    examples: Int[np.ndarray, " L"]
    rows: Float[np.ndarray, "N D"]
    label: Int[np.ndarray, " N"]
    gain: Float[np.ndarray, " D"]
    weights: Float[np.ndarray, "N L"]
    name_weights: Float[np.ndarray, "E L"]
    name_bias: Float[np.ndarray, " L"]
    name_share: Float[np.ndarray, " L"]

    @classmethod
    def fit(
        cls,
        rows: Float[np.ndarray, "N D"],
        label: Int[np.ndarray, " N"],
        examples: Int[np.ndarray, " C"],
        features: FeatureSpec,
        names: Float[np.ndarray, "L E"] | None,
    ) -> "Lessons":
        """`rows` are steadied. `names` has a vector for each class that has examples."""
        taught, stored = np.flatnonzero(examples), rows.astype(np.float32)
        targets = (label[:, None] == taught).astype(np.float32)
        gain = kernel.gain(stored, features.stream_widths)
        weights = kernel.Kernel(stored, gain).fit(targets)
        named = np.zeros((0, len(taught))), np.zeros(len(taught)), np.zeros(len(taught))
        if names is not None:
            directions = pictures.appearance(stored, features)
            named = _fit_names(directions, targets, examples[taught], names)
        return cls(taught, examples[taught], stored, label, gain, weights, *named)

    def chances(self, rows: Rows, features: FeatureSpec) -> Chances:
        shown = kernel.Kernel(self.rows, self.gain).predict(steadied(rows), self.weights)
        if self.name_share.any():
            directions = pictures.steadied(pictures.appearance(rows, features))
            fits = special.expit(directions @ self.name_weights + self.name_bias)
            shown += self.name_share * (fits - shown)
        return np.clip(shown, 0, 1)

    def added_to(
        self, network: VideoPrediction, chances: Chances, trained: int, only: Sequence[int] | None
    ) -> VideoPrediction:
        """The prediction of a network that has `trained` classes, with the taught ones."""
        is_new, own = self.taught >= trained, network.detections
        unknown = trained + int(is_new.sum())
        label = np.where(own.label == trained, unknown, own.label)
        own = dataclasses.replace(own, label=label, listed=is_listed(own))
        found = merged(own, self._segments(chances, only), unknown)
        chosen = tuple(np.unique(found.label[found.listed]).tolist())
        assert network.class_scores is not None
        scores = np.append(network.class_scores, chances.max(axis=0)[is_new])
        return dataclasses.replace(network, detections=found, chosen=chosen, class_scores=scores)

    def _segments(self, chances: Chances, only: Sequence[int] | None) -> Detections:
        if only is not None:  # Each tag is known to be there.
            chances = np.isin(self.taught, only) * chances / np.maximum(chances.max(axis=0), 1e-9)
        found = curves.of_classes(chances, 0, _LEAST_CHANCE)
        found = dataclasses.replace(found, label=self.taught[found.label])
        found = decoding.listed(found, found.score >= _LEAST_LISTED_SCORE)
        return found if only is not None else without_outshone(found)


def without_outshone(found: Detections) -> Detections:
    """Unlists what lies within clearly stronger segments. Simultaneous actions score alike."""
    assert found.listed is not None
    listed, shown = found.listed.copy(), found[found.listed]
    for one in np.flatnonzero(listed):
        stronger = shown.bounds[_LEAST_SHARE_OF_RIVAL * shown.score > found.score[one]]
        listed[one] = decoding.unexplained(found[np.array([one])], stronger)[0]
    return dataclasses.replace(found, listed=listed)


def merged(own: Detections, taught: Detections, unknown: int) -> Detections:
    """The network's detections with the taught ones. Both say what they list.

    Where the two agree on a known class, their scores add, and weigh their bounds.
    On the short list, a taught segment replaces an unknown one, or a weaker one of another class.
    """
    assert own.listed is not None and taught.listed is not None
    score, listed, is_new = own.score.copy(), own.listed.copy(), np.ones(len(taught), bool)
    moved = own.bounds.copy()
    for one in range(len(taught)):
        bounds, label, strength = taught.bounds[one], taught.label[one], taught.score[one]
        overlap = intervals.iou(bounds, own.bounds) * (own.label == label)
        if len(agreeing := np.flatnonzero(overlap >= _SAME_SEGMENT_IOU)):
            best = agreeing[own.score[agreeing].argmax()]
            if (total := max(own.score[best], 0) + strength) > score[best]:
                score[best] = total
                moved[best] = own.bounds[best] + strength / total * (bounds - own.bounds[best])
            listed[best] |= taught.listed[one]
            is_new[one] = False
    shown = taught[taught.listed]
    for one in np.flatnonzero(listed).tolist():
        is_stronger = (shown.score > score[one]) & (shown.label != own.label[one])
        rivals = shown.bounds[is_stronger | (own.label[one] == unknown)]
        listed[one] = decoding.unexplained(own[np.array([one])], rivals)[0]
    added = taught[is_new]
    if own.known_label is not None:
        added = dataclasses.replace(added, known_label=added.label)
    if own.novelty is not None:  # What was taught is as familiar as anything in the video.
        added = dataclasses.replace(added, novelty=np.full(len(added), own.novelty.min(initial=0)))
    both = Detections.join(
        [dataclasses.replace(own, bounds=moved, score=score, listed=listed), added]
    )
    assert both.listed is not None
    return decoding.listed(both, both.listed)


def _fit_names(
    directions: pictures.Directions,
    targets: Float[np.ndarray, "N L"],
    examples: Int[np.ndarray, " L"],
    names: Float[np.ndarray, "L E"],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A name fits a row that is nearer to it than other classes' rows are.

    It counts as one more example as far as it fits the examples, so `class_7` does little harm.
    """
    cosines, others = directions @ names.T, 1 - targets
    count = np.maximum(others.sum(axis=0), 1)
    mean = (others * cosines).sum(axis=0) / count
    deviation = np.sqrt((others * np.square(cosines - mean)).sum(axis=0) / count)
    slope = _NAME_SLOPE / np.maximum(deviation, 1e-6)
    bias = -slope * mean - _NAME_SLOPE * _NAME_DEVIATIONS
    worth = (targets * special.expit(slope * cosines + bias)).sum(axis=0) / targets.sum(axis=0)
    worth *= deviation > 1e-6
    return slope * names.T, bias, worth / (examples + worth)
