"""CO2-Net (Hong et al., ACM MM 2021): each stream filters the other before they are fused."""

import dataclasses
from collections.abc import Callable, Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.config.settings import setting
from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import Conv, cosine, masked_mean, top_mean
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, generator
from owtal_jax.localization.decoding.proposals import co2net_proposals
from owtal_jax.localization.models.base import (
    Analysis,
    Backbone,
    Snippets,
    TrainingSet,
    coupled_adam,
)
from owtal_jax.localization.types import Detections


def leaky_relu(x: Float[Array, "..."]) -> Float[Array, "..."]:
    return jax.nn.leaky_relu(x, negative_slope=0.2)


class Consensus(nn.Module):
    """Gates the main stream by its own global context and the other stream's local one."""

    attention_width: int
    dropout: float

    @nn.compact
    def __call__(
        self,
        main: Float[Array, "B T D"],
        other: Float[Array, "B T E"],
        valid: Bool[Array, "B T"],
        noise: Noise,
    ) -> tuple[Float[Array, "B T D"], Float[Array, "B T"]]:
        def gate(x: Array, name: str) -> Array:
            y = Conv(main.shape[-1], name=name)(x, valid)
            return noise.dropout(leaky_relu(y.astype(jnp.float32)), self.dropout, name)

        context = masked_mean(main, valid)[:, None].astype(main.dtype)
        share = jax.nn.sigmoid(gate(other, "local_gate") * gate(context, "global_gate"))
        filtered = (share * main).astype(main.dtype)

        hidden = leaky_relu(Conv(self.attention_width, name="attention1")(filtered, valid))
        hidden = noise.dropout(hidden, self.dropout, "attention1")
        hidden = leaky_relu(Conv(self.attention_width, name="attention2")(hidden, valid))
        logits = Conv(1, width=1, name="attention3")(hidden)[..., 0].astype(jnp.float32)
        # As published, dropout precedes the sigmoid, so a dropped snippet gets exactly 0.5.
        return filtered, jax.nn.sigmoid(noise.dropout(logits, self.dropout, "attention3"))


class Co2Network(nn.Module):
    """`stream_width`, which is not in the paper, first narrows each stream linearly."""

    classes: int
    first_stream: int
    attention_width: int = 512
    fused_width: int = 2048
    stream_width: int | None = None
    gate_dropout: float = 0.5
    dropout: float = 0.7

    def setup(self) -> None:
        if self.stream_width:
            self.narrow_rgb = Conv(self.stream_width, width=1)
            self.narrow_flow = Conv(self.stream_width, width=1)
        self.rgb = Consensus(self.attention_width, self.gate_dropout)
        self.flow = Consensus(self.attention_width, self.gate_dropout)
        self.fusion = Conv(self.fused_width, width=1)
        self.classifier1 = Conv(self.fused_width)
        self.classifier2 = Conv(self.classes + 1, width=1)

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:
        rgb, flow = jnp.split(batch.features, [self.first_stream], axis=-1)
        if self.stream_width:
            rgb, flow = self.narrow_rgb(rgb), self.narrow_flow(flow)
        filtered_rgb, attention_rgb = self.rgb(rgb, flow, batch.valid, noise.fork("rgb"))
        filtered_flow, attention_flow = self.flow(flow, rgb, batch.valid, noise.fork("flow"))
        attention = (attention_rgb + attention_flow) / 2
        fused = leaky_relu(self.fusion(jnp.concatenate([filtered_rgb, filtered_flow], axis=-1)))
        fused = noise.dropout(fused, self.dropout, "fusion")
        activations = self.classify(fused, noise, batch.valid)
        video_logits = top_mean(attention[..., None] * activations, batch.valid, divisor=10)
        streams = {"attention_rgb": attention_rgb, "attention_flow": attention_flow}
        return Snippets(fused, attention, activations, video_logits, streams)

    def classify(
        self, features: Float[Array, "B T D"], noise: Noise, valid: Bool[Array, "B T"] | None = None
    ) -> Float[Array, "B T C+1"]:
        hidden = self.classifier1(noise.dropout(features, self.dropout, "classifier1"), valid)
        hidden = noise.dropout(leaky_relu(hidden), self.dropout, "classifier2")
        return self.classifier2(hidden).astype(jnp.float32)


def suppress(
    activations: Float[Array, "B T C+1"], attention: Float[Array, "B T"]
) -> Float[Array, "B T C+1"]:
    """Pulls each snippet's logits towards their least as its attention falls."""
    least = activations.min(axis=-1, keepdims=True)
    return attention[..., None] * (activations - least) + least


def multiple_instance_loss(
    activations: Float[Array, "B T C+1"],
    valid: Bool[Array, "B T"],
    labels: Float[Array, "B C"],
    background: float,
) -> Float[Array, " B"]:
    """Cross-entropy of each class's best seventh of the video."""
    target = jnp.pad(labels, ((0, 0), (0, 1)), constant_values=background)
    target /= target.sum(axis=-1, keepdims=True) + 1e-4
    return -(target * jax.nn.log_softmax(top_mean(activations, valid, divisor=7))).sum(axis=-1)


def coactivity_loss(
    features: Float[Array, "B T D"], suppressed: Float[Array, "B T C+1"], batch: Batch, pairs: int
) -> Float[Array, ""]:
    """In each pair of videos, a shared class should look more like itself than like the rest.

    The pairs are examples (0, 1), (2, 3) and so on of the global batch.
    """
    # A last column of ones gives the plain sum, in the same pass over the features.
    weights = jax.nn.softmax(suppressed, axis=1).at[..., -1].set(1).astype(features.dtype)
    sums = jnp.einsum("btc,btd->bcd", weights, features).astype(jnp.float32)
    action, total = sums[:, :-1], sums[:, -1:]
    rest = (total - action) / max(features.shape[1] - 1, 1)

    def paired(values: Array) -> tuple[Array, Array]:
        values = batch.gather(values)
        values = values[: 2 * min(pairs, len(values) // 2)]
        return values[0::2], values[1::2]

    (action_v, action_w), (rest_v, rest_w) = paired(action), paired(rest)
    alike = cosine(action_v, action_w)
    hinges = jax.nn.relu(cosine(action_v, rest_w) - alike + 0.5)
    hinges += jax.nn.relu(cosine(action_w, rest_v) - alike + 0.5)
    shared = jnp.multiply(*paired(batch.targets["labels"] * batch.example_mask[:, None]))
    return (shared * hinges / 2).sum() / jnp.maximum(shared.sum(), 1)


def mutual_loss(rgb: Float[Array, "B T"], flow: Float[Array, "B T"]) -> Float[Array, " B"]:
    """Each stream's attention learns from the other's."""
    fixed = jax.lax.stop_gradient
    return (jnp.square(rgb - fixed(flow)) + jnp.square(flow - fixed(rgb))).mean(axis=1) / 2


def co2net_loss(snippets: Snippets, batch: Batch, pairs: int) -> Terms:
    labels, activations = batch.targets["labels"], snippets.activations
    rgb, flow = snippets.auxiliary["attention_rgb"], snippets.auxiliary["attention_flow"]
    suppressed = suppress(activations, snippets.attention)
    attentions = jnp.stack([snippets.attention, rgb, flow])
    background = jax.nn.softmax(activations)[..., -1]
    return {
        "mil_plain": Term(batch.mean(multiple_instance_loss(activations, batch.valid, labels, 1))),
        "mil_suppressed": Term(
            batch.mean(multiple_instance_loss(suppressed, batch.valid, labels, 0))
        ),
        "coact": Term(coactivity_loss(snippets.features, suppressed, batch, pairs)),
        "mutual": Term(batch.mean(mutual_loss(rgb, flow))),
        "sparse": Term(batch.mean(attentions.mean(axis=(0, 2))), 0.8),
        "guide": Term(batch.mean(jnp.abs(1 - attentions - background).mean(axis=(0, 2))), 0.8),
    }


@dataclasses.dataclass(frozen=True)
class Co2NetOptions:
    length: int | None = setting(500, at_least=1)
    attention_width: int = setting(512, at_least=1)
    fused_width: int = setting(2048, at_least=1)
    max_stream_width: int | None = setting(None, at_least=1)
    gate_dropout: float = setting(0.5, at_least=0, below=1)
    dropout: float = setting(0.7, at_least=0, below=1)
    pairs: int = setting(3, at_least=0)
    learning_rate: float = setting(5e-5, above=0)
    weight_decay: float = setting(1e-3, at_least=0)


def resample(rows: int, length: int, rng: np.random.Generator) -> Int[np.ndarray, " length"]:
    """A random row from each of `length` even bins, both ends included. Short videos repeat."""
    if rows == length:
        return np.arange(rows)
    starts = np.arange(length) * rows // length
    return rng.integers(starts, np.append(starts[1:], rows - 1), endpoint=True)


class Co2Net(Backbone):
    section = "co2net"
    Options = Co2NetOptions
    options: Co2NetOptions
    batch_size = 10

    def default_steps(self, videos: int, batch_size: int) -> int:
        return 5000

    def network(self, stage: int) -> Co2Network:
        options, widths = self.options, self.shape.stream_widths
        too_wide = max(widths) > (options.max_stream_width or np.inf)
        return Co2Network(
            classes=len(self.shape.classes),
            first_stream=widths[0],
            attention_width=options.attention_width,
            fused_width=options.fused_width,
            stream_width=options.max_stream_width if too_wide else None,
            gate_dropout=options.gate_dropout,
            dropout=options.dropout,
        )

    def optimizer(self) -> optax.GradientTransformation:
        return coupled_adam(self.options.learning_rate, self.options.weight_decay)

    def sampler(
        self, training: TrainingSet, batch_size: int, seed: int, stage: int
    ) -> Callable[[int], Sequence[Example]]:
        """Each batch opens with pairs of videos that share a class; the rest are any videos."""
        length = self.options.length or self.shape.training_rows
        by_class = [np.flatnonzero(column) for column in training.labels.T]
        pairable = [videos for videos in by_class if len(videos) >= 2]
        pairs = min(self.options.pairs, batch_size // 2) if pairable else 0

        def examples(step: int) -> list[Example]:
            rng = generator(seed, stage, step)
            videos: list[int] = []
            for _ in range(pairs):
                videos.extend(rng.choice(pairable[rng.integers(len(pairable))], 2, replace=False))
            videos.extend(rng.integers(len(training.lengths), size=batch_size - len(videos)))
            return [
                Example(
                    v, resample(training.lengths[v], length, rng), {"labels": training.labels[v]}
                )
                for v in videos
            ]

        return examples

    def loss(self, snippets: Snippets, batch: Batch) -> Terms:
        return co2net_loss(snippets, batch, self.options.pairs)

    def propose(self, analysis: Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        return co2net_proposals(
            analysis.attention, analysis.activations, analysis.class_scores, chosen, novelty
        )
