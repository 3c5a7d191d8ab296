"""A small classifier of single rows, and the loss by which it learns from video-level labels."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import masked_mean
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Snippets

_AVERAGE_DECAY = 0.995
_BACKGROUND_RATIO = 1.5
_FULL_RATE_INPUTS = 32


def smooth(x: Float[Array, "B T C"], valid: Bool[Array, "B T"]) -> Float[Array, "B T C"]:
    """Twice over, the mean of each row and its two neighbours, as far as the video reaches."""

    def summed(values: Array) -> Array:
        padded = jnp.pad(jnp.where(valid[..., None], values, 0.0), ((0, 0), (1, 1), (0, 0)))
        return padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]

    count = jnp.maximum(summed(jnp.ones_like(x[..., :1])), 1)
    return summed(summed(x) / count) / count


def pool(beliefs: Float[Array, "B T C"], valid: Bool[Array, "B T"]) -> Float[Array, "B C"]:
    """Linear softmax (Wang et al., 2019): the mean of the beliefs, weighted by themselves."""
    pooled = masked_mean(beliefs**2, valid) / (masked_mean(beliefs, valid) + 1e-7)
    return jnp.clip(pooled, 1e-6, 1 - 1e-6)


class SnippetNetwork(nn.Module):
    """Each class's logit is the log of its evidence, and background has the evidence 1.

    It sees no context, by which a tag would leak into the rows around its action. Prediction uses
    a running average of the weights.
    """

    num_classes: int
    input_width: int
    width: int
    input_dropout: float
    dropout: float

    def setup(self) -> None:
        normal, constant = nn.initializers.normal, nn.initializers.constant
        deviation = 0.1 / self.input_width**0.5 / self._gain
        layout: dict[str, Any] = {
            "hidden": (normal(deviation), self.input_width, self.width),
            "hidden_bias": (constant(0), self.width),
            "evidence": (normal(0.3 / self.width**0.5), self.width, self.num_classes),
            "evidence_bias": (constant(-3), self.num_classes),
            "presence": (constant(0), self.width, 1),
            "presence_bias": (constant(0), 1),
        }
        self.latest = {
            name: self.param(name, init, shape) for name, (init, *shape) in layout.items()
        }
        self.average: nn.Variable = self.variable("state", "average", dict, self.latest)
        self.updates = self.variable("state", "updates", jnp.zeros, ())

    @property
    def _gain(self) -> float:
        """Slows the first layer, so that a step moves it equally far at any input width."""
        return min(1.0, _FULL_RATE_INPUTS / self.input_width)

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:
        if noise.training:
            self._update_average()
        x = noise.dropout(batch.features, self.input_dropout, "input")
        hidden = jax.nn.relu(self._affine("hidden", x, noise, self._gain))
        presence = self._affine("presence", noise.dropout(hidden, self.dropout, "hidden"), noise)
        attention = jax.nn.sigmoid(smooth(presence, batch.valid)[..., 0])
        activations = self.classify(hidden, noise)
        video_logits = jnp.log(pool(jax.nn.softmax(smooth(activations, batch.valid)), batch.valid))
        return Snippets(hidden, attention, activations, video_logits, {})

    def classify(self, features: Float[Array, "B T D"], noise: Noise) -> Float[Array, "B T C+1"]:
        logits = self._affine("evidence", noise.dropout(features, self.dropout, "hidden"), noise)
        return jnp.pad(logits, ((0, 0), (0, 0), (0, 1)))

    def _affine(self, name: str, x: Array, noise: Noise, gain: float = 1.0) -> Array:
        weights: Any = self.latest if noise.training else self.average.value
        product = (x @ weights[name].astype(x.dtype)).astype(jnp.float32)
        return gain * product + weights[f"{name}_bias"]

    def _update_average(self) -> None:
        self.updates.value += 1
        decay = jnp.minimum(_AVERAGE_DECAY, self.updates.value / (self.updates.value + 9))
        self.average.value = {
            name: decay * self.average.value[name] + (1 - decay) * weights
            for name, weights in self.latest.items()
        }


def row_loss(
    beliefs: Float[Array, "B T C+1"], ratios: Float[Array, "B C"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """Minus the log of how much likelier each row makes its video's tags than chance does.

    A row of class c makes the tag c certain, which is `ratios[c]` times chance, or is impossible
    without that tag. Background tells nothing, so it pays only where no tag fits a row better.
    """
    ratios = jnp.pad(ratios, ((0, 0), (0, 1)), constant_values=_BACKGROUND_RATIO)
    likelihood = (beliefs * ratios[:, None]).sum(axis=-1, keepdims=True)
    return -masked_mean(jnp.log(likelihood + 1e-8), valid)[:, 0]


def tag_loss(
    beliefs: Float[Array, "B T C"], tags: Float[Array, "B C"], valid: Bool[Array, "B T"]
) -> Float[Array, " B"]:
    """Binary cross-entropy of the pooled beliefs, by which every tag must be found somewhere."""
    pooled = pool(beliefs, valid)
    return -(tags * jnp.log(pooled) + (1 - tags) * jnp.log1p(-pooled)).sum(axis=-1)


def snippet_loss(snippets: Snippets, batch: Batch) -> Terms:
    """Smoothed logits keep a tag from resting on one row. Presence needs videos with no action."""
    beliefs = jax.nn.softmax(smooth(snippets.activations, batch.valid))
    labels = batch.targets["labels"]
    terms = {
        "rows": Term(batch.mean(row_loss(beliefs, batch.targets["ratios"], batch.valid))),
        "tags": Term(batch.mean(tag_loss(beliefs[..., :-1], labels, batch.valid)), 0.35),
    }
    if (has_action := batch.targets.get("has_action")) is not None:
        losses = tag_loss(snippets.attention[..., None], has_action, batch.valid)
        terms["presence"] = Term(batch.mean(losses))
    return terms
