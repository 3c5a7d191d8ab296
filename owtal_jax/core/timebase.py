"""The one place where rows become seconds."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float

from owtal_jax.core.errors import InputError

MAX_ROWS = 1_000_000


def is_same_stride(one_s: float, other_s: float) -> bool:
    """Allows for rounded timestamps, and for 29.97 frames a second against 30."""
    return math.isclose(one_s, other_s, rel_tol=0.01)


@dataclasses.dataclass(frozen=True)
class Timebase:
    """Row t lasts stride_s from offset_s + t × stride_s, cut off at the video's end, duration_s."""

    stride_s: float
    duration_s: float
    offset_s: float = 0.0

    @classmethod
    def of(
        cls,
        rows: int,
        stride_s: float | None,
        duration_s: float | None,
        video: str,
        offset_s: float = 0.0,
    ) -> "Timebase":
        """Uses the stride if there is one; otherwise the rows span offset to duration evenly."""
        for name, value in (("stride", stride_s), ("duration", duration_s)):
            if value is not None and not (math.isfinite(value) and value > 0):
                raise InputError(f"{video}: the {name} is {value}; give a positive time.")
        if not (math.isfinite(offset_s) and offset_s >= 0):
            raise InputError(f"{video}: the offset is {offset_s}; give a time of 0 or more.")
        if stride_s is not None:
            last_s, end_s = offset_s + (rows - 1) * stride_s, offset_s + rows * stride_s
            # A duration that ends before the last row starts is not trusted to cut anything off.
            is_cut = duration_s is not None and last_s < duration_s < end_s
            return cls(stride_s, duration_s if duration_s and is_cut else end_s, offset_s)
        if duration_s is not None:
            if duration_s <= offset_s:
                raise InputError(
                    f"{video} lasts {duration_s:g} s, so its rows cannot start at {offset_s:g} s. "
                    "Give a smaller offset (--offset_s, or data.offset_s in training)."
                )
            return cls((duration_s - offset_s) / rows, duration_s, offset_s)
        raise InputError(
            f"{video}: its rows cannot be turned into seconds. Give the seconds between rows "
            "(--stride_s, or data.stride_s in training) or the video's duration "
            "(--duration_s, or data.durations in training)."
        )

    def seconds(self, rows: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Times of row boundaries, to the microsecond so that they print and reload exactly."""
        times = np.round(np.asarray(rows, np.float64) * self.stride_s + self.offset_s, 6)
        return np.clip(times, round(self.offset_s, 6), round(self.duration_s, 6))

    def rows(self, seconds: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Times as fractional rows, cut to those that there are."""
        times = np.clip(np.asarray(seconds, np.float64), self.offset_s, self.duration_s)
        return (times - self.offset_s) / self.stride_s

    def shares(self, seconds: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Times from 0, where the rows start, to 1, where they end."""
        return np.clip((seconds - self.offset_s) / (self.duration_s - self.offset_s), 0, 1)
