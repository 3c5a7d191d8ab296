"""From a video's curves to its full ranking, and the short list within that."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float
from scipy import special

from owtal_jax.core import intervals
from owtal_jax.localization.decoding.suppression import apart
from owtal_jax.localization.models.exemplar import curves
from owtal_jax.localization.models.exemplar.curves import Bounds, Curve
from owtal_jax.localization.types import Detections

Chances = Float[np.ndarray, "T C"]

_LEAST_CHANCE = 0.01
_TRUST_IN_NETWORK = 2.0  # The log-odds that a sure answer takes from a row's novelty.
_MIDDLE_ODDS = 1.0  # Where the curve of unknown actions is at a half.
_ODDS_SMOOTHING_ROWS = 1.0
_CUT_OFF_DISCOUNT = 0.6
# To be listed, an unknown segment needs this much where no known one is doubted.
_LEAST_UNKNOWN_SCORE, _LEAST_UNKNOWN_ODDS = 0.05, -0.3


def row_novelty(odds: Curve, chances: Chances) -> Curve:
    return odds - _TRUST_IN_NETWORK * chances.max(axis=1)


def known_segments(chances: Chances, novelty: Curve, smoothing: float) -> Detections:
    found = curves.of_classes(chances, smoothing, _LEAST_CHANCE)
    return dataclasses.replace(
        found, novelty=curves.means(novelty, found.bounds), known_label=found.label
    )


def unknown_segments(chances: Chances, odds: Curve, known: Detections) -> Detections:
    """Runs of rows unlike any trained on, and known segments as far as they are unlike them too."""
    unknown = chances.shape[1]
    runs = curves.segments(special.expit(odds - _MIDDLE_ODDS), unknown, _ODDS_SMOOTHING_ROWS)
    doubts = known.score * special.expit(curves.means(odds, known.bounds) - _MIDDLE_ODDS)
    bounds, score = np.concatenate([runs.bounds, known.bounds]), np.append(runs.score, doubts)
    # A segment that the video's end cuts off looks novel just by being incomplete.
    score[(bounds[:, 0] < 0.5) | (bounds[:, 1] > len(odds) - 0.5)] *= _CUT_OFF_DISCOUNT
    found = curves.suppressed(Detections(np.full(len(bounds), unknown), bounds, score))
    by_class = [curves.means(curve, found.bounds) for curve in chances.T]
    novelty = curves.means(row_novelty(odds, chances), found.bounds)
    return dataclasses.replace(found, novelty=novelty, known_label=np.argmax(by_class, axis=0))


def listed(found: Detections, eligible: Bool[np.ndarray, " N"]) -> Detections:
    """Lists each eligible segment that overlaps no better one of its label."""
    is_listed = np.zeros(len(found), bool)
    is_listed[np.flatnonzero(eligible)[apart(found[eligible])]] = True
    return dataclasses.replace(found, listed=is_listed)


def unexplained(unknown: Detections, known: Bounds) -> Bool[np.ndarray, " N"]:
    """Whether most of each segment lies outside the known ones."""
    spans = intervals.union(known)
    totals = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0])).repeat(2)[1:-1]
    covered = np.interp(unknown.bounds, np.append(-1, spans), np.append(0, totals))
    return np.diff(covered)[:, 0] < np.diff(unknown.bounds)[:, 0] / 2


def decide(
    known: Detections, unknown: Detections, odds: Curve, least_score: float, threshold: float
) -> Detections:
    """Every segment is ranked, but the short list has a stretch as known or as unknown."""
    known = listed(known, known.score >= least_score)
    assert known.listed is not None and known.novelty is not None and unknown.novelty is not None
    is_familiar = known.listed & (known.novelty <= threshold)
    is_novel = (unknown.novelty > threshold) & unexplained(unknown, known.bounds[is_familiar])
    doubted = known.bounds[known.listed & ~is_familiar]
    is_action = curves.means(odds, unknown.bounds) > _LEAST_UNKNOWN_ODDS
    is_action &= unknown.score >= _LEAST_UNKNOWN_SCORE
    is_action |= ~unexplained(unknown, doubted)
    return Detections.join(
        [dataclasses.replace(known, listed=is_familiar), listed(unknown, is_novel & is_action)]
    )
