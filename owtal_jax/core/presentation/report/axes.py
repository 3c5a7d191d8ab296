"""Axes placed in percent, so that a chart stretches to any screen while its text does not."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from owtal_jax.core.presentation.report.markup import Html, percent, tag


@dataclasses.dataclass(frozen=True)
class Axis:
    """A range with low < high."""

    low: float
    high: float
    log: bool = False

    @staticmethod
    def around(values: Sequence[float] | np.ndarray, allow_log: bool = False) -> "Axis":
        """Spans finite values; logarithmic if allowed and they are positive over two decades."""
        low, high = float(np.min(values)), float(np.max(values))
        if math.isclose(low, high, rel_tol=1e-5, abs_tol=1e-300):
            margin = abs(low) / 10 if abs(low) > 1e-299 else 1.0
            return Axis(low - margin, high + margin)
        return Axis(low, high, log=allow_log and low > 0 and high >= 100 * low)

    def place(self, value: float) -> float:
        """0 at the low end and 1 at the high end."""
        scale = math.log if self.log else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))

    def ticks(self, most: int = 6) -> list[float]:
        """Round values inside the range."""
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            return [10.0**power for power in powers[:: math.ceil(len(powers) / most)]]
        least = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor > least)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [step * multiple for multiple in multiples]


def horizontal(axis: Axis, unit: str = "", most: int = 6) -> Html:
    ticks = (
        tag("span", f"{tick:,g}{unit}", style=f"left:{percent(axis.place(tick))}")
        for tick in axis.ticks(most)
    )
    return tag("div", *ticks, class_="axis")


def gridlines(axis: Axis) -> list[Html]:
    """Labelled lines across a plot, for its vertical axis."""
    return [
        tag("div", tag("span", f"{t:,g}"), class_="grid", style=f"bottom:{percent(axis.place(t))}")
        for t in axis.ticks(5)
    ]
