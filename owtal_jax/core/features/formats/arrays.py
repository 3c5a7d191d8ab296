"""What every format gives: a reader of videos by id, and each video's checked rows."""

import abc
import contextlib
import dataclasses
import math
import pathlib
from collections.abc import Callable, Collection, Mapping

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from owtal_jax.core.errors import EmptyVideoError, InputError
from owtal_jax.core.timebase import MAX_ROWS

MAX_BYTES = 8 << 30

_USUAL_KEYS = ("features", "feats", "feature", "feat", "data", "arr_0")


@dataclasses.dataclass(frozen=True)
class LazyArray:
    """An array whose header is known and whose data is not yet read."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]

    @property
    def axes(self) -> tuple[int, ...]:
        """The shape without unit axes, as far as that leaves two."""
        if len(self.shape) <= 2:
            return self.shape
        axes = tuple(length for length in self.shape if length != 1)
        return (1,) * (2 - len(axes)) + axes

    def size(self, where: str) -> tuple[int, int]:
        """Rows and channels once unit axes are dropped; refuses what cannot be features."""
        if self.dtype.kind not in "biuf":
            raise InputError(f"{where} holds {self.dtype} values. Save an array of real numbers.")
        if (axes := self.axes)[:1] == (0,):
            raise EmptyVideoError(f"{where} has no rows. Extract it again or leave the video out.")
        if len(axes) != 2 or min(axes) < 1:
            raise InputError(f"{where} has shape {self.shape}. Save it as (rows, channels).")
        if axes[0] > MAX_ROWS or math.prod(axes) * self.dtype.itemsize > MAX_BYTES:
            raise InputError(
                f"{where} declares shape {self.shape}; the limits are {MAX_ROWS:,} rows and "
                f"{MAX_BYTES >> 30} GiB. Split the video or use a longer stride."
            )
        return axes[0], axes[1]

    def read(self, where: str) -> Float[np.ndarray, "T D"]:
        size = self.size(where)
        is_half = self.dtype.kind == "f" and self.dtype.itemsize == 2
        with np.errstate(over="ignore"):  # Overflow gives infinity, which is reported below.
            rows = np.ascontiguousarray(self.load().reshape(size), "f2" if is_half else "f4")
        if not (is_finite := np.isfinite(rows).all(axis=1)).all():
            raise InputError(
                f"{where} has NaN or infinite values, first in row {is_finite.argmin()}. "
                "Extract its features again."
            )
        return rows


class Reader(abc.ABC):
    """The videos under one path.

    Attributes:
        files: The file that holds each video, by id.
        index_files: Other files that decide which rows an id gets.
        aliases: Other names for ids, which annotations may use.
    """

    files: Mapping[str, pathlib.Path]
    index_files: tuple[pathlib.Path, ...] = ()
    aliases: Mapping[str, str] = {}

    @abc.abstractmethod
    def open(self, video_id: str) -> contextlib.AbstractContextManager[list[LazyArray]]:
        """The video's array, or its RGB and flow arrays."""

    def behind(self, video_id: str) -> list[pathlib.Path]:
        """All the files that are the video's."""
        return [self.files[video_id]]

    def stride_s(self, video_id: str) -> float | None:
        """The seconds between the video's rows, if its files say."""
        return None

    def close(self) -> None:  # noqa: B027
        """Frees what stays open between reads."""


def as_lazy(array: ArrayLike, where: str) -> LazyArray:
    try:
        values = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise InputError(f"{where} is not an array of (rows, channels): {error}") from error
    return LazyArray(values.shape, values.dtype, lambda: values)


def feature_keys(keys: Collection[str]) -> tuple[str, ...]:
    """Those of a video's named arrays that are its features by their name, RGB first."""
    by_folded = {key.casefold(): key for key in keys}
    if "rgb" in by_folded and "flow" in by_folded:
        return by_folded["rgb"], by_folded["flow"]
    if usual := [by_folded[key] for key in _USUAL_KEYS if key in by_folded]:
        return (usual[0],)
    suffixed = [key for key in keys if key.casefold().endswith(("_features", "_feats"))]
    return (suffixed[0],) if len(suffixed) == 1 else ()
