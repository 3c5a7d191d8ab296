"""Minimum Bayes risk decoding: the few answers that are likeliest to hold a hit."""

import numpy as np
from jaxtyping import Float

from grounding_jax.grounding.models.span.scores import Logits, SpanDistribution
from owtal_jax.core.intervals import iou

_ANSWERS = 5
_DRAWS = 256
_INVERSE_TEMPERATURE = 0.4
_HIT_IOU = 0.5
_FIRST_THRESHOLDS = (0.4, 0.8)  # The first answer should also be tight;
_LATER_THRESHOLDS = (0.4, 0.6)  # the others are there for when it is wrong.
_NMS_IOU = 0.8


def importance_samples(logits: Logits) -> tuple[Float[np.ndarray, "N 2"], Float[np.ndarray, " N"]]:
    """Weighted quasi-random samples of the moment, in snippets.

    Half come from a tempered distribution, so that a confident first answer leaves runners-up.
    """
    true = SpanDistribution(logits)
    flat = SpanDistribution(Logits(*(_INVERSE_TEMPERATURE * part for part in logits)))
    points = _quasi_random(2 * _DRAWS)
    spans = np.vstack([true.quantiles(points[:_DRAWS, :2]), flat.quantiles(points[_DRAWS:, :2])])
    log_true = true.log_probability(spans)
    weights = np.exp(log_true - np.logaddexp(log_true, flat.log_probability(spans)))
    # A boundary lies anywhere within half a snippet of the one that it was rounded to.
    moments = np.clip(spans + points[:, 2:] - 0.5, 0, true.snippets)
    return moments, weights / weights.sum()


def choose_answers(
    moments: Float[np.ndarray, "N 2"], weights: Float[np.ndarray, " N"]
) -> Float[np.ndarray, "K 3"]:
    """Rows of (start, end, hit probability): greedy on the expected hit rate, with NMS."""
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
        answers.append((*candidates[best], min((overlaps[best] >= _HIT_IOU) @ weights, 1)))
        best_so_far = np.maximum(best_so_far, hit_rates[best])
        unused &= iou(candidates[best], candidates) < _NMS_IOU
    return np.array(answers, np.float64)


def _hit_rate(
    overlaps: Float[np.ndarray, "..."], low: float, high: float
) -> Float[np.ndarray, "..."]:
    """The share of the thresholds in this range that are met. The IoU itself breaks ties."""
    return np.clip((overlaps - low) / (high - low), 0, 1) + 0.05 * overlaps


def _quasi_random(count: int) -> Float[np.ndarray, "N 4"]:
    """A Kronecker sequence, which fills the unit cube more evenly than random points."""
    return (0.5 + np.arange(count)[:, None] * np.sqrt([2, 3, 5, 7])) % 1
