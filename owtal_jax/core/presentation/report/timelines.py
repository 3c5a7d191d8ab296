"""Named lanes of labelled bars on an axis of seconds."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import TypeVar

from owtal_jax.core.presentation.report import axes
from owtal_jax.core.presentation.report.markup import Html, caption, clip, percent, tag

MAX_BARS = 100
MAX_ROWS = 6

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Bar:
    """An interval in a tone: "primary", "accent" or "muted". `detail` shows on hover."""

    start_s: float
    end_s: float
    label: str
    tone: str = "primary"
    detail: str = ""


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items at even steps: a sample that nobody picked."""
    count = min(count, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def timeline(
    title: str, lanes: Mapping[str, Sequence[Bar]], duration_s: float | None, detail: str = ""
) -> Html:
    """Overlapping bars are stacked. A crowded lane keeps its first bars and says so."""
    stacked = {name: _stack(bars) for name, bars in lanes.items()}
    ends = [max(bar.start_s, bar.end_s) for bars in stacked.values() for _, bar in bars]
    axis = axes.Axis(0, max([duration_s or 0, *ends, 0]) or 1)
    cells = []
    for name, bars in stacked.items():
        rows = 1 + max((row for row, _ in bars), default=0)
        drawn = [_draw(row, bar, axis) for row, bar in bars] or [tag("em", "none")]
        cells += [tag("span", name), tag("div", *drawn, class_="lane", style=f"--rows:{rows}")]
    return tag(
        "figure",
        tag("figcaption", tag("b", clip(title)), tag("span", clip(detail))),
        tag("div", *cells, tag("span"), axes.horizontal(axis, " s"), class_="lanes"),
        *(
            caption(f"{name}: {len(stacked[name])} of {len(bars):,} are drawn.")
            for name, bars in lanes.items()
            if len(stacked[name]) < len(bars)
        ),
        class_="timeline",
    )


def _stack(bars: Sequence[Bar]) -> list[tuple[int, Bar]]:
    """Puts each bar in the first row where it touches no other."""
    placed: list[tuple[int, Bar]] = []
    for bar in bars[:MAX_BARS]:
        taken = {row for row, other in placed if _overlap(bar, other)}
        free = [row for row in range(MAX_ROWS) if row not in taken]
        if free and math.isfinite(bar.start_s + bar.end_s):
            placed.append((free[0], bar))
    return placed


def _overlap(one: Bar, other: Bar) -> bool:
    (a, b), (c, d) = _span(one), _span(other)
    return a == c or (a < d and c < b)


def _span(bar: Bar) -> tuple[float, float]:
    """Public annotations hold reversed and negative times."""
    start, end = sorted((bar.start_s, bar.end_s))
    return max(start, 0), max(end, 0)


def _draw(row: int, bar: Bar, axis: axes.Axis) -> Html:
    left, right = map(axis.place, _span(bar))
    hover = (clip(bar.label), f"{bar.start_s:.1f}–{bar.end_s:.1f} s", clip(bar.detail))
    return tag(
        "div",
        clip(bar.label),
        class_=f"bar {bar.tone}",
        style=f"left:{percent(left)};width:{percent(right - left)};--row:{row}",
        title=", ".join(filter(None, hover)),
    )
