"""Both stages' losses, for each of B videos and one member."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from owtal_jax.localization.models.exemplar.network import with_background
from owtal_jax.localization.models.segment.backbone import row_loss, smooth, tag_loss

Logits = Float[Array, "B T C"]
Targets = Mapping[str, Array]
Losses = dict[str, Float[Array, " B"]]

WEIGHTS = {"rows": 1.0, "tags": 0.35, "points": 0.1, "places": 0.3, "segments": 1.0}
WEIGHTS |= {"context": 1.0, "alone": 0.5}


def guessing_loss(
    outputs: Mapping[str, Logits], targets: Targets, valid: Bool[Array, "B T"]
) -> Losses:
    """Every video has tags. Its points and segments add to what they say."""
    logs = jax.nn.log_softmax(smooth(with_background(outputs["members"]), valid))
    beliefs, counted = jnp.exp(logs), valid & (targets["weights"] > 0.5)
    logs, points = logs[..., :-1], targets["points"]
    # A click is equally likely anywhere in its action, so belief elsewhere makes it less likely.
    total = jnp.log((beliefs[..., :-1] * counted[..., None]).sum(axis=1, keepdims=True) + 1e-8)
    clicks = jnp.maximum(points.sum(axis=(1, 2)), 1)
    outside = jnp.log(1 + 1e-6 - beliefs[..., :-1])
    marked = -(targets["shares"] * logs + (1 - targets["shares"]) * outside)
    return {
        "rows": row_loss(beliefs, targets["ratios"], counted),
        "tags": tag_loss(beliefs[..., :-1], targets["labels"], counted),
        "points": -(points * logs).sum(axis=(1, 2)) / clicks,
        "places": -(points * (logs - total)).sum(axis=(1, 2)) / clicks,
        "segments": _row_mean(marked * targets["has_segments"][:, None], targets),
    }


def copying_loss(
    outputs: Mapping[str, Logits], targets: Targets, valid: Bool[Array, "B T"]
) -> Losses:
    """A row must also be told without its context, which is easier to memorise."""

    def loss(name: str) -> Float[Array, " B"]:
        return _row_mean(
            optax.sigmoid_binary_cross_entropy(outputs[name], targets["shares"]), targets
        )

    return {"context": loss("members"), "alone": loss("alone")}


def _row_mean(losses: Logits, targets: Targets) -> Float[Array, " B"]:
    weights = targets["weights"]
    return (losses.sum(axis=-1) * weights).sum(axis=1) / jnp.maximum(weights.sum(axis=1), 1)
