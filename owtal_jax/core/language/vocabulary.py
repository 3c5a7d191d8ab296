"""The word vectors that a saved model carries, with a rule for every other word."""

import json
import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float16, Float32

from owtal_jax.core.errors import InputError, some
from owtal_jax.core.language.vectors import hashed_vector, read_vectors
from owtal_jax.core.language.words import base_forms

_STAND_IN_WIDTH = 300
_STAND_IN_NOTE = (
    "Hashed stand-ins replace word vectors, so a word that training never saw has no meaning. "
    "For GloVe, run `python -m owtal_jax.fetch glove` and use a new --workdir."
)


class Vocabulary:
    def __init__(
        self, words: Sequence[str], table: Float16[np.ndarray, "V E"], notes: Sequence[str] = ()
    ) -> None:
        self._rows = {word: row for row, word in enumerate(words)}
        self._table = table
        self.words = tuple(words)
        self.width: int = table.shape[1]
        self.notes = tuple(notes)

    @classmethod
    def build(cls, vectors: pathlib.Path | None, words: Collection[str], commonest: int) -> Self:
        """Keeps the training words, their base forms and the file's `commonest` first words."""
        if vectors is None:
            return cls((), np.zeros((0, _STAND_IN_WIDTH), np.float16), [_STAND_IN_NOTE])
        forms = {word: base_forms(word) for word in words}
        common = read_vectors(vectors, commonest=commonest)
        rare = read_vectors(vectors, set().union(*forms.values()).difference(common.words))
        table = np.concatenate([common.table, rare.table])
        if np.abs(table).max(initial=0) > np.finfo(np.float16).max:
            raise InputError(f"{vectors} has numbers beyond 65,504. Scale the vectors down.")
        kept = common.words + rare.words
        vocabulary = cls(kept, table.astype(np.float16))
        if missing := sorted(word for word in forms if not vocabulary.knows(word)):
            vocabulary.notes = (
                f"{len(missing):,} of {len(forms):,} training words have no vector and get a "
                f"hashed one: {some(repr(word[:30]) for word in missing)}.",
            )
        return vocabulary

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        try:
            words, notes = (json.loads(arrays[key].tobytes()) for key in ("words", "notes"))
            table = np.asarray(arrays["table"], np.float16)
            if table.ndim != 2 or len(set(words)) != len(table) or not np.isfinite(table).all():
                raise ValueError("The table does not fit the words.")
            return cls(words, table, notes)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError("The saved vocabulary is damaged. Copy the model again.") from error

    def arrays(self) -> dict[str, np.ndarray]:
        texts = {"words": self.words, "notes": self.notes}
        stored = {k: np.frombuffer(json.dumps(v).encode(), np.uint8) for k, v in texts.items()}
        return {**stored, "table": self._table}

    def knows(self, word: str) -> bool:
        """Whether the word or a base form of it has a vector."""
        return self._row(word) is not None

    def embed(self, words: Sequence[str]) -> Float32[np.ndarray, "W E"]:
        """Each word's vector, else its base form's, else a hash of the word."""
        embedded = np.empty((len(words), self.width), np.float32)
        for at, word in enumerate(words):
            row = self._row(word)
            embedded[at] = hashed_vector(word, self.width) if row is None else self._table[row]
        return embedded

    def _row(self, word: str) -> int | None:
        if word in self._rows:
            return self._rows[word]
        return next((self._rows[form] for form in base_forms(word) if form in self._rows), None)
