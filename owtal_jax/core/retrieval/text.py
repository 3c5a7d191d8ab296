"""Texts as unit embeddings, which can be compared with those of an encoder's frames."""

import contextlib
import io
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders import batching, pretrained
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.retrieval.embeddings import normalize
from owtal_jax.core.storage import files, pickles

logger = logging.getLogger(__name__)


class TextEmbedder:
    """An encoder's text tower, which is loaded when first needed."""

    def __init__(self, encoder: pretrained.Encoder) -> None:
        self.encoder = batching.with_text(encoder)
        self._tower: batching.TextTower | None = None

    @classmethod
    def of(cls, features: FeatureSpec) -> "TextEmbedder | None":
        """That of the encoder behind the features, if it has one and is at hand."""
        if features.extractor is None:
            return None
        try:
            if isinstance(pretrained.find(features.extractor.encoder), pretrained.EncoderWithText):
                (encoder := features.extractor.open_encoder()).file("tokenizer.json")
                return cls(encoder)
        except InputError as error:
            logger.warning("Going on without the meaning of names. %s", error)
        return None

    def load(self) -> batching.TextTower:
        self._tower = self._tower or batching.TextTower(self.encoder)
        return self._tower

    def fits(self, text: str) -> bool:
        return len(self.load().tokens(text)) <= self.load().max_tokens

    def embed(self, texts: Sequence[str]) -> Float[np.ndarray, "N E"]:
        """A text that does not fit is cut short."""
        return normalize(self.load()(texts))

    def cached(self, texts: Sequence[str], truncate: bool = False) -> Float[np.ndarray, "N E"]:
        """For a list that recurs, as a CPU takes seconds over a long one.

        Args:
            truncate: Whether a text that does not fit is cut short, and not refused.
        """
        encoder = self.encoder
        name = f"{encoder.checksum}-{files.digest(ascii(list(texts)).encode())}.npy"
        path, shape = files.cache_dir() / "sentences" / name, (len(texts), encoder.width)
        with contextlib.suppress(InputError), pickles.reading(path):  # Absent or damaged.
            if (kept := np.load(path)).shape == shape and np.allclose(np.square(kept).sum(1), 1):
                return kept
        for text in texts:
            if not (truncate or self.fits(text)):
                raise InputError(
                    f"{text[:60]!r} is longer than the {self.load().max_tokens} tokens that "
                    f"{encoder.name} reads. Shorten it."
                )
        if len(texts) > batching.TEXTS_PER_BATCH:
            logger.info("Reading %d phrases with %s, once.", len(texts), encoder.name)
        np.save(stored := io.BytesIO(), embeddings := self.embed(texts))
        files.write_bytes(path, stored.getvalue())
        return embeddings


def check_has_words(text: str) -> None:
    if not any(map(str.isalnum, text)):
        raise InputError(f"The query {text[:60]!r} has no words. Describe the moment.")
