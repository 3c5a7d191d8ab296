"""ASM-Loc (He et al., CVPR 2022): a base model, attention within and between segments, and loss."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from owtal_jax.core.layers import masked
from owtal_jax.core.layers.batch import Term, Terms
from owtal_jax.core.layers.masked import BatchNorm, Conv, Dense, SelfAttention
from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Snippets


def _pytorch_init(fan_in: int) -> dict[str, Any]:
    def uniform(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape, minval=-1, maxval=1) / fan_in**0.5

    return {"kernel_init": uniform, "bias_init": uniform}


def _averaging(members: Float[Array, "B N M"]) -> Float[Array, "B N M"]:
    return members / jnp.maximum(members.sum(axis=-1, keepdims=True), 1)


class ASMLoc(nn.Module):
    """ASM-Loc: a base model and, given proposals, attention within and between their segments.

    Attributes:
        num_classes: C, not counting background.
        width: D, the width of the embedded features, a multiple of the attention's `heads`.
        dropout: The rate at which the classifier drops snippets, and then channels.
        action_divisor, background_divisor: A video's logits are the mean of its top T / divisor.

    Example:
        >>> model, features = ASMLoc(20, width=8), jnp.ones((2, 9, 16))
        >>> segments = jnp.array([[[0, 3], [5, 8]], [[2, 6], [0, -1]]])
        >>> variables = model.init(jax.random.key(0), features, segments=segments)
        >>> model.apply(variables, features, segments=segments).attention.shape
        (2, 9)
    """

    num_classes: int
    width: int = 2048
    heads: int = 8
    dropout: float = 0.7
    action_divisor: int = 8
    background_divisor: int = 3

    def setup(self) -> None:
        self.classifier = Dense(self.num_classes + 1, **_pytorch_init(self.width))

    @nn.compact
    def __call__(
        self,
        features: Float[Array, "B T F"],
        valid: Bool[Array, "B T"] | None = None,
        segments: Int[Array, "B G 2"] | None = None,
        *,
        train: bool = False,
        noise: Noise | None = None,
        example_mask: Bool[Array, " B"] | None = None,
        axis_name: str | None = None,
    ) -> Snippets:
        """Scores snippets. `auxiliary` has "background_logits" and, with segments, "log_variance".

        `segments` are each proposal's first and last row, or (0, -1) for none. They add layers
        with batch statistics, so give them to `init` too, and train with `mutable="state"`.
        """
        x, valid = masked.with_mask(features, valid)
        noise = noise or Noise.of(self, x.shape[0], train)
        x = jax.nn.relu(Conv(self.width, name="embed", **_pytorch_init(3 * x.shape[-1]))(x, valid))
        init, auxiliary = _pytorch_init(self.width), {}

        def attend(name: str, *inputs: Array) -> Array:
            attended = SelfAttention(self.heads, name=name, **init)(*inputs)
            norm = BatchNorm(nn.initializers.zeros, axis_name, name=f"{name}_norm")
            return norm(attended, valid, noise.training, example_mask)

        if segments is not None:
            rows = jnp.arange(x.shape[1])
            inside = (segments[..., :1] <= rows) & (rows <= segments[..., 1:]) & valid[:, None]
            members, used = inside.astype(x.dtype), inside.any(axis=-1)[:, None]
            x += attend("intra", x, members.swapaxes(1, 2) @ members > 0)
            x += attend("inter", _averaging(members) @ x, used, _averaging(members.swapaxes(1, 2)))
            log_variance = Dense(1, False, nn.initializers.normal(1e-4), name="log_variance")(x)
            auxiliary["log_variance"] = log_variance[..., 0].astype(jnp.float32)
        attention = jax.nn.softmax(Dense(2, name="attention", **init)(x).astype(jnp.float32))
        activations = self.classify(x, noise)
        action, background = (attention[..., i, None] * activations for i in range(2))
        video_logits = masked.top_mean(action, valid, self.action_divisor)
        auxiliary["background_logits"] = masked.top_mean(background, valid, self.background_divisor)
        return Snippets(x, attention[..., 0], activations, video_logits, auxiliary)

    def classify(
        self, features: Float[Array, "B T D"], noise: Noise | None = None
    ) -> Float[Array, "B T C+1"]:
        """The classifier alone, on embedded features. Without `noise` it has no dropout."""
        noise = noise or Noise()
        snippets = noise.dropout(jnp.ones_like(features[..., :1]), self.dropout, "snippets")
        dropped = noise.dropout(snippets * features, self.dropout, "channels")
        return self.classifier(dropped).astype(jnp.float32)


def _cross_entropy(
    target: Float[Array, "... C+1"], logits: Float[Array, "... C+1"]
) -> Float[Array, "..."]:
    return -(target * jnp.maximum(jax.nn.log_softmax(logits), jnp.log(1e-7))).sum(axis=-1)


def asmloc_loss(
    outputs: Snippets,
    labels: Float[Array, "B C"],
    valid: Bool[Array, "B T"] | None = None,
    pseudo_labels: Float[Array, "B T C+1"] | None = None,
    *,
    action_weight: float = 1.0,
) -> Terms:
    """ASM-Loc's three video-level terms, and its pseudo-instance loss weighted by uncertainty.

    Args:
        outputs: What `ASMLoc` returned.
        labels: Multi-hot, (B, C).
        pseudo_labels: Each row's distribution over the classes proposed there, or background,
            (B, T, C + 1). They add the term "instance", and need outputs made with segments.
        action_weight: The weight of the term "fg".

    Returns:
        Terms of shape (B,), for `total_loss`.

    Example:
        >>> model, features = ASMLoc(20, width=8), jnp.ones((2, 9, 16))
        >>> outputs, _ = model.init_with_output(jax.random.key(0), features)
        >>> list(asmloc_loss(outputs, jnp.eye(2, 20)))
        ['fg', 'bg', 'action_in_bg']
    """
    actions = jnp.pad(labels, ((0, 0), (0, 1))) / jnp.maximum(labels.sum(-1, keepdims=True), 1)
    background = jnp.zeros_like(actions).at[:, -1].set(1)
    terms = {
        "fg": Term(_cross_entropy(actions, outputs.video_logits), action_weight),
        "bg": Term(_cross_entropy(background, outputs.auxiliary["background_logits"]), 0.5),
        "action_in_bg": Term(_cross_entropy(actions, outputs.auxiliary["background_logits"]), 0.5),
    }
    if pseudo_labels is not None:
        log_variance = outputs.auxiliary["log_variance"]
        errors = jnp.exp(-log_variance) * _cross_entropy(pseudo_labels, outputs.activations)
        losses = (errors + 0.2 * log_variance)[..., None]
        terms["instance"] = Term(masked.masked_mean(*masked.with_mask(losses, valid))[:, 0])
    return terms
