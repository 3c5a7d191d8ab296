"""A multiple-instance classifier of single snippets, which gives each class its own bounds."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from owtal_jax.core.layers.averaged import Averaged, Layout
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import masked_mean
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, generator
from owtal_jax.localization.models.adapter import Members
from owtal_jax.localization.models.base import Snippets, TrainingSet
from owtal_jax.localization.models.multiple_instance import (
    MultipleInstanceBackbone,
    chunks,
    first_gain,
    likelihood_ratio_loss,
    pool,
    smooth,
    tag_loss,
    video_shares,
)


class SnippetNetwork(Averaged):
    """Each class's logit is the log of its evidence, and background has the evidence 1.

    It sees no context, by which a tag would leak into the rows around its action. Prediction uses
    a running average of the weights.
    """

    num_classes: int
    input_width: int
    width: int
    input_dropout: float
    dropout: float

    def layout(self) -> Layout:
        normal, constant = nn.initializers.normal, nn.initializers.constant
        deviation = 0.1 / self.input_width**0.5 / first_gain(self.input_width)
        return {
            "hidden": (normal(deviation), self.input_width, self.width),
            "hidden_bias": (constant(0), self.width),
            "evidence": (normal(0.3 / self.width**0.5), self.width, self.num_classes),
            "evidence_bias": (constant(-3), self.num_classes),
            "presence": (constant(0), self.width, 1),
            "presence_bias": (constant(0), 1),
        }

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:
        if noise.training:
            self.update_average()
        x = noise.dropout(batch.features, self.input_dropout, "input")
        hidden = jax.nn.relu(self._affine("hidden", x, noise, first_gain(self.input_width)))
        presence = self._affine("presence", noise.dropout(hidden, self.dropout, "hidden"), noise)
        attention = jax.nn.sigmoid(smooth(presence, batch.valid)[..., 0])
        activations = self.classify(hidden, noise)
        video_logits = jnp.log(pool(jax.nn.softmax(smooth(activations, batch.valid)), batch.valid))
        return Snippets(hidden, attention, activations, video_logits, {})

    def classify(self, features: Float[Array, "B T D"], noise: Noise) -> Float[Array, "B T C+1"]:
        logits = self._affine("evidence", noise.dropout(features, self.dropout, "hidden"), noise)
        return jnp.pad(logits, ((0, 0), (0, 0), (0, 1)))

    def _affine(self, name: str, x: Array, noise: Noise, gain: float = 1.0) -> Array:
        weights = self.weights(noise)
        product = (x @ weights[name].astype(x.dtype)).astype(jnp.float32)
        return gain * product + weights[f"{name}_bias"]


class _AroundModule(nn.Module):
    """A user's module, with the video-level scores and the classifier that methods ask for."""

    module: type[nn.Module]
    num_classes: int

    def setup(self) -> None:
        self.members = Members(self.module, self.num_classes, 1)
        self.classifier = nn.Dense(self.num_classes + 1)

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:
        hidden, attention, logits = (array[0] for array in self.members(batch, noise))
        activations = jnp.pad(logits, ((0, 0), (0, 0), (0, 1)))
        pooled = pool(jax.nn.softmax(smooth(activations, batch.valid)), batch.valid)
        return Snippets(hidden, attention, activations, jnp.log(pooled))

    def classify(self, features: Float[Array, "B T D"], noise: Noise) -> Float[Array, "B T C+1"]:
        return self.classifier(features)


def guide_loss(snippets: Snippets, valid: Bool[Array, "B T"]) -> Float[Array, " B"]:
    """Teaches attention each snippet's probability of not being background."""
    foreground = 1 - jax.nn.softmax(jax.lax.stop_gradient(snippets.activations))[..., -1:]
    return masked_mean(jnp.square(snippets.attention[..., None] - foreground), valid)[:, 0]


def snippet_loss(snippets: Snippets, batch: Batch) -> Terms:
    """Smoothed logits keep a tag from resting on one row. Presence needs videos with no action."""
    beliefs = jax.nn.softmax(smooth(snippets.activations, batch.valid))
    labels = batch.targets["labels"]
    terms = {
        "rows": Term(
            batch.mean(likelihood_ratio_loss(beliefs, batch.targets["ratios"], batch.valid))
        ),
        "tags": Term(batch.mean(tag_loss(beliefs[..., :-1], labels, batch.valid)), 0.35),
    }
    if (has_action := batch.targets.get("has_action")) is not None:
        losses = tag_loss(snippets.attention[..., None], has_action, batch.valid)
        terms["presence"] = Term(batch.mean(losses))
    return terms


class SnippetBackbone(MultipleInstanceBackbone):
    def network(self, stage: int) -> nn.Module:
        if self.module:
            return _AroundModule(self.module, len(self.shape.classes))
        options, width = self.options, sum(self.shape.stream_widths)
        sizes = len(self.shape.classes), width, options.width
        return SnippetNetwork(*sizes, options.input_dropout, options.dropout)

    def sampler(
        self, training: TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        has_action, shares = training.labels.max(axis=1), video_shares(training.labels)
        ratios = (training.labels / (shares @ training.labels)).astype(np.float32)
        targets = {"labels": training.labels, "ratios": ratios}
        if not has_action.all():
            targets["has_action"] = has_action[:, None]

        def examples(step: int) -> list[Example]:
            rng = generator(seed, stage, step)
            return [
                Example(
                    video,
                    chunks(training.lengths[video], self.options.length, rng),
                    {name: table[video] for name, table in targets.items()},
                )
                for video in rng.choice(len(shares), batch_size, p=shares)
            ]

        return examples

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        terms = snippet_loss(snippets, batch)
        if self.module:  # The papers' methods pool the most attended snippets.
            terms["guide"] = Term(batch.mean(guide_loss(snippets, batch.valid)))
        return terms
