"""Grounding with no training: where SigLIP finds the frames most like the sentence.

The rule is ours. It is not DeNet, and it sees single frames, not movement.
"""

import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from grounding_jax.grounding.types import Answer, Encoded
from owtal_jax.core.retrieval.dual_encoder import DualEncoder
from owtal_jax.core.retrieval.embeddings import Embeddings, cosines, frame_embeddings
from owtal_jax.core.retrieval.index import Index, ZeroShotIndex
from owtal_jax.core.retrieval.text import check_has_words
from owtal_jax.core.timebase import Timebase

STRIDE_S = 1.0
MAX_MOMENTS = 5

logger = logging.getLogger(__name__)


class ZeroShot:
    """Stands where a trained model does."""

    def __init__(self, encoder: str, stride_s: float | None = STRIDE_S) -> None:
        self._encoder = DualEncoder(encoder, stride_s)
        self.features = self._encoder.features
        self._max_tokens = self._encoder.text.load().max_tokens
        logger.info("Zero-shot: our own rule on %s, not DeNet.", self._encoder.name)

    def encode(self, inputs: Float[np.ndarray, "T F"]) -> Embeddings:
        return frame_embeddings(inputs, self.features)

    def answer(self, video: Encoded, texts: Sequence[str]) -> list[Answer]:
        embedder = self._encoder.text
        for text in texts:
            check_has_words(text)
            if not embedder.fits(text):
                logger.warning(
                    "Only the first %d tokens of %r are read.", self._max_tokens, text[:60]
                )
        curves = [cosines(video.steps, embedder.embed([text]))[:, 0] for text in texts]
        return [_answer(similarity, video.timebase) for similarity in curves]

    def index(self) -> Index:
        return ZeroShotIndex(self._encoder)


def moments(similarity: Float[np.ndarray, " T"]) -> Int[np.ndarray, "N 2"]:
    """Disjoint spans of time steps, by how much similarity each has above a level.

    The level is halfway from the mean to the peak, after a mean over three steps.
    """
    smooth = np.convolve(np.pad(similarity.astype(np.float64), 1, "edge"), np.ones(3) / 3, "valid")
    excess = smooth - (smooth.mean() + smooth.max()) / 2
    if excess.max() < 1e-9:  # Every step is alike.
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
