"""The novelty score: a logistic regression on nearness to the bank, by leave-one-class-out."""

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy import special

from owtal_jax.localization.decoding.decision import NEVER
from owtal_jax.localization.models.base import Arrays
from owtal_jax.localization.models.exemplar.bank import NOTHING

FEWEST_SEGMENTS = 5

_RIDGE = 0.1

Nearness = Float[np.ndarray, "T 3 V+S"]  # An index's distances, and then its likeness.


def fit(
    known: Nearness, unknown: Nearness, label: Int[np.ndarray, " T"], background: int
) -> Arrays:
    """Logistic regression, in which every class counts equally, and background as all together.

    Args:
        known: The rows' nearness to the whole bank.
        unknown: Their nearness to a bank without their own class.
    """
    is_sure = label != NOTHING
    known, unknown, label = known[is_sure], unknown[is_sure], label[is_sure]
    is_action, weights = label != background, 1 / np.bincount(label)[label]
    weights[is_action] /= weights[is_action].sum()
    inputs = np.concatenate([known, unknown[is_action]]).reshape(-1, known[0].size)
    signs = np.repeat([-1, 1], [len(known), is_action.sum()])
    weights = np.concatenate([weights, weights[is_action]])
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    design = signs[:, None] * np.column_stack([(inputs - mean) / deviation, np.ones(len(inputs))])
    ridge = np.append(np.full(len(mean), _RIDGE), 0)

    def loss(slopes: Float[np.ndarray, " F"]) -> tuple[float, Float[np.ndarray, " F"]]:
        margins = design @ slopes
        value = ridge @ slopes**2 / 2 - weights @ special.log_expit(margins)
        return value, ridge * slopes - (weights * special.expit(-margins)) @ design

    best = scipy.optimize.minimize(loss, np.zeros(len(ridge)), jac=True, method="L-BFGS-B").x
    slopes = best[:-1] / deviation
    return {"slopes": slopes.reshape(known.shape[1:]), "bias": np.float64(best[-1] - slopes @ mean)}


def logits(nearness: Nearness, fitted: Arrays) -> Float[np.ndarray, " T"]:
    return np.tensordot(nearness, fitted["slopes"]) + fitted["bias"]


def threshold(known: Float[np.ndarray, " N"], share: float) -> float:
    """The novelty that this share of the known segments exceed."""
    if len(known) < FEWEST_SEGMENTS:
        return NEVER
    return float(np.quantile(known, 1 - share))
