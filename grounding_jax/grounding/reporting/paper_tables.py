"""The tables and figures of DeNet's paper: the runs that each needs, and the published figures."""

import dataclasses
from collections.abc import Sequence

from owtal_jax.core.paper_tables.layout import Column, Metrics, Row, Table, metric

_CHARADES = "Charades-STA"


def _denet(label: str, paper: Sequence[float] = (), **changes: str) -> Row:
    return Row(
        label,
        {"method": "denet"} | {f"denet.{key}": value for key, value in changes.items()},
        paper,
    )


def _recall_of_five(iou: str) -> Column:
    """The paper scores the centroids; a method that has none is scored on its ranked list."""

    def column(metrics: Metrics) -> float | None:
        return metric("R@5_centroids" if "R@5_centroids" in metrics else "R@5", iou)(metrics)

    return column


def _recalls(*ious: str) -> dict[str, Column]:
    first = {f"R@1, {iou}": metric("R@1", iou) for iou in ious}
    return first | {f"R@5 (centroids), {iou}": _recall_of_five(iou) for iou in ious}


_ABLATION = _recalls("0.5") | {
    "R@(5,5)": metric("R@(5,5)", "0.5"),
    "Rβ@(5,5)": metric("R_beta@(5,5)", "0.5"),
}
_WHOLE = _denet("DeNet", (59.70, 91.24, 56.30, 64.04))

_TABLES = {
    "1": Table(
        "Table 1: recall (%)",
        _CHARADES,
        _recalls("0.5", "0.7"),
        [_denet("DeNet", (59.70, 38.52, 91.24, 66.83))],
    ),
    "2": Table(
        "Table 2: recall (%)",
        "ActivityNet Captions",
        _recalls("0.3", "0.5"),
        [_denet("DeNet", (61.93, 43.79, 86.02, 74.13))],
    ),
    "3": Table(
        "Table 3: distance between answers to two queries",
        _CHARADES,
        {"D_var": metric("D_var")},
        [_denet("DeNet", (0.223,))],
        digits=3,
    ),
    "4": Table(
        "Table 4: variants of the language encoding (%, IoU 0.5)",
        _CHARADES,
        _ABLATION,
        [
            _denet("DeNet w/o PoS", (57.47, 90.90, 52.64, 58.97), decouple="false"),
            _denet("DeNet-Relation", (58.12, 91.34, 54.32, 61.76), gaussian="relation"),
            _denet("DeNet-All", (58.23, 88.76, 46.20, 50.32), gaussian="both"),
            _WHOLE,
        ],
    ),
    "5": Table(
        "Table 5: variants of the temporal regression (%, IoU 0.5)",
        _CHARADES,
        _ABLATION,
        [
            _denet("DeNet-Boundary", (57.88, 89.25, 55.42, 63.14), regress="boundary"),
            _denet("DeNet-Centerness", (57.85, 89.17, 54.40, 62.18), regress="centre_width"),
            _denet("DeNet-Single", (57.45, 89.19, 55.38, 62.95), shared_branch="true"),
            _denet("DeNet w/o min-loss", (58.90, 69.11, 42.18, 50.61), min_loss="false"),
            _WHOLE,
        ],
    ),
    "figure5": Table(
        "Figure 5: training on perturbed boundaries (%, IoU 0.5)",
        _CHARADES,
        _ABLATION,
        [_WHOLE, Row("DeNet, noisy boundaries", {"method": "denet", "data.boundary_noise": "0.5"})],
    ),
    "figure6": Table(
        "Figure 6: the number of temporal blocks (%)",
        _CHARADES,
        _recalls("0.5", "0.7"),
        [_denet(f"{count} blocks", blocks=str(count)) for count in range(1, 7)],
    ),
}

NUMBERS = tuple(_TABLES)


def table(number: str, added: Sequence[str] = ()) -> Table:
    """A table, with rows for the `added` methods after the paper's."""
    more = [Row(method, {"method": method}) for method in dict.fromkeys(added) if method != "denet"]
    return dataclasses.replace(_TABLES[number], rows=[*_TABLES[number].rows, *more])
