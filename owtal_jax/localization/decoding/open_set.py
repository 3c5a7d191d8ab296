"""Open-set decoding: each stretch is listed as a known class, as unknown, or not at all."""

import dataclasses

import numpy as np
from scipy import special

from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.curves import Curve, Probabilities
from owtal_jax.localization.types import Detections

CUT_OFF_DISCOUNT = 0.6  # A segment that the video's end cuts off looks novel by being incomplete.

_CONFIDENCE_WEIGHT = 2.0  # What a probability of 1 takes from a snippet's novelty.
_MIDDLE_LOGIT = 1.0  # Where the curve of unknown actions is at a half.
_SMOOTHING = 1.0
# To be listed, an unknown segment needs this much where no known one is doubted.
_MIN_UNKNOWN_SCORE, _MIN_UNKNOWN_LOGIT = 0.05, -0.3


def novelty(logits: Curve, probabilities: Probabilities) -> Curve:
    """Each snippet's logit of being unknown, less the classifier's confidence in it."""
    return logits - _CONFIDENCE_WEIGHT * probabilities.max(axis=1)


def with_novelty(known: Detections, probabilities: Probabilities, logits: Curve) -> Detections:
    means = curves.means(novelty(logits, probabilities), known.bounds)
    return dataclasses.replace(known, novelty=means, known_label=known.label)


def decide(
    known: Detections, probabilities: Probabilities, logits: Curve, threshold: float
) -> Detections:
    """Adds unknown segments to the ranking, and lists them where novelty exceeds the threshold."""
    unknown = _unknown_segments(known, probabilities, logits)
    assert known.listed is not None and known.novelty is not None and unknown.novelty is not None
    is_familiar = known.listed & (known.novelty <= threshold)
    is_novel = unknown.novelty > threshold
    is_novel &= listing.is_mostly_outside(unknown.bounds, known.bounds[is_familiar])
    doubted = known.bounds[known.listed & ~is_familiar]
    is_action = curves.means(logits, unknown.bounds) > _MIN_UNKNOWN_LOGIT
    is_action &= unknown.score >= _MIN_UNKNOWN_SCORE
    is_action |= ~listing.is_mostly_outside(unknown.bounds, doubted)
    unknown = listing.per_class_nms(unknown, is_novel & is_action)
    return Detections.join([dataclasses.replace(known, listed=is_familiar), unknown])


def _unknown_segments(known: Detections, probabilities: Probabilities, logits: Curve) -> Detections:
    """Runs of novel snippets, and known segments as far as they are novel too."""
    unknown = probabilities.shape[1]
    runs = curves.segments(special.expit(logits - _MIDDLE_LOGIT), unknown, _SMOOTHING)
    doubts = known.score * special.expit(curves.means(logits, known.bounds) - _MIDDLE_LOGIT)
    bounds, score = np.concatenate([runs.bounds, known.bounds]), np.append(runs.score, doubts)
    score[(bounds[:, 0] < 0.5) | (bounds[:, 1] > len(logits) - 0.5)] *= CUT_OFF_DISCOUNT
    found = curves.suppressed(Detections(np.full(len(bounds), unknown), bounds, score))
    by_class = [curves.means(curve, found.bounds) for curve in probabilities.T]
    means = curves.means(novelty(logits, probabilities), found.bounds)
    return dataclasses.replace(found, novelty=means, known_label=np.argmax(by_class, axis=0))
