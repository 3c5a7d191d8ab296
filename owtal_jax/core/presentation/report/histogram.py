"""A histogram with a panel for each group, on one axis, and a threshold across them."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from owtal_jax.core.presentation.report import axes
from owtal_jax.core.presentation.report.markup import Html, caption, percent, tag

BINS = 40


@dataclasses.dataclass(frozen=True)
class Group:
    """Values drawn in one tone: "primary", "accent" or "muted"."""

    name: str
    values: Sequence[float]
    tone: str = "primary"


def histogram(
    groups: Sequence[Group], quantity: str, threshold: float | None = None, symbol: str = "τ"
) -> Html:
    """Counts each group's finite values, of which there must be at least one in all."""
    finite = [[value for value in group.values if math.isfinite(value)] for group in groups]
    marked = [threshold] if threshold is not None and math.isfinite(threshold) else []
    axis = axes.Axis.around(np.concatenate([*finite, marked]), allow_log=True)
    edges = (np.geomspace if axis.log else np.linspace)(axis.low, axis.high, BINS + 1)
    lines = [tag("div", class_="threshold", style=f"left:{percent(axis.place(t))}") for t in marked]
    parts = []
    for group, values in zip(groups, finite, strict=True):
        if not group.values:
            continue
        summary = f"{len(group.values):,} in all"
        if threshold is not None:
            summary += f", {sum(value > threshold for value in group.values):,} above {symbol}"
        if len(values) < len(group.values):
            summary += f", {len(group.values) - len(values):,} not finite"
        parts += [
            tag("figcaption", tag("b", group.name), tag("span", summary)),
            tag("div", *_columns(values, edges, group.tone), *lines, class_="plot short"),
        ]
    key = quantity + (", on a log axis." if axis.log else ".")
    key += "".join(f" The dashed line is {symbol} = {t:.4g}." for t in marked)
    return tag("figure", *parts, axes.horizontal(axis), caption(key))


def _columns(values: Sequence[float], edges: np.ndarray, tone: str) -> list[Html]:
    counts, _ = np.histogram(values, edges)
    y = axes.Axis(0, max(int(counts.max()), 4))  # At least 4 keeps the ticks whole.
    columns = [
        tag(
            "div",
            class_=f"column {tone}",
            style=f"left:{percent(at / BINS)};width:{percent(1 / BINS)};"
            f"height:{percent(y.place(count))}",
            title=f"{count:,} from {edges[at]:.3g} to {edges[at + 1]:.3g}",
        )
        for at, count in enumerate(counts.tolist())
        if count
    ]
    return [*axes.gridlines(y), *columns]
