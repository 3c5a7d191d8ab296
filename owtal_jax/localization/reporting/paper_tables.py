"""The tables of CELL's paper: the runs that each needs, and the published figures."""

import statistics
from collections.abc import Mapping, Sequence

from owtal_jax.core.paper_tables.layout import Column, Metrics, Row, Table, metric
from owtal_jax.localization import models

_BACKBONES = {"asmloc": "ASM-Loc", "co2net": "CO2-Net"}
_METHODS = {
    "trivial": "Trivial",
    "softmax": "SoftMax",
    "openmax": "OpenMax",
    "arpl": "ARPL",
    "edl": "EDL",
    "cell": "CELL",
}
_LIMITS = ("5", "10", "20", "50", "100", "All")
_THUMOS = {"evaluation.tiou": "0.1,0.2,0.3,0.4,0.5,0.6,0.7", "evaluation.top_k": "5,10,20,50,100"}
_ACTIVITYNET = {
    "evaluation.tiou": ",".join(str(n / 20) for n in range(10, 20)),
    "evaluation.top_k": "1,3,5",
}

# For each limit, the mean over tIoU 0.1-0.5 and then over 0.1-0.7.
_TABLE_1 = {
    ("asmloc", "trivial"): (4.3, 3.5, 7.8, 6.3, 13.3, 10.7, 21.1, 16.9, 26.1, 20.9, 29.5, 23.6),
    ("asmloc", "softmax"): (10.9, 8.9, 16.9, 13.5, 23.4, 18.7, 28.8, 23.0, 29.8, 23.8, 30.1, 24.0),
    ("asmloc", "openmax"): (10.1, 8.1, 15.3, 12.1, 21.2, 16.7, 26.1, 20.6, 27.3, 21.5, 27.6, 21.7),
    ("asmloc", "arpl"): (10.0, 8.2, 16.4, 13.4, 23.6, 19.3, 30.4, 24.8, 32.0, 26.0, 32.4, 26.4),
    ("asmloc", "edl"): (11.3, 9.2, 17.4, 14.0, 24.2, 19.4, 30.5, 24.3, 31.9, 25.4, 32.2, 25.7),
    ("asmloc", "cell"): (11.2, 9.3, 18.0, 14.6, 25.5, 20.7, 32.4, 26.4, 34.1, 27.8, 34.7, 28.1),
    ("co2net", "trivial"): (5.5, 4.4, 9.5, 7.7, 16.7, 13.5, 25.9, 20.9, 30.9, 25.0, 34.4, 27.9),
    ("co2net", "softmax"): (11.3, 9.1, 17.8, 14.3, 25.1, 20.2, 32.2, 26.0, 33.7, 27.3, 34.2, 27.8),
    ("co2net", "openmax"): (10.3, 8.4, 16.3, 13.2, 23.0, 18.6, 29.1, 23.5, 30.4, 24.7, 30.8, 25.0),
    ("co2net", "arpl"): (11.6, 9.5, 18.3, 14.9, 25.7, 20.9, 33.3, 27.1, 35.1, 28.7, 35.7, 29.2),
    ("co2net", "edl"): (11.2, 9.1, 17.6, 14.3, 24.8, 20.0, 32.2, 26.0, 34.0, 27.5, 34.6, 28.1),
    ("co2net", "cell"): (12.6, 10.3, 20.1, 16.4, 28.1, 23.0, 36.9, 30.3, 38.9, 31.8, 39.5, 32.3),
}
# For each limit, known and then unknown; last, the video-level accuracy.
_TABLE_2 = {
    "trivial": (4.4, 4.4, 7.8, 7.6, 15.1, 11.9, 23.8, 18.0, 30.5, 19.4, 36.2, 19.6, 28.1),
    "softmax": (12.6, 5.6, 19.3, 9.3, 26.4, 13.9, 32.7, 19.2, 34.5, 20.0, 35.6, 20.0, 71.2),
    "openmax": (11.9, 4.9, 18.4, 8.0, 25.1, 12.0, 31.0, 16.1, 32.7, 16.7, 33.6, 16.5, 70.5),
    "arpl": (12.3, 6.7, 19.4, 10.4, 26.6, 15.2, 32.6, 21.7, 34.6, 22.7, 35.8, 22.6, 73.0),
    "edl": (12.4, 5.7, 19.1, 9.4, 26.3, 13.8, 32.7, 19.4, 34.8, 20.2, 35.9, 20.3, 70.9),
    "cell": (13.3, 7.3, 20.5, 12.2, 27.6, 18.3, 34.0, 26.6, 35.9, 27.6, 36.8, 27.8, 74.9),
}
_TABLE_3 = {"edl": (87.37, 67.11, 44.47, 63.56), "cell": (68.86, 74.62, 54.25, 69.81)}
_TABLE_4 = {
    "softmax": (12.7, 13.2, 13.5, 13.5, 86.37),
    "openmax": (12.0, 12.6, 12.8, 12.9, 81.74),
    "arpl": (17.0, 17.6, 17.8, 18.0, 96.81),
    "edl": (16.0, 16.7, 16.9, 17.0, 93.38),
    "cell": (17.9, 18.4, 18.6, 18.9, 97.83),
}
# The paper's first row equals its SoftMax row, though by its description it is EDL. Both are run.
_TABLE_5: tuple[tuple[str, str, tuple[str, ...], tuple[float, ...]], ...] = (
    ("None (SoftMax)", "softmax", (), (14.3, 20.2, 26.0, 27.8)),
    ("None (EDL)", "edl", (), (14.3, 20.2, 26.0, 27.8)),
    ("MEP", "cell", ("kbpl",), (15.3, 21.2, 26.9, 29.0)),
    ("KBPL", "cell", ("mep", "adaptor"), (15.2, 21.1, 26.9, 29.2)),
    ("MEP + KBPL", "cell", ("adaptor",), (16.0, 22.4, 29.4, 31.6)),
    ("MEP + KBPL + UA", "cell", (), (16.4, 23.0, 30.3, 32.3)),
)

NUMBERS = ("1", "2", "3", "4", "5")


def _row(
    backbone: str,
    method: str,
    paper: Sequence[float] = (),
    label: str = "",
    off: Sequence[str] = (),
) -> Row:
    kind = models.METHODS.configured(method)
    if kind.default_backbone not in _BACKBONES:
        backbone = kind.default_backbone
    overrides = {"backbone": backbone, "method": method} | {f"cell.{part}": "false" for part in off}
    trains_as = kind.trains_as
    label = label or f"{_BACKBONES.get(backbone, backbone)} + {_METHODS.get(method, method)}"
    return Row(label, overrides, paper, trains_as and f"{backbone} {trains_as}")


def _mean(name: str, limit: str, up_to: float = 1.0) -> Column:
    def column(metrics: Metrics) -> float | None:
        row = (metrics if limit == "All" else metrics["top_k"][limit]).get(name, {})
        values = [value for tiou, value in row.items() if tiou != "avg" and float(tiou) <= up_to]
        return statistics.fmean(values) if values and None not in values else None

    return column


def _top(limit: str) -> str:
    return limit if limit == "All" else f"Top-{limit}"


def table(number: str, added: Sequence[str] = ()) -> Table:
    """A table, with rows for the `added` methods after the paper's."""
    accuracy = {"v-Acc": metric("video", "accuracy")}

    def rows(backbone: str, paper: Mapping[str, Sequence[float]]) -> list[Row]:
        return [
            _row(backbone, method, paper.get(method, ()))
            for method in dict.fromkeys([*paper, *added])
        ]

    if number == "1":
        columns = {f"{_top(k)}, 0.1-{t}": _mean("mAP", k, t) for k in _LIMITS for t in (0.5, 0.7)}
        listed = [row for b in _BACKBONES for row in rows(b, {m: _TABLE_1[b, m] for m in _METHODS})]
        listed = list({row.label: row for row in listed}.values())
        return Table(
            "Table 1: mAP (%), the mean of known and unknown", "THUMOS-14", columns, listed, _THUMOS
        )
    if number == "2":
        kinds = {"known": "known_mAP", "unknown": "unknown_AP"}
        columns = {f"{_top(k)}, {kind}": _mean(kinds[kind], k) for k in _LIMITS for kind in kinds}
        title = "Table 2: known and unknown mAP (%) over tIoU 0.1-0.7"
        return Table(title, "THUMOS-14", columns | accuracy, rows("co2net", _TABLE_2), _THUMOS)
    if number == "3":
        columns = {
            name: metric("open_set", name, "0.3") for name in ("FAR@95", "AUROC", "AUPR", "OSDR")
        }
        title = "Table 3: known against unknown detections (%) at tIoU 0.3"
        return Table(title, "THUMOS-14", columns, rows("co2net", _TABLE_3), _THUMOS)
    if number == "4":
        columns = {_top(k): _mean("mAP", k) for k in ("1", "3", "5", "All")}
        title = "Table 4: mAP (%) over tIoU 0.5-0.95"
        return Table(
            title, "ActivityNet-1.3", columns | accuracy, rows("asmloc", _TABLE_4), _ACTIVITYNET
        )
    columns = {_top(k): _mean("mAP", k) for k in ("10", "20", "50", "All")}
    listed = [_row("co2net", method, paper, label, off) for label, method, off, paper in _TABLE_5]
    title = "Table 5: mAP (%) over tIoU 0.1-0.7 with parts of CELL"
    return Table(title, "THUMOS-14", columns, listed + rows("co2net", {}), _THUMOS)
