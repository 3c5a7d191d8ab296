"""Names that might fit an unknown segment."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core.annotations.ids import letters
from owtal_jax.core.errors import InputError
from owtal_jax.core.features.spec import FeatureSpec
from owtal_jax.core.retrieval.embeddings import Embeddings, cosines
from owtal_jax.core.retrieval.text import TextEmbedder
from owtal_jax.localization.zero_shot import names

GUESSES = 3


class Guesser:
    """Offers the nearest names that are not known classes, or none without a text tower.

    Args:
        given: The user's names, in place of the everyday ones. An empty list turns guessing off.
    """

    def __init__(
        self, features: FeatureSpec, classes: Sequence[str], given: Sequence[str] | None = None
    ) -> None:
        self._features, self._known = features, set(map(letters, classes))
        self._names = names.everyday() if given is None else given and names.checked(given, "names")
        if given and self._vectors is None:
            raise InputError(
                f"Names cannot be guessed from {features.expected}: that takes an encoder with a "
                "text tower, such as X-CLIP or SigLIP. Give no names."
            )

    def __call__(self, segments: Embeddings) -> list[tuple[str, ...]]:
        if not (len(segments) and self._names) or self._vectors is None:
            return [()] * len(segments)
        offered = self._offered
        nearest = np.argsort(-cosines(segments, self._vectors[offered]), kind="stable")[:, :GUESSES]
        return [tuple(self._names[index] for index in row) for row in offered[nearest]]

    @functools.cached_property
    def _offered(self) -> Int[np.ndarray, " M"]:
        return np.flatnonzero([letters(name) not in self._known for name in self._names])

    @functools.cached_property
    def _vectors(self) -> Float[np.ndarray, "N E"] | None:
        embedder = TextEmbedder.of(self._features)
        return embedder.cached(names.as_words(self._names)) if embedder else None
