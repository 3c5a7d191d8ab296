"""Evidence, its loss and its uncertainty (Eq. 5, 6), and its cascade enhancement (Eq. 10, 11).

All in float32: the uncertainty gets as small as 5e-5.
"""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from owtal_jax.core.errors import InputError

INITIAL_MU = 0.2
INITIAL_SIGMA = 0.1414  # The released adaptor's 0.2, in Eq. 10's form with the factor 2.


def to_evidence(logits: Float[Array, "B C"]) -> Float[Array, "B C"]:
    """Eq. 5. As in the authors' code, the classifier's output is clipped."""
    return jnp.exp(jnp.clip(logits.astype(jnp.float32), -10.0, 10.0))


def evidence_loss(
    evidence: Float[Array, "... C"], labels: Float[Array, "... C"]
) -> Float[Array, "..."]:
    """Eq. 6: for each example, Σ y (log S − log α), where α = evidence + 1 and S = Σ α.

    Args:
        evidence: Non-negative, (..., C). These are not logits.
        labels: y, multi-hot and not normalised, (..., C).

    Example:
        >>> round(float(evidence_loss(jnp.array([2.0, 0.0]), jnp.array([1, 0]))), 3)  # log 4/3
        0.288
    """
    if labels.shape != evidence.shape:
        raise InputError(f"Give multi-hot labels of shape {evidence.shape}, not {labels.shape}.")
    concentration = evidence + 1
    strength = concentration.sum(axis=-1, keepdims=True)
    return (labels * (jnp.log(strength) - jnp.log(concentration))).sum(axis=-1)


def uncertainty(evidence: Float[Array, "... C"]) -> Float[Array, "..."]:
    """u = C / S of Eq. 6: the belief in (0, 1] that non-negative evidence leaves unassigned.

    Example:
        >>> uncertainty(jnp.array([[0.0, 0.0], [6.0, 0.0]])).tolist()
        [1.0, 0.25]
    """
    return evidence.shape[-1] / (evidence + 1).sum(axis=-1)


def adaptor(
    uncertainty: Float[Array, " B"], mu: Float[ArrayLike, ""], sigma: Float[Array, ""]
) -> Float[Array, " B"]:
    """Eq. 10: ζ, largest for videos near the border of known. Weight decay can drive σ to 0."""
    return jnp.exp(-jnp.square(uncertainty - mu) / (2 * jnp.maximum(jnp.square(sigma), 1e-4)))


class CEE(nn.Module):
    """Cascade evidence enhancement (Eq. 10, 11): the evidence times 1 + ζ tanh ξ.

    Attributes:
        use_adaptor: Whether ζ is Eq. 10's bump around the uncertainty μ, whose width σ is learned.
            Otherwise it is 1.

    Example:
        >>> evidence, scores = jnp.array([[4.0, 4.0]]), jnp.array([[2.0, -2.0]])
        >>> variables = CEE().init(jax.random.key(0), evidence, scores)
        >>> CEE().apply(variables, evidence, scores).round().tolist()
        [[8.0, 0.0]]
    """

    use_adaptor: bool = True

    @nn.compact
    def __call__(
        self,
        evidence: Float[Array, "B C"],
        scores: Float[Array, "B C"],
        mu: Float[ArrayLike, ""] = INITIAL_MU,
    ) -> Float[Array, "B C"]:
        """`scores` are KBPL's, and `mu` the 95th percentile of the training set's uncertainty."""
        change = jnp.tanh(scores)
        if self.use_adaptor:
            sigma = self.param("sigma", nn.initializers.constant(INITIAL_SIGMA), ())
            change *= adaptor(uncertainty(evidence), mu, sigma)[:, None]
        return (1 + change) * evidence
