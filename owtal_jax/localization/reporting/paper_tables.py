"""The tables of CELL's paper, which paper_tables.toml lists."""

import statistics
import tomllib
from collections.abc import Sequence
from importlib import resources

from owtal_jax.core.experiments.layout import Column, Metrics, Row, Table, metric
from owtal_jax.localization import models

_PAPER = tomllib.loads((resources.files(__package__) / "paper_tables.toml").read_text("utf-8"))
_BACKBONES, _METHODS = _PAPER["names"]["backbones"], _PAPER["names"]["methods"]

NUMBERS = tuple(_PAPER["tables"])


def table(number: str, added: Sequence[str] = ()) -> Table:
    """A table, with rows for the `added` methods after the paper's."""
    entry = _PAPER["tables"][number]
    columns = {
        name: metric(*column["path"]) if "path" in column else _mean(**column)
        for name, column in entry["columns"].items()
    }
    rows: dict[str, Row] = {}
    for backbone, listed in entry["rows"].items():
        for row in [_row(backbone, **own) for own in listed] + [_row(backbone, m) for m in added]:
            rows.setdefault(row.label, row)
    return Table(**entry | {"columns": columns, "rows": list(rows.values())})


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
    label = label or f"{_BACKBONES.get(backbone, backbone)} + {_METHODS.get(method, method)}"
    return Row(label, overrides, tuple(paper), kind.trains_as and f"{backbone} {kind.trains_as}")


def _mean(mean: str, top_k: str | None = None, up_to: float = 1.0) -> Column:
    def column(metrics: Metrics) -> float | None:
        row = (metrics["top_k"][top_k] if top_k else metrics).get(mean, {})
        values = [value for tiou, value in row.items() if tiou != "avg" and float(tiou) <= up_to]
        return statistics.fmean(values) if values and None not in values else None

    return column
