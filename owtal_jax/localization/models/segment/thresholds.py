"""Thresholds from a few held-out videos. Fitted normals are steadier there than quantiles."""

import numpy as np
from jaxtyping import Float
from scipy import ndimage, special

from owtal_jax.localization.decoding.decision import NEVER

_PRESENCE_ROWS = 64
_CAUTION = 1.5


def presence(attention: Float[np.ndarray, " T"]) -> float:
    """The log-odds of any action, pooled over the likeliest stretch so that length dilutes none."""
    attention = np.clip(attention.astype(np.float64), 1e-6, 1 - 1e-6)
    squares, totals = (
        ndimage.uniform_filter1d(values, _PRESENCE_ROWS, mode="constant")
        for values in (attention**2, attention)
    )
    return float(special.logit((squares / totals).max()))


def presence_threshold(empty: Float[np.ndarray, " N"], tagged: Float[np.ndarray, " M"]) -> float:
    """Between the two means; in their own deviations, half as far again from the empty videos."""
    from_empty, from_tagged = _CAUTION * (empty.std() + 0.1), tagged.std() + 0.1
    share = from_empty / (from_empty + from_tagged)
    return float(empty.mean() + share * (tagged.mean() - empty.mean()))


def novelty_threshold(known: Float[np.ndarray, " N"]) -> float:
    """What 95% of new known videos stay below: higher, the fewer there are to go by."""
    if (count := len(known)) < 2:
        return NEVER
    reach = special.stdtrit(count - 1, 0.95) * np.sqrt(1 + 1 / count)
    return float(known.mean() + reach * known.std(ddof=1))
