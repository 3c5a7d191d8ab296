"""Short texts as unit vectors. A CPU takes seconds over a long list, so the cache keeps them."""

import contextlib
import functools
import io
import logging
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from owtal_jax.core.encoders import batching
from owtal_jax.core.encoders.pretrained import Encoder
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files, pickles

_BATCH_SIZE = 16

logger = logging.getLogger(__name__)


def unit(vectors: Float[np.ndarray, "... D"]) -> Float[np.ndarray, "... D"]:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def remembered(
    encoder: Encoder,
    texts: Sequence[str],
    read: Callable[[Sequence[str]], Float[np.ndarray, "N D"]],
) -> Float[np.ndarray, "N D"]:
    name = f"{encoder.checksum}-{files.digest(ascii(list(texts)).encode())}.npy"
    path = files.cache_dir() / "sentences" / name
    with contextlib.suppress(InputError), pickles.reading(path):  # Absent or damaged.
        kept = np.load(path)
        if kept.shape == (len(texts), encoder.width) and np.allclose(np.square(kept).sum(1), 1):
            return kept
    if len(texts) > _BATCH_SIZE:
        logger.info("Reading %d phrases with %s, once.", len(texts), encoder.name)
    np.save(stored := io.BytesIO(), vectors := unit(read(texts)))
    files.write_bytes(path, stored.getvalue())
    return vectors


class Phrases:
    """The text tower is loaded only for a list that the cache lacks."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = batching.with_text(encoder)

    def __call__(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        """A text that the tower would cut short is refused."""
        return remembered(self._encoder, texts, self._read)

    def _read(self, texts: Sequence[str]) -> Float[np.ndarray, "N D"]:
        for text in texts:
            if len(self._sentences.tokens(text)) > self._sentences.max_tokens:
                raise InputError(
                    f"{text[:60]!r} is longer than the {self._sentences.max_tokens} tokens that "
                    f"{self._encoder.name} reads. Shorten it."
                )
        return self._sentences(texts)

    @functools.cached_property
    def _sentences(self) -> batching.TextTower:
        return batching.TextTower(self._encoder)
