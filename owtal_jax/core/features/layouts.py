"""Arrays that are not stored as (rows, channels): ten crops of each row, or channels first."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from owtal_jax.core.errors import InputError
from owtal_jax.core.features.formats import notices
from owtal_jax.core.features.formats.arrays import MAX_BYTES, LazyArray

CROPS = 10

Placed = tuple[LazyArray, str]  # An array, and where it is.
Size = tuple[int, int]
Turns = tuple[bool, ...]  # For each of a video's streams, whether it is stored channels first.


class Layout:
    """Puts each video's arrays as (rows, channels).

    Args:
        name: Where the videos are, for messages.
        peers: Gives the arrays of some videos there, which decide what one shape leaves open.
        width: The channels of a video's streams together. Without it, nothing is turned.
    """

    def __init__(
        self,
        name: str,
        peers: Callable[[], Iterable[Sequence[LazyArray]]] = tuple,
        width: int | None = None,
    ) -> None:
        self._name, self._peers, self.width = name, functools.cache(lambda: list(peers())), width

    def arrange(self, stored: Sequence[Placed]) -> list[Placed]:
        """One video's streams."""
        streams = [(self._without_crops(array, where), where) for array, where in stored]
        if self.width is None:
            return streams
        sizes = [array.size(where) for array, where in streams]
        for at, turn in enumerate(self._turns(sizes, streams[0][1])):
            if turn:
                array, where = streams[at]
                streams[at] = _turned(array, where), where
                notices.once(
                    (self._name, "turned"),
                    f"{where} has shape {sizes[at]}, which is (channels, rows), as videos have "
                    f"{self.width} channels here. It is turned, as are any others like it.",
                )
        return streams

    def _without_crops(self, array: LazyArray, where: str) -> LazyArray:
        shape = array.axes if len(array.axes) == 3 else array.shape
        if len(shape) != 3 or CROPS not in shape[:2] or 0 in shape:
            return array
        if (axis := _crop_axis(array)) is None:  # Ten rows, or one.
            others = {_crop_axis(other) for arrays in self._peers() for other in arrays} - {None}
            axis = others.pop() if len(others) == 1 else None
        if axis is None and shape[:2] == (CROPS, CROPS):
            raise InputError(
                f"{where} has shape {shape}, in which rows and ten crops cannot be told apart. "
                "Average the crops, or give its folder, if that has other videos."
            )
        if axis is None or shape[axis] != CROPS:
            return array
        if math.prod(shape) * array.dtype.itemsize > MAX_BYTES:
            raise InputError(f"{where} is over {MAX_BYTES >> 30} GiB. Average its crops.")
        notices.once(
            (self._name, "crops"),
            f"{where} has shape {shape}, which is taken for ten crops of each row. They are "
            "averaged, as in any others like it.",
        )
        return LazyArray(
            (shape[1 - axis], shape[2]),
            array.dtype,
            lambda: array.load().reshape(shape).mean(axis, np.float64),
        )

    def _turns(self, sizes: Sequence[Size], where: str) -> Turns:
        assert self.width
        turns = _ways(sizes).get(self.width, ())
        if any(turns):
            # Beside others of its width, it is a video of other features with a chance length.
            alike = (other for other in self._peer_sizes if _width(other) == _width(sizes))
            return turns if all(self.width in _ways(other) for other in alike) else ()
        if not turns or not _is_square(sizes):
            return turns
        ways = {_ways(other).get(self.width) for other in self._peer_sizes if not _is_square(other)}
        if len(usual := [way for way in ways if way and len(way) == len(sizes)]) > 1:
            raise InputError(
                f"{where} has as many rows as channels, among videos that are stored both ways. "
                "Save them all as (rows, channels)."
            )
        return usual[0] if usual else turns

    @functools.cached_property
    def _peer_sizes(self) -> list[list[Size]]:
        sizes = []
        for arrays in self._peers():
            with contextlib.suppress(InputError):  # A bad video is reported when it is read.
                sizes.append([self._without_crops(a, self._name).size("") for a in arrays])
        return sizes


def common_width(videos: Sequence[Sequence[Size]]) -> int | None:
    """The one number of channels that every video has, one way round or the other, if certain."""
    shared = set.intersection(*(set(_ways(sizes)) for sizes in videos))
    if len(shared) != 1:
        return None
    width, stored = shared.pop(), set(map(_width, videos))
    # Videos of one length from two extractors also share an axis, so it takes more to turn all.
    return width if width in stored or len(stored) > 2 else None


def _ways(sizes: Sequence[Size]) -> dict[int, Turns]:
    """Each width that these streams can have, and how. Streams have the same rows, within one."""
    ways: dict[int, Turns] = {}
    for turns in itertools.product((False, True), repeat=len(sizes)):
        seen = [size[::-1] if turn else size for size, turn in zip(sizes, turns, strict=True)]
        if not any(turns) or max(rows for rows, _ in seen) - min(rows for rows, _ in seen) <= 1:
            ways.setdefault(_width(seen), turns)
    return ways


def _width(sizes: Sequence[Size]) -> int:
    return sum(channels for _, channels in sizes)


def _is_square(sizes: Sequence[Size]) -> bool:
    return all(rows == channels for rows, channels in sizes)


def _crop_axis(array: LazyArray) -> int | None:
    axes = array.axes
    return axes.index(CROPS) if len(axes) == 3 and axes[:2].count(CROPS) == 1 else None


def _turned(array: LazyArray, where: str) -> LazyArray:
    size = array.size(where)
    return LazyArray(size[::-1], array.dtype, lambda: array.load().reshape(size).T)
