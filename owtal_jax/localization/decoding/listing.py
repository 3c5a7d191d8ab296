"""Which detections of a full ranking are listed: the answer that a user is shown."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int

from owtal_jax.core import intervals
from owtal_jax.localization.decoding.suppression import hard_nms
from owtal_jax.localization.types import Detections

_SHARE_OF_BEST = 0.4
_LEAST_SHARE_OF_RIVAL = 0.75

Eligible = Bool[np.ndarray, " N"]


def shortlist(detections: Detections) -> Detections:
    return detections[is_listed(detections)].ranked()


def is_listed(detections: Detections) -> Bool[np.ndarray, " N"]:
    """The decoder's own choice, or else each label's detections that score near its best."""
    if detections.listed is not None:
        return detections.listed
    best = best_of_label(detections)
    return _survives(detections, detections.score >= np.minimum(best, _SHARE_OF_BEST * best))


def passing(
    found: Detections, min_scores: Float[np.ndarray, " C+1"], max_novelty: float | None
) -> Bool[np.ndarray, " N"]:
    """What the user's thresholds list. A label whose own is NaN stays as it is listed.

    The thresholds cut one fixed set, so raising one only removes, and lowering one only adds.
    """
    least, listed = min_scores[found.label], is_listed(found)
    may_join = found.label < len(min_scores) - 1
    if found.novelty is not None and max_novelty is not None:
        may_join &= (found.novelty <= max_novelty) | found.is_doubtful
    may_join &= is_mostly_outside(found.bounds, found.bounds[listed])
    joining = np.flatnonzero(may_join & _survives(found, listed | may_join))
    shown = listed.copy()
    for one in joining[np.argsort(-found.score[joining], kind="stable")]:
        shown[one] = is_mostly_outside(found.bounds[[one]], found.bounds[shown])[0]
    weakest = np.full(len(min_scores), np.inf)
    np.minimum.at(weakest, found.label[listed], found.score[listed])
    shown &= listed | (least <= weakest[found.label])  # A threshold that removes does not add.
    return np.where(np.isnan(least), listed, shown & (found.score >= least))


def listed_first(found: Detections) -> Detections:
    """Scores for NMS under which a listed detection outranks every other."""
    return dataclasses.replace(found, score=np.where(is_listed(found), np.inf, found.score))


def best_of_label(found: Detections) -> Float[np.ndarray, " N"]:
    """For each detection, the highest score that its label has."""
    best = np.full(found.label.max(initial=0) + 1, -np.inf)
    np.maximum.at(best, found.label, found.score)
    return best[found.label]


def nms(found: Detections, iou: float = 1e-6) -> Int[np.ndarray, " M"]:
    """The detections that overlap no better one of their label by this much."""
    kept = [np.zeros(0, int)]
    for label in np.unique(found.label):
        own = np.flatnonzero(found.label == label)
        kept.append(own[hard_nms(found.bounds[own], found.score[own], iou, pad=0.0)])
    return np.concatenate(kept)


def per_class_nms(found: Detections, eligible: Eligible) -> Detections:
    """Lists each eligible segment that overlaps no better one of its label."""
    return dataclasses.replace(found, listed=_survives(found, eligible))


def cross_class_nms(found: Detections, eligible: Eligible) -> Detections:
    """Also drops what lies within clearly stronger segments. Simultaneous actions score alike."""
    listed = _survives(found, eligible)
    shown = found[listed]
    for one in np.flatnonzero(listed):
        stronger = shown.bounds[_LEAST_SHARE_OF_RIVAL * shown.score > found.score[one]]
        listed[one] = is_mostly_outside(found.bounds[[one]], stronger)[0]
    return dataclasses.replace(found, listed=listed)


def coverage(
    bounds: Float[np.ndarray, "N 2"], others: Float[np.ndarray, "M 2"]
) -> Float[np.ndarray, " N"]:
    """The share of each segment that lies inside any of the others."""
    spans = intervals.union(others)
    totals = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0])).repeat(2)[1:-1]
    covered = np.interp(bounds, np.append(-1, spans), np.append(0, totals))
    return np.diff(covered)[:, 0] / np.diff(bounds)[:, 0]


def is_mostly_outside(
    bounds: Float[np.ndarray, "N 2"], others: Float[np.ndarray, "M 2"]
) -> Bool[np.ndarray, " N"]:
    return coverage(bounds, others) < 0.5


def _survives(found: Detections, eligible: Eligible) -> Bool[np.ndarray, " N"]:
    survives = np.zeros(len(found), bool)
    survives[np.flatnonzero(eligible)[nms(found[eligible])]] = True
    return survives
