"""Cascade evidence enhancement (Eq. 10, 11)."""

import jax.numpy as jnp
from jaxtyping import Array, Float

INITIAL_MU = 0.2
INITIAL_SIGMA = 0.1414  # The released adaptor's 0.2, in Eq. 10's form with the factor 2.


def adaptor(
    uncertainty: Float[Array, " B"], mu: Float[Array, ""], sigma: Float[Array, ""]
) -> Float[Array, " B"]:
    """Eq. 10: ζ, largest for videos near the border of known. Weight decay can drive σ to 0."""
    return jnp.exp(-jnp.square(uncertainty - mu) / (2 * jnp.maximum(jnp.square(sigma), 1e-4)))


def cascade_evidence(
    evidence: Float[Array, "B C"], scores: Float[Array, "B C"], strength: Float[Array, " B"]
) -> Float[Array, "B C"]:
    """Eq. 11: the prototypes' scores ξ raise or lower each class's evidence, by up to ζ of it."""
    return (1 + strength[:, None] * jnp.tanh(scores)) * evidence
