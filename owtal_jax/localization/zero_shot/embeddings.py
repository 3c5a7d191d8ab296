"""Rows as a text tower's vectors can be compared with them."""

import logging

import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders import pretrained
from owtal_jax.core.encoders.phrases import Phrases, unit
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec

Directions = Float[np.ndarray, "T E"]

_REACH_ROWS, _SPREAD_ROWS, _SHARPNESS = 12, 4.0, 5.0

logger = logging.getLogger(__name__)


def text_tower(features: FeatureSpec) -> Phrases | None:
    """That of the encoder behind the features, if it has one and is at hand."""
    if features.extractor is None:
        return None
    try:
        if isinstance(pretrained.find(features.extractor.encoder), pretrained.EncoderWithText):
            (encoder := features.extractor.open_encoder()).file("tokenizer.json")
            return Phrases(encoder)
    except InputError as error:
        logger.warning("Going on without the meaning of names. %s", error)
    return None


def appearance(rows: Float[np.ndarray, "T D"], features: FeatureSpec) -> Directions:
    """The encoder's own vectors, from rows that were prepared for a network."""
    width = features.source_widths[0]
    return unit(rows[:, :width] / features.scale[:width] + features.offset[:width])


def smoothed(directions: Directions) -> Directions:
    """Bilateral smoothing, by which changes stay sharp."""
    totals = directions.copy()
    for apart in range(1, min(_REACH_ROWS + 1, len(directions))):
        earlier, later = directions[:-apart], directions[apart:]
        cosines = np.einsum("te,te->t", earlier, later)[:, None]
        weights = np.exp(_SHARPNESS * (cosines - 1) - (apart / _SPREAD_ROWS) ** 2 / 2)
        totals[:-apart] += weights * later
        totals[apart:] += weights * earlier
    return unit(totals)
