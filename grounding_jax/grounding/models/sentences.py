"""From a sentence as typed to the arrays that a network reads."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, TypedDict

import msgspec
import numpy as np

from owtal_jax.core.config.settings import setting
from owtal_jax.core.language.resources import locate
from owtal_jax.core.language.tagger import Tagger, Word, load_tagger, restore_tagger
from owtal_jax.core.language.vocabulary import Vocabulary

Sentence = list[Word]


@dataclasses.dataclass(frozen=True)
class LanguageOptions:
    """How sentences are read.

    Attributes:
        vectors: A file of word vectors. Unset, the GloVe that `fetch` got.
        tagger: A spaCy pipeline, by folder or package. Unset, the one that `fetch` got.
        required: If false, a missing resource gets a stand-in, which the saved model records.
        max_words: Later words are not read.
        common_words: Words saved with the model besides those of the training sentences.
    """

    vectors: str | None = None
    tagger: str | None = None
    required: bool = True
    max_words: int = setting(25, at_least=1)
    common_words: int = setting(30_000, at_least=0)


class LanguageDescription(TypedDict):
    """A Language less its arrays, as model.json records it."""

    tagger: str
    max_words: Annotated[int, msgspec.Meta(ge=1, le=100_000)]
    vectorless: list[str]


@dataclasses.dataclass(frozen=True)
class Language:
    tagger: Tagger
    vocabulary: Vocabulary
    max_words: int
    vectorless: frozenset[str]

    @classmethod
    def fit(
        cls, options: LanguageOptions, texts: Sequence[str]
    ) -> tuple["Language", list[Sentence]]:
        """The language of these training sentences, and the sentences tagged."""
        vectors = locate("glove", options.vectors, options.required)
        tagger = load_tagger(options.tagger, options.required)
        sentences = _tag(tagger, texts)
        words = {word.text for sentence in sentences for word in sentence}
        vocabulary = Vocabulary.build(vectors, words, options.common_words)
        vectorless = frozenset(word for word in words if not vocabulary.knows(word))
        return cls(tagger, vocabulary, options.max_words, vectorless), sentences

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.tagger.notes, *self.vocabulary.notes)

    def tag(self, texts: Sequence[str]) -> list[Sentence]:
        return _tag(self.tagger, texts)

    def has_met(self, word: str) -> bool:
        """Whether a word has a vector, or else was learned from the training sentences."""
        return word in self.vectorless or self.vocabulary.knows(word)

    def inputs(self, sentence: Sentence) -> dict[str, np.ndarray]:
        """The first words' vectors, which places hold a word, and which a relation word."""
        words = sentence[: self.max_words]
        vectors = np.zeros((self.max_words, self.vocabulary.width), np.float32)
        vectors[: len(words)] = self.vocabulary.embed([word.text for word in words])
        relation = np.zeros(self.max_words, bool)
        relation[: len(words)] = [word.is_relation for word in words]
        word_mask = np.arange(self.max_words) < len(words)
        return {"words": vectors, "word_mask": word_mask, "relation": relation}

    def description(self) -> LanguageDescription:
        return {
            "tagger": self.tagger.name,
            "max_words": self.max_words,
            "vectorless": sorted(self.vectorless),
        }

    def arrays(self) -> dict[str, Any]:
        return {"tagger": self.tagger.arrays(), "vocabulary": self.vocabulary.arrays()}

    @classmethod
    def restore(cls, description: LanguageDescription, arrays: Mapping[str, Any]) -> "Language":
        tagger = restore_tagger(description["tagger"], arrays["tagger"])
        vocabulary, vectorless = Vocabulary.restore(arrays["vocabulary"]), description["vectorless"]
        return cls(tagger, vocabulary, description["max_words"], frozenset(vectorless))


def _tag(tagger: Tagger, texts: Sequence[str]) -> list[Sentence]:
    distinct = list(dict.fromkeys(texts))
    tagged = dict(zip(distinct, tagger.tag(distinct), strict=True))
    return [tagged[text] for text in texts]
