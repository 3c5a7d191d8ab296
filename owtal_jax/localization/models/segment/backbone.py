"""Our classifier of single rows, which gives each class its own boundaries.

First the network, then its loss on video-level labels, then the backbone that trains it.
"""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.config.settings import setting
from owtal_jax.core.layers.averaged import Averaged, Layout
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import masked_mean
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, bucket, generator
from owtal_jax.localization.models.base import Analysis, Backbone, Snippets, TrainingSet
from owtal_jax.localization.models.segment.candidates import beliefs, curve_proposals
from owtal_jax.localization.types import Detections

CHUNK_ROWS = 16
_EMPTY_SHARE = 0.25
_INPUTS_PER_UNIT_DECAY = 2048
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


def first_gain(input_width: int) -> float:
    """Slows the first layer, so that a step moves it equally far at any input width."""
    return min(1.0, _FULL_RATE_INPUTS / input_width)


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


@dataclasses.dataclass(frozen=True)
class SnippetOptions:
    length: int = setting(256, at_least=CHUNK_ROWS)
    width: int = setting(128, at_least=1)
    input_dropout: float = setting(0.3, at_least=0, below=1)
    dropout: float = setting(0.5, at_least=0, below=1)
    learning_rate: float = setting(4e-3, above=0)


def chunks(rows: int, length: int, rng: np.random.Generator) -> Int[np.ndarray, " T"]:
    """Every row or, of a longer video, a random stretch of rows from each of several even bins."""
    if rows <= length:
        return np.arange(rows)
    count = length // CHUNK_ROWS
    edges = np.arange(count + 1) * rows // count
    starts = rng.integers(edges[:-1], edges[1:] - CHUNK_ROWS, endpoint=True)
    return (starts[:, None] + np.arange(CHUNK_ROWS)).ravel()


def video_shares(labels: Float[np.ndarray, "N C"]) -> Float[np.ndarray, " N"]:
    """Videos with no action fill a fixed share of the batches, however many there are."""
    has_action = labels.max(axis=1)
    shares = np.where(has_action, 1 - _EMPTY_SHARE, _EMPTY_SHARE)
    shares /= np.where(has_action, has_action.sum(), (1 - has_action).sum())
    return shares / shares.sum()


class SnippetBackbone(Backbone):
    section = "snippet"
    Options = SnippetOptions
    options: SnippetOptions
    batch_size = 16

    def default_steps(self, videos: int, batch_size: int) -> int:
        return 1500

    def network(self, stage: int) -> SnippetNetwork:
        options, width = self.options, sum(self.shape.stream_widths)
        sizes = len(self.shape.classes), width, options.width
        return SnippetNetwork(*sizes, options.input_dropout, options.dropout)

    def optimizer(self) -> optax.GradientTransformation:
        """Wider features can memorise more videos, so their weights decay faster."""
        return optax.adamw(
            self.options.learning_rate,
            weight_decay=min(1.0, sum(self.shape.stream_widths) / _INPUTS_PER_UNIT_DECAY),
            mask=lambda params: jax.tree.map(lambda array: array.ndim > 1, params),
        )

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

    def padded_length(self, rows: int) -> int:
        return bucket(rows)

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        return snippet_loss(snippets, batch)

    def propose(self, analysis: Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        """The unknown label is cut from the belief in any action."""
        curves = beliefs(analysis)
        curves[:, -1] = curves[:, :-1].sum(axis=1)
        return Detections.join([curve_proposals(curves[:, label], label) for label in chosen])
