"""The frames that each snippet is made of, for a whole video or a part that is decoded alone."""

import itertools
import pathlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from owtal_jax.core.encoders import decoding
from owtal_jax.core.encoders.decoding import Frame, Selection, UnreadableVideoError
from owtal_jax.core.encoders.extractor import Extractor
from owtal_jax.core.encoders.frames import FrameIndex, read_index
from owtal_jax.core.timebase import MAX_ROWS

# Matroska rounds its times to milliseconds, which must not move a frame or add a snippet.
_ROUNDING_S = 0.002
_FEWEST_SNIPPETS = 64  # In a part. Each decodes a little of the one before it.


class Part(NamedTuple):
    """Consecutive snippets. The last part has no `stop`, and the first no `key` frame to seek."""

    first: int = 0
    stop: int | None = None
    key: int | None = None


class Sampler:
    """One video, whose frames an extractor takes at even steps."""

    def __init__(self, path: pathlib.Path, extractor: Extractor) -> None:
        self.path, self._extractor = path, extractor
        self._check_length(decoding.duration_s(path))
        self.index = read_index(path)
        if extractor.version == 1:  # Its features depend on how a decoder conceals damage.
            self.index = FrameIndex(self.index.times)

    def parts(self, multiple: int) -> list[Part]:
        """Each begins just after a key frame, at a multiple of so many snippets."""
        (times, stamps, keys, _), stride_s = self.index, self._extractor.stride_s
        if stamps is None:
            return [Part()]
        starts = [Part()]
        firsts = multiple * np.ceil(times[keys] / stride_s / multiple).astype(int)
        for first, key in dict(zip(firsts.tolist(), stamps[keys].tolist(), strict=True)).items():
            if min(first - starts[-1].first, times[-1] / stride_s - first) >= _FEWEST_SNIPPETS:
                starts.append(Part(first, key=key))
        if len(starts) == 1 or not decoding.can_start_at(self.path, starts[1].key or 0):
            return [Part()]
        return [one._replace(stop=then.first) for one, then in itertools.pairwise(starts)] + starts[
            -1:
        ]

    def snippets(self, part: Part, threads: int, damaged: list[int]) -> Iterator[list[Frame]]:
        """The frames on screen at even steps from a snippet's start to its end, or the video's."""
        stride_s, steps = self._extractor.stride_s, self._extractor.steps
        snippet: list[Frame] = []
        taken, is_old = part.first * steps, self._extractor.version == 1
        selection = self._selection(part)
        for frame in decoding.frames(
            self.path, 1 if is_old else threads, not is_old, selection, damaged
        ):
            self._check_length(frame.end_s)
            while not taken or taken * stride_s / steps < frame.end_s - _ROUNDING_S:
                snippet.append(frame)
                taken += 1
                if len(snippet) > steps:
                    yield snippet
                    if taken // steps == part.stop:
                        return
                    snippet = [frame]
        yield [*snippet, frame]

    def _selection(self, part: Part) -> Selection:
        (times, stamps, _, origin_s), steps = self.index, self._extractor.steps
        if stamps is None:
            return Selection()
        stop = part.stop or times[-1] / self._extractor.stride_s
        samples = np.arange(part.first * steps, stop * steps + 1) * self._extractor.stride_s / steps
        # To either side, lest rounding decide otherwise when the frames come.
        ends = np.add.outer([-1e-6, 1e-6], samples + _ROUNDING_S)
        needed = np.append(np.searchsorted(times[1:-1], ends), [0, -1])
        can_seek = part.key is not None and decoding.can_start_at(self.path, part.key)
        return Selection(set(stamps[needed].tolist()), part.key if can_seek else None, origin_s)

    def _check_length(self, duration_s: float) -> None:
        if duration_s > MAX_ROWS * self._extractor.stride_s:
            raise UnreadableVideoError(
                f"{self.path} lasts {duration_s:.0f} s or more, and the limit is {MAX_ROWS:,} "
                "rows. Split the video or use a longer stride."
            )
