"""A library's rows, as plain arrays.

A thousand hours of rows do not fit in memory, and take seconds to read. So a question first scans
a sketch, which has one int8 vector for every few seconds, and then reads the rows around the best.
"""

import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from owtal_jax.core import intervals
from owtal_jax.core.encoders.phrases import unit
from owtal_jax.core.storage import files
from owtal_jax.core.timebase import Timebase

BLOCK_S = 4.0
BLOCKS_PER_SECTION = 15
MIN_SECTIONS = 64
_BLOCKS_AT_ONCE = 128  # As float32, they stay in the processor's cache.
_IN_MEMORY_BYTES = 1 << 28

Rows = Float[np.ndarray, "T D"]
Values = Float[np.ndarray, " T"]


@dataclasses.dataclass(frozen=True)
class Question:
    """How rows of unit length are scored.

    Attributes:
        score: From the rows' products with the `directions`, and from their baselines.
        discount: What every moment loses, from the mean score in the whole library.
    """

    directions: Float[np.ndarray, "D K"]
    score: Callable[[Float[np.ndarray, "T K"], Values], Values]
    discount: Callable[[float], float] = lambda usual: 0.0


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """One video. `offset` finds its rows, and `baselines` are what a sentence must beat there."""

    timebase: Timebase
    offset: int
    baselines: Values
    total: Float[np.ndarray, " D"]
    rows_per_block: int
    codes: Int[np.ndarray, "B D"]
    scales: Float[np.ndarray, " B"]
    block_baselines: Float[np.ndarray, " B"]

    def sketched(self, question: Question) -> Float[np.ndarray, " B"]:
        """Roughly each block's score."""
        products = [
            self.codes[at : at + _BLOCKS_AT_ONCE].astype(np.float32) @ question.directions
            for at in range(0, len(self.codes), _BLOCKS_AT_ONCE)
        ]
        return question.score(np.concatenate(products) * self.scales[:, None], self.block_baselines)


class Index:
    """Keeps rows in memory or, once there are many, in a nameless file in the cache."""

    def __init__(self, baselines: Callable[[Rows], Values]) -> None:
        self._baselines, self._lock = baselines, threading.Lock()
        (folder := files.cache_dir()).mkdir(parents=True, exist_ok=True)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, rows: Rows, timebase: Timebase) -> Entry:
        """Stores rows of unit length."""
        with self._lock:
            offset = self._file.seek(0, 2)
            self._file.write(rows.astype(np.float16).tobytes())
        size = max(round(BLOCK_S / timebase.stride_s), 1)
        whole, rest = np.split(rows, [len(rows) - (len(rows) - 1) % size - 1])
        sums = np.vstack([whole.reshape(-1, size, rows.shape[1]).sum(axis=1), rest.sum(axis=0)])
        blocks = unit(sums)
        scales = np.maximum(np.abs(blocks).max(axis=1), 1e-12) / 127
        return Entry(
            timebase,
            offset,
            baselines=self._baselines(rows),
            total=sums.sum(axis=0),
            rows_per_block=size,
            codes=np.rint(blocks / scales[:, None]).astype(np.int8),
            scales=scales,
            block_baselines=self._baselines(blocks),
        )

    def rows(self, entry: Entry, start: int, end: int) -> Rows:
        width = len(entry.total)
        with self._lock:
            self._file.seek(entry.offset + 2 * width * start)
            data = self._file.read(2 * width * (end - start))
        return np.frombuffer(data, np.float16).reshape(-1, width).astype(np.float32)


def mean_row(entries: Sequence[Entry]) -> Float[np.ndarray, " D"]:
    total = np.sum([entry.total for entry in entries], axis=0, dtype=np.float64)
    return (total / sum(len(entry.baselines) for entry in entries)).astype(np.float32)


def shortlist(
    entries: Sequence[Entry], sketches: Sequence[Float[np.ndarray, " B"]], count: int
) -> Iterator[tuple[int, int, int]]:
    """The best minutes with those on either side, as a position in `entries` and two rows."""
    peaks = [np.maximum.reduceat(s, np.arange(0, len(s), BLOCKS_PER_SECTION)) for s in sketches]
    chosen = np.zeros(sum(map(len, peaks)), bool)
    chosen[np.argsort(-np.concatenate(peaks), kind="stable")[: max(count, MIN_SECTIONS)]] = True
    for position, own in enumerate(np.split(chosen, np.cumsum([len(p) for p in peaks])[:-1])):
        if own.any():
            entry, widened = entries[position], np.convolve(own, np.ones(3))[1:-1] > 0
            for start, end in intervals.runs(widened) * BLOCKS_PER_SECTION * entry.rows_per_block:
                yield position, int(start), min(int(end), len(entry.baselines))
