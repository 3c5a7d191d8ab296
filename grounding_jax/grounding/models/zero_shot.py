"""Grounding with no training: where SigLIP finds the frames most like the sentence.

The rule is ours. It is not DeNet, and it sees single frames, not movement.
"""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from grounding_jax.grounding.types import Answer
from owtal_jax.core.encoders import batching
from owtal_jax.core.encoders.extractor import VERSIONS, Extractor
from owtal_jax.core.encoders.phrases import unit
from owtal_jax.core.encoders.pretrained import SIGLIP
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.timebase import Timebase

NAME = "zero-shot"
STRIDE_S = 1.0
MAX_MOMENTS = 5

logger = logging.getLogger(__name__)


class _AnyVersion(FeatureSpec):
    """The rule reads no motion, and these encoders see the whole frame in every version."""

    def reading(self, made: Extractor) -> FeatureSpec:
        if not self.extractor or made.version not in VERSIONS:
            return self
        extractor = dataclasses.replace(self.extractor, version=made.version)
        widths = (self.source_widths[0], extractor.motion.WIDTH)
        return dataclasses.replace(self, source_widths=widths, extractor=extractor)


class ZeroShot:
    """Stands where a trained model does."""

    def __init__(self, encoder: str | None = None, stride_s: float = STRIDE_S) -> None:
        extractor = Extractor.of(encoder or SIGLIP, stride_s)
        pretrained = extractor.open_encoder()
        self.sentences = batching.Sentences(pretrained)
        self._width = pretrained.width
        widths = (self._width, extractor.motion.WIDTH)
        self.features = _AnyVersion(widths, stride_s=stride_s, extractor=extractor)
        logger.info("Zero-shot: our own rule on %s, not DeNet.", extractor.encoder)

    def encode(self, rows: Float[np.ndarray, "T F"]) -> Float[np.ndarray, "T D"]:
        return unit(rows[:, : self._width])

    def answer(
        self, frames: Float[np.ndarray, "T D"], timebase: Timebase, texts: Sequence[str]
    ) -> list[Answer]:
        for text in texts:
            check_has_words(text)
            if len(self.sentences.tokens(text)) > (limit := self.sentences.max_tokens):
                logger.warning("Only the first %d tokens of %r are read.", limit, text[:60])
        return [_answer(frames @ unit(self.sentences([text]))[0], timebase) for text in texts]


def check_has_words(text: str) -> None:
    if not any(map(str.isalnum, text)):
        raise InputError(f"The query {text[:60]!r} has no words. Describe the moment.")


def moments(similarity: Float[np.ndarray, " T"]) -> Int[np.ndarray, "N 2"]:
    """Disjoint spans of rows, by how much similarity each has above a level.

    The level is halfway from the mean to the peak, after a mean over three rows.
    """
    smooth = np.convolve(np.pad(similarity.astype(np.float64), 1, "edge"), np.ones(3) / 3, "valid")
    excess = smooth - (smooth.mean() + smooth.max()) / 2
    if excess.max() < 1e-9:  # Every row is alike.
        return np.array([[0, len(similarity)]])
    spans: list[tuple[int, int]] = []
    barrier = -1 - np.abs(excess).sum()
    while len(spans) < MAX_MOMENTS and excess.max() > 1e-9:
        totals = np.concatenate([[0], np.cumsum(excess)])
        end = int(np.argmax(totals - np.minimum.accumulate(totals)))
        spans.append((start := int(np.argmin(totals[:end])), end))
        excess[start:end] = barrier
    return np.array(spans)


def _answer(similarity: Float[np.ndarray, " T"], timebase: Timebase) -> Answer:
    spans = moments(similarity)
    scores = [round(float(similarity[start:end].mean()), 6) for start, end in spans]
    ranked = np.column_stack([timebase.seconds(spans.astype(float)), scores])
    return Answer(ranked, duration_s=timebase.duration_s)
