"""OpenMax (Bendale and Boult, CVPR 2016), with OpenTAL's settings."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.localization.models.base import Analysis, Arrays
from owtal_jax.localization.models.baselines.plain import Untrained

_TAIL = 20
_SHIFT = 10_000.0
_LOG_SHAPES = (-10.0, 35.0)


def distance(
    features: Float[np.ndarray, "... D"], mean: Float[np.ndarray, " D"]
) -> Float[np.ndarray, "..."]:
    """A two-hundredth of the Euclidean distance, plus the cosine distance."""
    features = features.astype(np.float64)
    norms = np.maximum(np.linalg.norm(features, axis=-1) * np.linalg.norm(mean), 1e-12)
    return np.linalg.norm(features - mean, axis=-1) / 200 + 1 - features @ mean / norms


def fit_weibull(values: Float[np.ndarray, " N"]) -> tuple[float, float]:
    """The shape and scale of greatest likelihood, by bisection on the log of the shape.

    The shift makes shapes huge, so powers are taken of values relative to the largest.
    Equal values have no finite fit, and get the largest shape tried: a step.
    """
    logs = np.log(values / values.max())
    low, high = _LOG_SHAPES
    for _ in range(80):
        shape = np.exp(middle := (low + high) / 2)
        powers = np.exp(shape * logs)
        too_small = powers @ logs / powers.sum() - logs.mean() < 1 / shape
        low, high = (middle, high) if too_small else (low, middle)
    return float(shape), float(values.max() * powers.mean() ** (1 / shape))


class OpenMax(Untrained):
    def fit(self, analyses: Sequence[Analysis], labels: Float[np.ndarray, "N C"]) -> Arrays:
        """Each class's mean feature, and a Weibull model of its farthest training videos."""
        features = np.array([analysis.head["pooled"] for analysis in analyses], np.float64)
        means, tails = [], []
        for members in labels.T > 0:
            means.append(features[members].mean(axis=0))
            tail = np.sort(distance(features[members], means[-1]))[-_TAIL:]
            tails.append((tail[0], *fit_weibull(tail - tail[0] + _SHIFT)))
        return {"means": np.array(means), "tails": np.array(tails)}

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        """The best class gives the unknown one a part of its logit, larger the farther it is."""
        logits = analysis.video_logits[:-1].astype(np.float64)
        best = logits.argmax()
        least, shape, scale = calibration["tails"][best]
        shifted = distance(analysis.head["pooled"], calibration["means"][best]) - least + _SHIFT
        outlying = -np.expm1(-np.exp(min(shape * np.log(max(shifted, 1e-300) / scale), 50.0)))
        revised = np.append(logits, logits[best] * outlying)
        revised[best] *= 1 - outlying
        weights = np.exp(revised - revised.max())
        return float(weights[-1] / weights.sum())
