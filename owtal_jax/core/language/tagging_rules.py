"""A rough stand-in for a part-of-speech tagger. It takes adjectives for nouns."""

import itertools
import pathlib
import re
import tomllib
import unicodedata

_LISTS = tomllib.loads(pathlib.Path(__file__).with_suffix(".toml").read_text("utf-8"))
_FUNCTION_WORDS = frozenset(_LISTS["function_words"].split())
_NOT_ADVERBS = frozenset(_LISTS["not_adverbs"].split())
_CLITIC = re.compile(r"(.+?)(n't|'(?:s|m|re|ve|ll|d))")


def split(sentence: str) -> list[str]:
    """Lower-case words in any script. Contractions part as in GloVe: is, n't."""
    runs = itertools.groupby(sentence.lower().replace("’", "'"), _is_in_word)
    words: list[str] = []
    for word in ("".join(run).strip("'") for inside, run in runs if inside):
        if contraction := _CLITIC.fullmatch(word):
            words.extend(contraction.groups())
        else:
            words.append(word)
    return [word for word in words if any(map(str.isalnum, word))]


def is_relation(word: str) -> bool:
    is_adverb = word.endswith("ly") and word not in _NOT_ADVERBS
    return not (is_adverb or word.isdigit() or word in _FUNCTION_WORDS)


def _is_in_word(character: str) -> bool:
    return character == "'" or unicodedata.category(character)[0] in "LMN"
