"""The segments of a video that may be actions, cut from curves of belief over time."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy import ndimage

from owtal_jax.localization.decoding import curves
from owtal_jax.localization.models.base import Analysis, Arrays
from owtal_jax.localization.models.multiple_instance import beliefs, damping
from owtal_jax.localization.types import Detections


def _offsets(analysis: Analysis, centre: Float[np.ndarray, " E"]) -> Float[np.ndarray, " T"]:
    """Each smoothed row's squared distance from a point."""
    rows = ndimage.gaussian_filter1d(analysis.head["input"][: analysis.rows], 1.0, axis=0)
    return np.square(rows - centre).sum(axis=1)


def fit_background(analyses: Sequence[Analysis]) -> Arrays:
    """The mean background row, and how far from it background usually lies."""
    weights = [beliefs(analysis)[:, -1] + 1e-9 for analysis in analyses]
    pairs, total = list(zip(weights, analyses, strict=True)), sum(w.sum() for w in weights)
    centre = np.sum([w @ one.head["input"][: one.rows] for w, one in pairs], axis=0) / total
    spread = sum(w @ _offsets(analysis, centre) for w, analysis in pairs) / total
    return {"centre": centre, "spread": np.float64(max(spread, 1e-12))}


def candidates(analysis: Analysis, background: Arrays) -> Detections:
    """Runs of each class's belief, of background's (label C), and of unusual rows (C + 1).

    An unknown action may get no evidence, or a little for several classes. Only the last two kinds
    of run have its bounds then.
    """
    offsets = np.maximum(_offsets(analysis, background["centre"]), background["spread"])
    unusual = (1 - (background["spread"] / offsets) ** 3) * damping(analysis)
    by_kind = (*beliefs(analysis).T, unusual)
    return Detections.join(
        [curves.whole_snippet_segments(curve, label) for label, curve in enumerate(by_kind)]
    )
