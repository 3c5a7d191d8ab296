"""Open-set decoding: each stretch is listed as a known class, as unknown, or not at all."""

import dataclasses

import numpy as np
from jaxtyping import Bool
from scipy import special

from owtal_jax.core import intervals
from owtal_jax.localization.decoding import curves, listing
from owtal_jax.localization.decoding.curves import Curve, Probabilities
from owtal_jax.localization.decoding.decoder import with_listed
from owtal_jax.localization.types import Detections

CUT_OFF_DISCOUNT = 0.6  # A segment that the video's end cuts off looks novel by being incomplete.

_CONFIDENCE_WEIGHT = 2.0  # What a probability of 1 takes from a snippet's novelty.
_MIDDLE_LOGIT = 1.0  # Where the curve of unknown actions is at a half.
_LEAST_SHARE = 0.25  # Of an unknown segment's score, for a name to count as good evidence.
_SMOOTHING = 1.0
_EDGE_ROWS = 2  # At either end, features are smoothed from one side alone, and so look novel.
# What an unknown segment needs to be listed. A faint one is more often a new background.
_CLEAR_SCORE, _FAINT_SCORE, _MIN_UNKNOWN_LOGIT = 0.25, 0.05, -0.3


def novelty(logits: Curve, probabilities: Probabilities) -> Curve:
    """Each snippet's logit of being unknown, less the classifier's confidence in it."""
    return logits - _CONFIDENCE_WEIGHT * probabilities.max(axis=1)


def with_novelty(known: Detections, probabilities: Probabilities, logits: Curve) -> Detections:
    means = curves.means(novelty(logits, probabilities), known.bounds)
    return dataclasses.replace(known, novelty=means, known_label=known.label)


def decide(
    known: Detections, probabilities: Probabilities, logits: Curve, threshold: float, renames: bool
) -> Detections:
    """Adds unknown segments to the ranking, and lists the novel ones that no class explains.

    A known segment whose novelty exceeds the threshold is doubtful, or unknown if it `renames`.
    That is for those who want more unknown segments, so faint ones are then listed too.
    """
    assert known.listed is not None and known.novelty is not None
    label, is_doubtful = probabilities.shape[1], known.novelty > threshold
    ranking = _unknown_segments(known, logits, label)
    clear = ranking[ranking.score >= _CLEAR_SCORE]
    is_same = intervals.iou(known.bounds[:, None], clear.bounds) > 0.5
    is_outweighed = known.score < _LEAST_SHARE * (is_same * clear.score).max(axis=1, initial=0)
    renamed = known[is_renamed := known.listed & is_doubtful & (is_outweighed | renames)]
    renamed = Detections(np.full(len(renamed), label), renamed.bounds, renamed.score)
    found = with_listed(ranking, renamed)
    novelties = curves.means(novelty(logits, probabilities), found.bounds)
    is_new = (novelties > threshold) & (found.score >= (_FAINT_SCORE if renames else _CLEAR_SCORE))
    is_new &= curves.means(logits, found.bounds) > _MIN_UNKNOWN_LOGIT
    is_new &= listing.is_mostly_outside(found.bounds, known.bounds[known.listed])
    edges = np.array([[0, _EDGE_ROWS], [len(logits) - _EDGE_ROWS, len(logits)]])
    is_new &= listing.is_mostly_outside(found.bounds, edges)
    is_new &= ~_encloses(found, known[known.listed])
    listed = listing.per_class_nms(
        listing.listed_first(found), listing.is_listed(found) | is_new
    ).listed
    closest = curves.means(probabilities, found.bounds).argmax(axis=1)
    unknown = dataclasses.replace(found, novelty=novelties, known_label=closest, listed=listed)
    known = dataclasses.replace(known, listed=known.listed & ~is_renamed, doubtful=is_doubtful)
    return Detections.join([known, unknown])


def _encloses(found: Detections, others: Detections) -> Bool[np.ndarray, " N"]:
    """Whether each holds the middle of any of the others, and so is only its blurred copy."""
    first, last = np.searchsorted(np.sort(others.bounds.mean(axis=1)), found.bounds).T
    return last > first


def _unknown_segments(known: Detections, logits: Curve, label: int) -> Detections:
    """Runs of novel snippets, and known segments as far as they are novel too."""
    runs = curves.of_classes(special.expit(logits - _MIDDLE_LOGIT)[:, None], _SMOOTHING, 0)
    doubts = known.score * special.expit(curves.means(logits, known.bounds) - _MIDDLE_LOGIT)
    bounds, score = np.concatenate([runs.bounds, known.bounds]), np.append(runs.score, doubts)
    score[(bounds[:, 0] < 0.5) | (bounds[:, 1] > len(logits) - 0.5)] *= CUT_OFF_DISCOUNT
    return curves.suppressed(Detections(np.full(len(bounds), label), bounds, score))
