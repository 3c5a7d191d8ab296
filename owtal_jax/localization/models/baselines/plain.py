"""Trivial and SoftMax, which like OpenMax add nothing to the backbone's training."""

from collections.abc import Sequence

import flax.linen as nn
from jaxtyping import Array, Float

from owtal_jax.core.layers.batch import Batch
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import (
    Analysed,
    Analysis,
    Arrays,
    Classifier,
    Method,
    Snippets,
)
from owtal_jax.localization.models.pooling import top_snippets
from owtal_jax.localization.types import VideoPrediction


def pooled_feature(snippets: Snippets, batch: Batch, noise: Noise) -> Float[Array, "B D"]:
    """The plain mean of the most attended snippets."""
    top = top_snippets(snippets.attention, batch.valid, noise)
    return top.mean(top.take(snippets.features))


class _PoolingHead(nn.Module):
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        return {"pooled": pooled_feature(snippets, batch, noise)}


class Untrained(Method):
    """A method with no weights or loss of its own, so all such can share one trained model."""

    trains_as = "backbone"

    def head(self) -> nn.Module:
        return _PoolingHead()


class Trivial(Untrained):
    """Never decides: every video gets its likely classes and unknown too."""

    def calibrate(self, trained: Analysed, held_out: Analysed) -> Arrays:
        return {}

    def decode(self, analysis: Analysis, calibration: Arrays) -> VideoPrediction:
        chosen = (*self.backbone.closed_set(analysis), len(analysis.class_scores))
        return self.decode_known(analysis, calibration, chosen)

    def decode_known(
        self, analysis: Analysis, calibration: Arrays, chosen: Sequence[int] | None = None
    ) -> VideoPrediction:
        chosen = self.backbone.closed_set(analysis) if chosen is None else tuple(chosen)
        detections = self.backbone.propose(analysis, chosen, 0.0)
        return VideoPrediction(detections, chosen, analysis.class_scores)


class SoftMax(Untrained):
    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(1 - analysis.class_scores.max())
