"""The few-shot head: kernel ridge regression on the marked snippets, and the classes' names.

It stands beside the network, and reads the same input, so it works with every method.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.retrieval import embeddings
from owtal_jax.localization import kernel_ridge, signals

NEGATIVE = -1  # The label of a row that shows no class.

Rows = Float[np.ndarray, "T D"]
Probabilities = Float[np.ndarray, "T L"]

# Chosen on the training videos of workout and hapt.
_NAME_DEVIATIONS, _NAME_SLOPE = 2.0, 2.0


class FewShotHead(NamedTuple):
    """All that has been taught: L classes, by N rows.

    Attributes:
        taught: Which of the model's classes each of the L is.
        examples: How many segments and points each was shown.
        label: Each row's class among the model's, or NEGATIVE.
        gain: Scales each channel, so that every stream counts equally in a distance.
        name_weights, name_bias: Turn a row's appearance into the logit that a name fits it.
        name_share: The name's blend weight; 0 without a text tower.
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
    ) -> "FewShotHead":
        """`rows` are smoothed. `names` has a vector for each class that has examples."""
        taught, stored = np.flatnonzero(examples), rows.astype(np.float32)
        targets = (label[:, None] == taught).astype(np.float32)
        gain = kernel_ridge.gain(stored, features.stream_widths)
        weights = kernel_ridge.KernelRidge(stored, gain).fit(targets)
        named = np.zeros((0, len(taught))), np.zeros(len(taught)), np.zeros(len(taught))
        if names is not None:
            directions = embeddings.frame_embeddings(stored, features)
            named = _fit_names(directions, targets, examples[taught], names)
        return cls(taught, examples[taught], stored, label, gain, weights, *named)

    def probabilities(self, videos: Sequence[Rows], features: FeatureSpec) -> list[Probabilities]:
        predict = kernel_ridge.KernelRidge(self.rows, self.gain).predictor(self.weights)
        found = signals.together(predict, list(map(signals.smoothed_features, videos)))
        for rows, shown in zip(videos, found, strict=True) if self.name_share.any() else ():
            directions = embeddings.smoothed(embeddings.frame_embeddings(rows, features))
            fits = special.expit(directions @ self.name_weights + self.name_bias)
            shown += self.name_share * (fits - shown)
        return [np.clip(shown, 0, 1) for shown in found]


def _fit_names(
    directions: embeddings.Embeddings,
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
