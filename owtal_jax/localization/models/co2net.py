"""CO2-Net (Hong et al., ACM MM 2021): each stream filters the other before they are fused.

First the network, then its losses, then the backbone that trains it.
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
from owtal_jax.core.layers import masked
from owtal_jax.core.layers.batch import Batch, Term, Terms, all_gather
from owtal_jax.core.layers.masked import Conv, cosine, masked_mean, masked_softmax
from owtal_jax.core.layers.noise import Noise
from owtal_jax.core.runtime.plan import Example, generator
from owtal_jax.localization.decoding.proposals import co2net_proposals
from owtal_jax.localization.models import base
from owtal_jax.localization.models.base import Snippets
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


class CO2Net(nn.Module):
    """CO2-Net: attention and class activations for each snippet, from two streams of features.

    Attributes:
        num_classes: C, not counting background.
        rgb_width: How many of the first channels are the RGB stream; by default half.
        attention_width, fused_width: The widths of the attention units and of the fused features.
        stream_width: Not in the paper: a width to which each stream is first narrowed linearly.
        gate_dropout, dropout: The rates before and after the fusion.

    Example:
        >>> model, features = CO2Net(20, attention_width=8, fused_width=8), jnp.ones((2, 9, 16))
        >>> variables = model.init(jax.random.key(0), features)
        >>> outputs = model.apply(variables, features, train=True, rngs=jax.random.key(1))
        >>> outputs.activations.shape
        (2, 9, 21)
    """

    num_classes: int
    rgb_width: int | None = None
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
        self.classifier2 = Conv(self.num_classes + 1, width=1)

    def __call__(
        self,
        features: Float[Array, "B T F"],
        valid: Bool[Array, "B T"] | None = None,
        *,
        train: bool = False,
        noise: Noise | None = None,
    ) -> Snippets:
        """Scores RGB and flow `features`, side by side. `auxiliary` has each stream's attention."""
        features, valid = masked.with_mask(features, valid)
        noise = noise or Noise.of(self, features.shape[0], train)
        rgb, flow = jnp.split(features, [self.rgb_width or features.shape[-1] // 2], axis=-1)
        if self.stream_width:
            rgb, flow = self.narrow_rgb(rgb), self.narrow_flow(flow)
        filtered_rgb, attention_rgb = self.rgb(rgb, flow, valid, noise.fork("rgb"))
        filtered_flow, attention_flow = self.flow(flow, rgb, valid, noise.fork("flow"))
        attention = (attention_rgb + attention_flow) / 2
        fused = leaky_relu(self.fusion(jnp.concatenate([filtered_rgb, filtered_flow], axis=-1)))
        fused = noise.dropout(fused, self.dropout, "fusion")
        activations = self.classify(fused, noise, valid)
        video_logits = masked.top_mean(attention[..., None] * activations, valid, divisor=10)
        streams = {"attention_rgb": attention_rgb, "attention_flow": attention_flow}
        return Snippets(fused, attention, activations, video_logits, streams)

    def classify(
        self,
        features: Float[Array, "B T D"],
        noise: Noise | None = None,
        valid: Bool[Array, "B T"] | None = None,
    ) -> Float[Array, "B T C+1"]:
        """The classifier alone, on fused features. Without `noise` it has no dropout."""
        noise = noise or Noise()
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
    return -(target * jax.nn.log_softmax(masked.top_mean(activations, valid, divisor=7))).sum(
        axis=-1
    )


def coactivity_loss(
    features: Float[Array, "B T D"],
    suppressed: Float[Array, "B T C+1"],
    valid: Bool[Array, "B T"],
    labels: Float[Array, "B C"],
    pairs: int,
    axis_name: str | None,
) -> Float[Array, ""]:
    """In each pair of videos, a shared class should look more like itself than like the rest."""
    # A last column of ones gives the plain sum, in the same pass over the features.
    weights = masked_softmax(suppressed, valid[..., None], axis=1).at[..., -1].set(valid)
    sums = jnp.einsum("btc,btd->bcd", weights.astype(features.dtype), features).astype(jnp.float32)
    action, total = sums[:, :-1], sums[:, -1:]
    rest = (total - action) / jnp.maximum(valid.sum(axis=1) - 1, 1)[:, None, None]

    def paired(values: Array) -> tuple[Array, Array]:
        values = all_gather(values, axis_name)
        values = values[: 2 * min(pairs, len(values) // 2)]
        return values[0::2], values[1::2]

    (action_v, action_w), (rest_v, rest_w) = paired(action), paired(rest)
    alike = cosine(action_v, action_w)
    hinges = jax.nn.relu(cosine(action_v, rest_w) - alike + 0.5)
    hinges += jax.nn.relu(cosine(action_w, rest_v) - alike + 0.5)
    shared = jnp.multiply(*paired(labels))
    return (shared * hinges / 2).sum() / jnp.maximum(shared.sum(), 1)


def mutual_loss(rgb: Float[Array, "B T"], flow: Float[Array, "B T"]) -> Float[Array, "B T"]:
    """Each stream's attention learns from the other's."""
    fixed = jax.lax.stop_gradient
    return (jnp.square(rgb - fixed(flow)) + jnp.square(flow - fixed(rgb))) / 2


def co2net_loss(
    outputs: Snippets,
    labels: Float[Array, "B C"],
    valid: Bool[Array, "B T"] | None = None,
    *,
    pairs: int = 3,
    example_mask: Bool[Array, " B"] | None = None,
    axis_name: str | None = None,
) -> Terms:
    """CO2-Net's six terms, with the paper's weights.

    Args:
        outputs: What `CO2Net` returned.
        labels: Multi-hot, (B, C).
        pairs: How many pairs of videos, (0, 1), (2, 3) and so on, open the batch. Co-activity
            learns from the classes that a pair shares.

    Returns:
        Terms for `total_loss`. "coact" is a scalar, and the others have the shape (B,).

    Example:
        >>> model, features = CO2Net(20, attention_width=8, fused_width=8), jnp.ones((2, 9, 16))
        >>> outputs, _ = model.init_with_output(jax.random.key(0), features)
        >>> list(co2net_loss(outputs, jnp.eye(2, 20)))
        ['mil_plain', 'mil_suppressed', 'coact', 'mutual', 'sparse', 'guide']
    """
    activations, valid = masked.with_mask(outputs.activations, valid)
    rgb, flow = outputs.auxiliary["attention_rgb"], outputs.auxiliary["attention_flow"]
    suppressed = suppress(activations, outputs.attention)
    attentions = jnp.stack([outputs.attention, rgb, flow])
    background = jax.nn.softmax(activations)[..., -1]
    tags = labels if example_mask is None else labels * example_mask[:, None]

    def over_time(values: Float[Array, "B T"]) -> Float[Array, " B"]:
        return masked_mean(values[..., None], valid)[:, 0]

    return {
        "mil_plain": Term(multiple_instance_loss(activations, valid, labels, background=1)),
        "mil_suppressed": Term(multiple_instance_loss(suppressed, valid, labels, background=0)),
        "coact": Term(coactivity_loss(outputs.features, suppressed, valid, tags, pairs, axis_name)),
        "mutual": Term(over_time(mutual_loss(rgb, flow))),
        "sparse": Term(over_time(attentions.mean(axis=0)), 0.8),
        "guide": Term(over_time(jnp.abs(1 - attentions - background).mean(axis=0)), 0.8),
    }


@dataclasses.dataclass(frozen=True)
class CO2NetOptions:
    """CO2-Net's settings.

    Attributes:
        length: Snippets in a training video. Unset, the median within 32 to 256.
        attention_width: Of the attention layers.
        fused_width: Of the fused features.
        max_stream_width: Wider streams are projected to this; not in the paper.
        gate_dropout: In the consensus modules.
        dropout: After fusion.
        pairs: Pairs of videos with a shared class in a batch.
        class_threshold: The video-level score from which a class is localized.
        learning_rate: Of Adam. Training defaults to 5,000 steps of 10 videos.
        weight_decay: Coupled L2.
    """

    length: int | None = setting(500, at_least=1)
    attention_width: int = setting(512, at_least=1)
    fused_width: int = setting(2048, at_least=1)
    max_stream_width: int | None = setting(None, at_least=1)
    gate_dropout: float = setting(0.5, at_least=0, below=1)
    dropout: float = setting(0.7, at_least=0, below=1)
    pairs: int = setting(3, at_least=0)
    class_threshold: float = setting(0.2, at_least=0, below=1)
    learning_rate: float = setting(5e-5, above=0)
    weight_decay: float = setting(1e-3, at_least=0)


def resample(rows: int, length: int, rng: np.random.Generator) -> Int[np.ndarray, " length"]:
    """A random row from each of `length` even bins, both ends included. Short videos repeat."""
    if rows == length:
        return np.arange(rows)
    starts = np.arange(length) * rows // length
    return rng.integers(starts, np.append(starts[1:], rows - 1), endpoint=True)


class _OnBatches(CO2Net):
    def __call__(self, batch: Batch, noise: Noise) -> Snippets:  # type: ignore[override]
        features = batch.features
        if features.shape[-1] == self.rgb_width:  # A lone stream serves as both.
            features = jnp.concatenate([features, features], axis=-1)
        return super().__call__(features, batch.valid, noise=noise)


class CO2NetBackbone(base.Backbone):
    section = "co2net"
    Options = CO2NetOptions
    options: CO2NetOptions
    batch_size = 10
    with_change = False  # Each stream's attention must find actions alone, which a change cannot.

    def __init__(self, options: CO2NetOptions, shape: base.Shape) -> None:
        super().__init__(options, shape)
        self.class_threshold = options.class_threshold

    def default_steps(self, videos: int, batch_size: int) -> int:
        return 5000

    def network(self, stage: int) -> nn.Module:
        options, widths = self.options, self.shape.stream_widths
        too_wide = max(widths) > (options.max_stream_width or np.inf)
        return _OnBatches(
            num_classes=len(self.shape.classes),
            rgb_width=widths[0],
            attention_width=options.attention_width,
            fused_width=options.fused_width,
            stream_width=options.max_stream_width if too_wide else None,
            gate_dropout=options.gate_dropout,
            dropout=options.dropout,
        )

    def optimizer(self, stage: int) -> optax.GradientTransformation:
        return base.coupled_adam(self.options.learning_rate, self.options.weight_decay)

    def sampler(
        self, training: base.TrainingSet, batch_size: int, seed: int, stage: int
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
        terms = co2net_loss(
            snippets,
            batch.targets["labels"],
            batch.valid,
            pairs=self.options.pairs,
            example_mask=batch.example_mask,
            axis_name=batch.axis,
        )
        return batch.mean_terms(terms)

    def propose(self, analysis: base.Analysis, chosen: Sequence[int], novelty: float) -> Detections:
        return co2net_proposals(
            analysis.attention, analysis.activations, analysis.class_scores, chosen, novelty
        )
