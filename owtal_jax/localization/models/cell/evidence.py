"""Evidence, its loss and its uncertainty (Eq. 5, 6). All in float32: u gets as small as 5e-5."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from owtal_jax.core.layers.noise import Noise
from owtal_jax.localization.models.base import Classifier


def collect_evidence(
    video_features: Float[Array, "B D"], classify: Classifier, noise: Noise
) -> Float[Array, "B C"]:
    """Eq. 5. As in the authors' code, f is the backbone's classifier and its output is clipped."""
    logits = classify(video_features[:, None], noise.fork("evidence"))[:, 0, :-1]
    return jnp.exp(jnp.clip(logits, -10.0, 10.0))


def evidence_loss(evidence: Float[Array, "B C"], labels: Float[Array, "B C"]) -> Float[Array, " B"]:
    """Eq. 6, with labels that are multi-hot and not normalised."""
    concentration = evidence + 1
    strength = concentration.sum(axis=-1, keepdims=True)
    return (labels * (jnp.log(strength) - jnp.log(concentration))).sum(axis=-1)


def uncertainty(evidence: Float[Array, "B C"]) -> Float[Array, " B"]:
    """u = C / S: the belief left unassigned, in (0, 1]."""
    return evidence.shape[-1] / (evidence + 1).sum(axis=-1)
