"""Adversarial reciprocal points (Chen et al., TPAMI 2021), without generated confusing samples."""

import math
from collections.abc import Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Analysis, Arrays, Classifier, Method, Snippets
from owtal_jax.localization.models.baselines.plain import pooled_feature


class ArplHead(nn.Module):
    """A video belongs to a class as far as it lies from that class's reciprocal point."""

    @nn.compact
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        video = pooled_feature(snippets, batch, noise)
        shape = (snippets.activations.shape[-1] - 1, video.shape[-1])
        points = self.param("points", nn.initializers.normal(0.1), shape)
        radius = self.param("radius", nn.initializers.zeros, ())
        distances = jnp.square(video[:, None] - points).mean(axis=-1)
        return {
            "logits": distances - video @ points.T,
            "excess": jax.nn.relu(distances - radius + 1),
        }


class Arpl(Method):
    def head(self) -> nn.Module:
        return ArplHead()

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        target = batch.targets["labels"] / batch.targets["labels"].sum(axis=-1, keepdims=True)
        return {
            "arpl": Term(batch.mean(-(target * jax.nn.log_softmax(head["logits"])).sum(axis=-1))),
            "margin": Term(batch.mean((target * head["excess"]).sum(axis=-1)), 0.1),
        }

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return -float(analysis.head["logits"].max())

    def unknown_bonus(self, novelty: float) -> float:
        return (1 + math.tanh(novelty / 2)) / 2  # The sigmoid, which cannot overflow this way.
