"""From a distribution over spans to the few answers that are likeliest to hold a hit."""

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.models.span.scores import Logits, SpanDistribution
from owtal_jax.core.intervals import iou

_ANSWERS = 5
_DRAWS = 256
_FLATTENING = 0.4
_HIT = 0.5
_FIRST_THRESHOLDS = (0.4, 0.8)  # The first answer should also be tight;
_LATER_THRESHOLDS = (0.4, 0.6)  # the others are there for when it is wrong.
_DUPLICATE = 0.8


def possible_moments(logits: Logits) -> tuple[Float[np.ndarray, "N 2"], Float[np.ndarray, " N"]]:
    """Weighted moments, in rows, that stand for the whole distribution. They are not random.

    Half come from a flatter one, so that a sure first answer still leaves runners-up.
    """
    true = SpanDistribution(logits)
    flat = SpanDistribution(Logits(*(_FLATTENING * part for part in logits)))
    points = _even_points(2 * _DRAWS)
    spans = np.vstack([true.quantiles(points[:_DRAWS, :2]), flat.quantiles(points[_DRAWS:, :2])])
    log_true = true.log_probability(spans)
    weights = np.exp(log_true - np.logaddexp(log_true, flat.log_probability(spans)))
    # A boundary lies anywhere within half a row of the one that it was rounded to.
    moments = np.clip(spans + points[:, 2:] - 0.5, 0, true.rows)
    return moments, weights / weights.sum()


def choose_answers(
    moments: Float[np.ndarray, "N 2"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, "K 3"]:
    """Rows of (start, end, chance of a hit); each adds most to the expected hit rate so far."""
    rounded = np.unique(np.round(moments), axis=0)
    candidates = np.vstack([rounded[rounded[:, 0] < rounded[:, 1]], moments[: len(moments) // 2]])
    overlaps = iou(candidates[:, None], moments).astype(np.float32)
    hit_rates, weights = _hit_rate(overlaps, *_LATER_THRESHOLDS), weights.astype(np.float32)
    best_so_far, unused = np.zeros_like(weights), np.ones(len(candidates), bool)
    answers: list[tuple[float, ...]] = []
    while len(answers) < _ANSWERS and unused.any():
        if answers:
            gains = np.maximum(hit_rates - best_so_far, 0)
        else:
            gains = _hit_rate(overlaps, *_FIRST_THRESHOLDS)
        best = np.where(unused, gains @ weights, -1).argmax()
        answers.append((*candidates[best], min((overlaps[best] >= _HIT) @ weights, 1)))
        best_so_far = np.maximum(best_so_far, hit_rates[best])
        unused &= iou(candidates[best], candidates) < _DUPLICATE
    return np.array(answers, np.float64)


def _hit_rate(
    overlaps: Float[np.ndarray, "..."], low: float, high: float
) -> Float[np.ndarray, "..."]:
    """The share of the thresholds in this range that are met. The IoU itself breaks ties."""
    return np.clip((overlaps - low) / (high - low), 0, 1) + 0.05 * overlaps


def _even_points(count: int) -> Float[np.ndarray, "N 4"]:
    """Points that fill the unit cube more evenly than random ones: multiples of irrationals."""
    return (0.5 + np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7])) % 1
