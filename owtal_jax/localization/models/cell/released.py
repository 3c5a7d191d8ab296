"""The reduced model that CELL's authors released: no MEP, no graph and no adaptor."""

import math
from collections.abc import Mapping

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import he_uniform, masked_softmax
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Analysis, Arrays, Classifier, Method, Snippets
from owtal_jax.localization.models.cell import cee, kbpl
from owtal_jax.localization.models.cell.method import video_classifier
from owtal_jax.localization.models.pooling import TopSnippets, top_snippets


class ReleasedHead(nn.Module):
    @nn.compact
    def __call__(
        self, snippets: Snippets, batch: Batch, classify: Classifier, noise: Noise
    ) -> dict[str, Array]:
        top = top_snippets(snippets.attention, batch.valid, noise, round_up=False)
        video = self._pool(top.take(snippets.features), top)
        initial = cee.to_evidence(video_classifier(classify, noise)(video))
        shape = (initial.shape[-1], 2, video.shape[-1])
        positive, negative = (
            self.param(name, nn.initializers.normal(0.1), shape)
            for name in ("positive", "negative")
        )
        scores = video @ (positive - negative).mean(axis=1).T
        cascade = cee.CEE(use_adaptor=False)(initial, scores)
        return {
            "video": video,
            "xi": scores,
            "e_init": initial,
            "e_casc": cascade,
            "u_init": cee.uncertainty(initial),
            "novelty": cee.uncertainty(cascade),
        }

    def _pool(self, rows: Float[Array, "B K D"], top: TopSnippets) -> Float[Array, "B D"]:
        """The mean of the rows and of their self-attention, whose values need projecting once."""
        width = rows.shape[-1]
        query, key, value = (
            self.param(name, he_uniform, (width, width)) for name in ("query", "key", "value")
        )
        queries, keys = rows @ query.astype(rows.dtype), rows @ key.astype(rows.dtype)
        logits = jnp.einsum("bqd,bkd->bqk", queries, keys) / math.sqrt(width)
        received = top.mean(masked_softmax(logits, top.mask[:, None]))
        return (top.mean(rows) + jnp.einsum("bk,bkd->bd", received, rows) @ value) / 2


def prototype_loss(
    scores: Float[Array, "B C"], labels: Float[Array, "B C"], example_mask: Bool[Array, " B"]
) -> Float[Array, ""]:
    """The released form of Eq. 9, in which each absent class adds the constant −log 0.001."""
    log_share, present = kbpl.log_share_of_members(scores, labels, example_mask)
    return -jnp.log(jnp.where(present, jnp.exp(log_share), 0.0) + 1e-3).mean()


class ReleasedCell(Method):
    def head(self) -> nn.Module:
        return ReleasedHead()

    def loss(self, head: Mapping[str, Array], batch: Batch) -> Terms:
        labels = batch.targets["labels"]
        return {
            "init": Term(batch.mean(cee.evidence_loss(head["e_init"], labels))),
            "casc": Term(batch.mean(cee.evidence_loss(head["e_casc"], labels))),
            "proto": Term(
                prototype_loss(*map(batch.gather, (head["xi"], labels, batch.example_mask))), 0.5
            ),
        }

    def novelty(self, analysis: Analysis, calibration: Arrays) -> float:
        return float(analysis.head["novelty"])
