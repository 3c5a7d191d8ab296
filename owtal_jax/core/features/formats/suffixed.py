"""A file for each stream of a video, as video_features writes them: <id>_rgb.npy, <id>_flow.npy.

Beside them it writes <id>_fps and <id>_timestamps_ms. Its other models have one stream, which is
named after the model, as in <id>_clip.npy.
"""

import collections
import contextlib
import pathlib
import re
from collections.abc import Iterator, Mapping

import numpy as np

from owtal_jax.core.features.formats import extracted, notices
from owtal_jax.core.features.formats.arrays import LazyArray, Reader
from owtal_jax.core.storage import pickles

_PAIR = ("rgb", "flow")
_FPS, _TIMES = "fps", "timestamps_ms"
_NAME = re.compile(rf"(.+?)_({_TIMES}|[^_]+)", re.DOTALL)


class Suffixed(Reader):
    """`parts` has, for each video, the inner reader's id for each of its suffixes."""

    def __init__(
        self, inner: Reader, parts: Mapping[str, Mapping[str, str]], streams: tuple[str, ...]
    ) -> None:
        self._inner, self._parts, self._streams = inner, parts, streams
        self.files = {video: inner.files[own[streams[0]]] for video, own in parts.items()}
        self.aliases = {own[streams[0]]: video for video, own in parts.items()}

    def behind(self, video_id: str) -> list[pathlib.Path]:
        own = self._parts[video_id]
        return [self._inner.files[own[key]] for key in (*self._streams, _FPS, _TIMES) if key in own]

    @contextlib.contextmanager
    def open(self, video_id: str) -> Iterator[list[LazyArray]]:
        with contextlib.ExitStack() as stack:
            opened = (self._inner.open(self._parts[video_id][key]) for key in self._streams)
            yield [array for each in opened for array in stack.enter_context(each)]

    def stride_s(self, video_id: str) -> float | None:
        """The stamps say when a row's last frame begins, so only their spacing is used."""
        if (name := self._parts[video_id].get(_TIMES)) is None:
            return None
        with pickles.reading(self._inner.files[name]), self._inner.open(name) as arrays:
            steps = np.diff(np.ravel(arrays[0].load()).astype(float))
        steps = steps[np.isfinite(steps) & (steps > 0)]  # OpenCV gives the last frames the time 0.
        return round(float(np.median(steps)) / 1000, 6) or None if len(steps) else None

    def close(self) -> None:
        self._inner.close()


def grouped(inner: Reader, folder: pathlib.Path) -> Reader:
    """The reader itself, unless most of its videos are really parts of videos."""
    parts = _parts(inner)
    is_part = {v: own for v, own in parts.items() if {*_PAIR} <= {*own} or {_FPS, _TIMES} <= {*own}}
    if 2 * sum(map(len, is_part.values())) <= len(inner.files):
        return inner
    uses = collections.Counter(
        k for own in is_part.values() for k in own if k not in (_FPS, _TIMES)
    )
    if not uses or extracted.read_record(next(iter(inner.files.values()))):
        return inner
    streams = _PAIR if all(key in uses for key in _PAIR) else (uses.most_common(1)[0][0],)
    whole = {video: own for video, own in parts.items() if own.keys() >= {*streams}}
    lone = [own for video, own in parts.items() if video not in whole and own.keys() & {*streams}]
    files = (inner.files[name] for own in lone for name in own.values())
    notices.left_out(folder, files, "for having one stream")
    return Suffixed(inner, whole, streams)


def without_suffix(inner: Reader) -> Reader:
    """For one of two paths: the ids without the _rgb or _flow that all of them end in."""
    parts = _parts(inner)
    for key in _PAIR:
        if len(parts) == len(inner.files) and all(key in own for own in parts.values()):
            return Suffixed(inner, parts, (key,))
    return inner


def _parts(inner: Reader) -> dict[str, dict[str, str]]:
    parts: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for name in inner.files:
        if found := _NAME.fullmatch(name):
            parts[found[1]][found[2].lower()] = name
    return dict(parts)
