"""Loss curves as small multiples, each on its own scale."""

from collections.abc import Mapping, Sequence

import numpy as np

from owtal_jax.core.presentation.report import axes
from owtal_jax.core.presentation.report.markup import Html, caption, clip, tag

MAX_POINTS = 300


def loss_curves(curves: Mapping[str, Sequence[tuple[int, float]]]) -> Html:
    """One chart for each term's (step, value) pairs."""
    charts = (_chart(name, points) for name, points in curves.items() if len(points))
    return tag("div", *charts, class_="multiples")


def _chart(name: str, points: Sequence[tuple[int, float]]) -> Html:
    logged = np.array(sorted(map(tuple, points)), float)
    finite = logged[np.isfinite(logged[:, 1])]
    parts = [tag("figcaption", tag("b", clip(name)), tag("span", f"last {logged[-1, 1]:.4g}"))]
    if len(finite):
        runs = np.array_split(finite, min(len(finite), MAX_POINTS))
        steps, values = np.array([run.mean(axis=0) for run in runs]).T
        x, y = axes.Axis.around([0, *logged[:, 0]]), axes.Axis.around(values, allow_log=True)
        corners = [
            f"{1000 * x.place(step):.0f},{1000 * (1 - y.place(value)):.0f}"
            for step, value in zip(steps, values, strict=True)
        ]
        line = tag("polyline", points=" ".join([corners[0], *corners]))  # A lone point is a dot.
        drawing = tag(
            "svg",
            line,
            viewBox="0 0 1000 1000",
            preserveAspectRatio="none",
            role="img",
            aria_label=f"{clip(name)} by step",
        )
        parts += [
            tag("div", *axes.gridlines(y), drawing, class_="plot"),
            axes.horizontal(x, most=4),
        ]
        if y.log:
            parts.append(caption("The values are on a log axis."))
    if len(finite) > MAX_POINTS:
        parts.append(caption(f"{len(finite):,} values, averaged to {MAX_POINTS} points."))
    if len(finite) < len(logged):
        parts.append(caption(f"Not finite, and not drawn: {len(logged) - len(finite):,}."))
    return tag("figure", *parts)
