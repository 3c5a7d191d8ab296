"""The tables and figures of DeNet's paper, which paper_tables.toml lists."""

import tomllib
from collections.abc import Sequence
from importlib import resources

from owtal_jax.core.experiments.layout import Column, Row, Table, metric

_TABLES = tomllib.loads((resources.files(__package__) / "paper_tables.toml").read_text("utf-8"))

NUMBERS = tuple(_TABLES)


def table(number: str, added: Sequence[str] = ()) -> Table:
    """A table, with rows for the `added` methods after the paper's."""
    entry = _TABLES[number]
    columns = {name: _column(*path) for name, path in entry["columns"].items()}
    rows = [
        Row(row["label"], {"method": "denet"} | row.get("changes", {}), tuple(row.get("paper", ())))
        for row in entry["rows"]
    ]
    rows += [Row(name, {"method": name}) for name in dict.fromkeys(added) if name != "denet"]
    return Table(**entry | {"columns": columns, "rows": rows})


def _column(name: str, *keys: str) -> Column:
    """The paper scores the centroids; a method that has none is scored on its ranked list."""
    ranked = name.removesuffix("_centroids")
    return lambda metrics: metric(name if name in metrics else ranked, *keys)(metrics)
