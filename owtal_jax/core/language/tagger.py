"""Splitting a sentence into DeNet's relation words (nouns and verbs) and modifying words."""

import dataclasses
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import UInt8

from owtal_jax.core.errors import InputError
from owtal_jax.core.language import pipelines, tagging_rules

MAX_CHARACTERS = 2000

_RULES = "rules"
_RULES_NOTE = (
    "A rule-based stand-in tells nouns and verbs from other words. "
    f"For spaCy's tagger, run `{pipelines.FETCH_COMMAND}` and use a new --workdir."
)
_RELATION_TAGS = frozenset({"NOUN", "PROPN", "VERB"})
# White space, control characters, byte-order marks and lone surrogates.
_GAP = re.compile(r"[\s\x00-\x1f\x7f\u200b\ufeff\ud800-\udfff]+")


@dataclasses.dataclass(frozen=True)
class Word:
    text: str
    is_relation: bool


class Tagger:
    """spaCy's tagger or, with no `parts`, the rules that stand in for it.

    It is always built from the parts that a model stores, so it tags alike before and after saving.
    """

    def __init__(self, name: str, parts: Mapping[str, bytes]) -> None:
        self.name, self._parts = name, parts
        self._pipeline = pipelines.assemble(name, parts) if parts or name != _RULES else None
        self.notes: tuple[str, ...] = (_RULES_NOTE,) if self._pipeline is None else ()

    def tag(self, sentences: Sequence[str]) -> list[list[Word]]:
        """Each sentence's lower-cased words, whatever the other sentences are."""
        # One at a time: a batch rounds differently, which could flip a close call.
        tagged = {sentence: self._words(sentence) for sentence in set(sentences)}
        return [list(tagged[sentence]) for sentence in sentences]

    def arrays(self) -> dict[str, UInt8[np.ndarray, " _"]]:
        """What `restore_tagger` needs beside the name."""
        return {key: np.frombuffer(part, np.uint8) for key, part in self._parts.items()}

    def _words(self, sentence: str) -> list[Word]:
        text = unicodedata.normalize("NFC", _GAP.sub(" ", sentence[:MAX_CHARACTERS]).strip())
        if self._pipeline is None:
            return [Word(w, tagging_rules.is_relation(w)) for w in tagging_rules.split(text)]
        return [
            Word(token.text.lower().replace("’", "'"), token.pos_ in _RELATION_TAGS)
            for token in self._pipeline(text)
            if any(map(str.isalnum, token.text))
        ]


def load_tagger(configured: str | None, required: bool) -> Tagger:
    """The configured spaCy pipeline, else the English one, else rules unless it is required."""
    if source := configured or pipelines.find_english():
        return Tagger(*pipelines.read(source))
    if required:
        raise InputError(
            f"This recipe needs spaCy's English pipeline. Run `{pipelines.FETCH_COMMAND}`, "
            "or name your copy with --config.language.tagger=FOLDER."
        )
    return Tagger(_RULES, {})


def restore_tagger(name: str, arrays: Mapping[str, UInt8[np.ndarray, " _"]]) -> Tagger:
    """A saved tagger. It needs the spaCy library, but no installed pipeline."""
    return Tagger(name, {key: array.tobytes() for key, array in arrays.items()})
