"""Word vectors in the text format of GloVe, word2vec and fastText."""

import dataclasses
import functools
import hashlib
import itertools
import re
from collections.abc import Collection, Iterator

import numpy as np
from jaxtyping import Float32

from owtal_jax.core.errors import InputError
from owtal_jax.core.language.lines import read_lines
from owtal_jax.core.storage.files import PathLike

_HEADER = re.compile(rb"\s*\d+\s+(\d{1,9})\s*")
_DECIMAL = re.compile(rb"-?\d+\.\d+")
_HASHED_BOUND = 0.7  # Uniform within this, a component spreads about as much as GloVe's do.


@dataclasses.dataclass(frozen=True)
class WordVectors:
    """Words and their vectors, in the file's order."""

    words: tuple[str, ...]
    table: Float32[np.ndarray, "V E"]

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    @property
    def width(self) -> int:
        return self.table.shape[1]

    def get(self, word: str) -> Float32[np.ndarray, " E"] | None:
        row = self._rows.get(word)
        return None if row is None else self.table[row]


def hashed_vector(word: str, width: int) -> Float32[np.ndarray, " E"]:
    """A stand-in that carries no meaning. A hash, unlike a random generator, never changes."""
    digest = hashlib.shake_256(word.encode(errors="surrogatepass")).digest(2 * width)
    return (np.frombuffer(digest, "<i2") * (_HASHED_BOUND / 2**15)).astype(np.float32)


def read_vectors(
    path: PathLike, words: Collection[str] | None = None, commonest: int | None = None
) -> WordVectors:
    """Reads those of `words` that the file has, or all its words. A word's first line wins.

    Args:
        commonest: How many lines to read; published files go from common words to rare.
    """
    numbered = ((n, line) for n, line in enumerate(read_lines(path), 1) if line.strip())
    width, rows = _width_and_rows(numbered, path)
    wanted = None if words is None else set(words)
    starts = {b"".join(word.encode(errors="replace").split()[:1]) for word in words or ()}
    found: dict[str, np.ndarray] = {}
    for number, line in itertools.islice(rows, commonest):
        if wanted is not None and line.split(None, 1)[0] not in starts:
            continue
        word, vector = _parse(line, width, f"{path}, line {number}")
        if wanted is None or word in wanted:
            found.setdefault(word, vector)
    return WordVectors(tuple(found), np.array(list(found.values()), np.float32).reshape(-1, width))


def _width_and_rows(
    numbered: Iterator[tuple[int, bytes]], path: PathLike
) -> tuple[int, Iterator[tuple[int, bytes]]]:
    """Takes the width from a "count width" header, or else from the first line's numbers."""
    first = next(numbered, (1, b""))
    if header := _HEADER.fullmatch(first[1]):
        width = int(header[1])
    else:
        width = len(list(itertools.takewhile(_is_number, reversed(first[1].split()[1:]))))
        numbered = itertools.chain([first], numbered)
    if width < 2:
        raise InputError(
            f"{path}, line {first[0]}: these are not word vectors. "
            "Each line needs a word and its numbers, separated by spaces."
        )
    return width, numbered


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _parse(line: bytes, width: int, where: str) -> tuple[str, Float32[np.ndarray, " E"]]:
    token, *fields = line.strip().rsplit(None, width)  # From the right: a token may hold spaces.
    try:
        vector = np.array(fields, np.float32)
        word = token.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{where}: the word is not UTF-8. Save the file as UTF-8.") from error
    except ValueError:
        vector = np.zeros(0, np.float32)
    too_many = any(_DECIMAL.fullmatch(part) for part in token.split()[1:])
    if too_many or len(vector) != width or not np.isfinite(vector).all():
        raise InputError(
            f"{where}: expected a word and {width} finite numbers. Fix or remove the line."
        )
    return word, vector
