"""The teacher's and the student's losses, for each of B videos and one member."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from owtal_jax.localization.models.exemplar.network import with_background
from owtal_jax.localization.models.multiple_instance import likelihood_ratio_loss, smooth, tag_loss

Logits = Float[Array, "B T C"]
Targets = Mapping[str, Array]
Losses = dict[str, Float[Array, " B"]]

WEIGHTS = {"rows": 1.0, "tags": 0.35, "points": 0.1, "places": 0.3, "segments": 1.0}
WEIGHTS |= {"context": 1.0, "alone": 0.5}


def teacher_loss(
    outputs: Mapping[str, Logits], targets: Targets, valid: Bool[Array, "B T"]
) -> Losses:
    """Multiple-instance losses on the tags. Points and segments add supervised terms."""
    logs = jax.nn.log_softmax(smooth(with_background(outputs["members"]), valid))
    beliefs, counted = jnp.exp(logs), valid & (targets["weights"] > 0.5)
    logs, points = logs[..., :-1], targets["points"]
    # A click is equally likely anywhere in its action, so belief elsewhere makes it less likely.
    total = jnp.log((beliefs[..., :-1] * counted[..., None]).sum(axis=1, keepdims=True) + 1e-8)
    clicks = jnp.maximum(points.sum(axis=(1, 2)), 1)
    outside = jnp.log(1 + 1e-6 - beliefs[..., :-1])
    marked = -(targets["shares"] * logs + (1 - targets["shares"]) * outside)
    losses = {
        "rows": likelihood_ratio_loss(beliefs, targets["ratios"], counted),
        "tags": tag_loss(beliefs[..., :-1], targets["labels"], counted),
        "points": -(points * logs).sum(axis=(1, 2)) / clicks,
        "places": -(points * (logs - total)).sum(axis=(1, 2)) / clicks,
        "segments": _row_mean(marked * targets["has_segments"][:, None], targets),
    }
    if "unmarked" not in targets:
        return losses
    # These three lower the belief in unmarked rows, which a partly checked video must not do.
    instead = dict.fromkeys(("rows", "places"), jnp.zeros(()))
    instead["tags"] = _somewhere(outputs["members"], targets, valid)
    is_partial = targets["is_partial"]
    return losses | {
        name: jnp.where(is_partial, one, losses[name]) for name, one in instead.items()
    }


def student_loss(
    outputs: Mapping[str, Logits], targets: Targets, valid: Bool[Array, "B T"]
) -> Losses:
    """Binary cross-entropy on the pseudo-labels, also without the easily memorised context."""

    def loss(name: str) -> Float[Array, " B"]:
        losses = optax.sigmoid_binary_cross_entropy(outputs[name], targets["shares"])
        if "unmarked" in targets:  # A pseudo-label says what is there, and a rejection what is not.
            is_known = jnp.maximum(targets["shares"], targets["absent"])
            losses *= jnp.where(targets["unmarked"][..., None] > 0, is_known, 1)
        return _row_mean(losses, targets)

    heads = {"context": "members", "alone": "alone"}
    return {term: loss(name) for term, name in heads.items() if name in outputs}


def _somewhere(logits: Logits, targets: Targets, valid: Bool[Array, "B T"]) -> Float[Array, " B"]:
    """Each class with no time must be found in some unmarked row."""
    may_show = (valid & (targets["unmarked"] > 0))[..., None]
    best = jnp.where(may_show, smooth(logits, valid), -jnp.inf).max(axis=1)
    is_sought = (targets["labels"] > 0) & ~targets["has_segments"] & may_show.any(axis=1)
    return -jax.nn.log_sigmoid(jnp.where(is_sought, best, 0)).sum(axis=1, where=is_sought)


def _row_mean(losses: Logits, targets: Targets) -> Float[Array, " B"]:
    weights = targets["weights"]
    return (losses.sum(axis=-1) * weights).sum(axis=1) / jnp.maximum(weights.sum(axis=1), 1)
