"""ASM-Loc (He et al., CVPR 2022): a base model, attention within and between segments, and loss."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from owtal_jax.core.layers.batch import Batch, Term, Terms
from owtal_jax.core.layers.masked import (
    BatchNorm,
    Conv,
    Dense,
    Initializer,
    SelfAttention,
    top_mean,
)
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Snippets


def _pytorch_init(fan_in: int) -> dict[str, Initializer]:
    def uniform(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape, minval=-1, maxval=1) / fan_in**0.5

    return {"kernel_init": uniform, "bias_init": uniform}


class AsmNetwork(nn.Module):
    """With `refines`, a batch's inputs hold `segments`: inclusive bounds, reversed where unused."""

    classes: int
    input_width: int
    width: int
    heads: int
    dropout: float
    refines: bool

    def setup(self) -> None:
        init: dict = _pytorch_init(self.width)
        embed_init: dict = _pytorch_init(3 * self.input_width)
        self.embed = Conv(self.width, **embed_init)
        self.attention = Dense(2, **init)
        self.classifier = Dense(self.classes + 1, **init)
        if self.refines:
            self.intra, self.inter = (
                SelfAttention(self.heads, **init),
                SelfAttention(self.heads, **init),
            )
            self.intra_norm = BatchNorm(scale_init=nn.initializers.zeros)
            self.inter_norm = BatchNorm(scale_init=nn.initializers.zeros)
            self.log_variance = Dense(1, use_bias=False, kernel_init=nn.initializers.normal(1e-4))

    def __call__(self, batch: Batch, noise: Noise) -> Snippets:
        features = jax.nn.relu(self.embed(batch.features, batch.valid))
        auxiliary = {}
        if self.refines:
            features = self._attend_to_segments(features, batch, noise.training)
            auxiliary["log_variance"] = self.log_variance(features)[..., 0].astype(jnp.float32)
        attention = jax.nn.softmax(self.attention(features).astype(jnp.float32))
        activations = self.classify(features, noise)
        video_logits = top_mean(attention[..., :1] * activations, batch.valid, divisor=8)
        auxiliary["background_logits"] = top_mean(
            attention[..., 1:] * activations, batch.valid, divisor=3
        )
        return Snippets(features, attention[..., 0], activations, video_logits, auxiliary)

    def classify(self, features: Float[Array, "B T D"], noise: Noise) -> Float[Array, "B T C+1"]:
        snippets = noise.dropout(jnp.ones_like(features[..., :1]), self.dropout, "snippets")
        dropped = noise.dropout(snippets * features, self.dropout, "channels")
        return self.classifier(dropped).astype(jnp.float32)

    def _attend_to_segments(
        self, x: Float[Array, "B T D"], batch: Batch, training: bool
    ) -> Float[Array, "B T D"]:
        rows, bounds = jnp.arange(x.shape[1]), batch.inputs["segments"]
        inside = ((bounds[..., :1] <= rows) & (rows <= bounds[..., 1:])).astype(
            x.dtype
        )  # [B, G, T]
        together = inside.swapaxes(1, 2) @ inside > 0
        x += self.intra_norm(self.intra(x, together), batch, training)

        def averaging(members: Array) -> Array:
            return members / jnp.maximum(members.sum(axis=-1, keepdims=True), 1)

        used = inside.any(axis=-1)[:, None]
        between = self.inter(averaging(inside) @ x, used, spread=averaging(inside.swapaxes(1, 2)))
        return x + self.inter_norm(between, batch, training)


def _cross_entropy(
    target: Float[Array, "... C+1"], logits: Float[Array, "... C+1"]
) -> Float[Array, "..."]:
    return -(target * jnp.maximum(jax.nn.log_softmax(logits), jnp.log(1e-7))).sum(axis=-1)


def asmloc_loss(snippets: Snippets, batch: Batch) -> Terms:
    """The base loss and, in a refining stage, the pseudo-instance loss weighted by uncertainty."""
    labels = jnp.pad(batch.targets["labels"], ((0, 0), (0, 1)))
    actions = labels / jnp.maximum(labels.sum(axis=-1, keepdims=True), 1)
    background, logits = (
        jnp.zeros_like(actions).at[:, -1].set(1),
        snippets.auxiliary["background_logits"],
    )
    terms = {
        "fg": Term(batch.mean(_cross_entropy(actions, snippets.video_logits))),
        "bg": Term(batch.mean(_cross_entropy(background, logits)), 0.5),
        "action_in_bg": Term(batch.mean(_cross_entropy(actions, logits)), 0.5),
    }
    if (log_variance := snippets.auxiliary.get("log_variance")) is not None:
        errors = _cross_entropy(batch.targets["pseudo_labels"], snippets.activations)
        terms["instance"] = Term(
            batch.mean((jnp.exp(-log_variance) * errors + 0.2 * log_variance).mean(axis=1))
        )
    return terms
