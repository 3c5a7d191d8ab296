"""The blend weights of the product of experts, fitted to held-out queries."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Array, Float

from grounding_jax.grounding.models.span.scores import Logits, SpanDistribution, nearest_span

DEFAULT_BLEND = np.full(2, 0.5, np.float32)
_L2 = 2.0  # A penalty towards that blend, which only matters when few queries are held out.
_MAX_QUERIES = 400


def combine(experts: Logits, blend: Float[np.ndarray | Array, " 2"]) -> Logits:
    """The weighted sum of the experts' logits, which lie along the last axis but one."""
    return Logits(*(blend @ part for part in experts))


def fit_blend(
    experts: Sequence[Logits], moments: Float[np.ndarray, "N 2"]
) -> tuple[Float[np.ndarray, " 2"], float]:
    """The weights under which the moments are likeliest, and their geometric mean likelihood.

    The weights' sum is free, so it also acts as the temperature that calibrates the confidence.
    """
    from scipy import optimize  # Slow to import, and prediction has no use for it.

    stride = -(-len(moments) // _MAX_QUERIES)
    cases = [
        (logits, nearest_span(moment * logits.start.shape[-1]))
        for logits, moment in zip(experts[::stride], moments[::stride], strict=True)
    ]

    def cost(blend: np.ndarray) -> float:
        fit = sum(SpanDistribution(combine(one, blend)).log_probability(at) for one, at in cases)
        return float(_L2 * np.square(blend - DEFAULT_BLEND).sum() - fit) / len(cases)

    found = optimize.minimize(
        cost, np.float64(DEFAULT_BLEND), method="L-BFGS-B", bounds=[(0, 2)] * 2, tol=1e-4
    )
    return found.x.astype(np.float32), float(np.exp(-found.fun))
