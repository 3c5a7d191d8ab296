"""The one place where rows become seconds."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float

from owtal_jax.core.errors import InputError

MAX_ROWS = 1_000_000


@dataclasses.dataclass(frozen=True)
class Timebase:
    """Row t covers [t × stride_s, (t + 1) × stride_s), cut off at duration_s."""

    stride_s: float
    duration_s: float

    @classmethod
    def of(
        cls, rows: int, stride_s: float | None, duration_s: float | None, video: str
    ) -> "Timebase":
        """Uses the stride if there is one; otherwise the rows span the duration evenly."""
        for name, value in (("stride", stride_s), ("duration", duration_s)):
            if value is not None and not (math.isfinite(value) and value > 0):
                raise InputError(f"{video}: the {name} is {value}; give a positive time.")
        if stride_s is not None:
            # A duration that ends before the last row starts is not trusted to cut anything off.
            if duration_s is not None and (rows - 1) * stride_s < duration_s < rows * stride_s:
                return cls(stride_s, duration_s)
            return cls(stride_s, rows * stride_s)
        if duration_s is not None:
            return cls(duration_s / rows, duration_s)
        raise InputError(
            f"{video}: its rows cannot be turned into seconds. Give the seconds between rows "
            "(--stride_s, or data.stride_s in training) or the video's duration "
            "(--duration_s, or data.durations in training)."
        )

    def seconds(self, rows: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Times of row boundaries, to the microsecond so that they print and reload exactly."""
        times = np.round(np.asarray(rows, np.float64) * self.stride_s, 6)
        return np.clip(times, 0.0, round(self.duration_s, 6))

    def rows(self, seconds: Float[np.ndarray, "..."]) -> Float[np.ndarray, "..."]:
        """Times as fractional rows, cut to the video."""
        return np.clip(np.asarray(seconds, np.float64), 0.0, self.duration_s) / self.stride_s
