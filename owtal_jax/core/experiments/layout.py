"""What an experiment asks for: rows of settings, and columns of scores."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

DEFAULT_SEEDS = 3

Metrics = Mapping[str, Any]
Column = Callable[[Metrics], float | None]


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    """Settings to train with, and the paper's figure in each column, if it gives them.

    Attributes:
        shares: Rows that have the same text here train to the same weights, so only one trains.
        name: Of its folder, if that is not to follow from the settings.
    """

    label: str
    overrides: Mapping[str, str]
    paper: Sequence[float] = ()
    shares: str | None = None
    name: str = ""

    @property
    def folder(self) -> str:
        """Follows from the settings, so that tables share the runs they have in common."""
        parts = [
            value if "." not in key else f"{key.rpartition('.')[2]}={value}"
            for key, value in self.overrides.items()
        ]
        return self.name or re.sub(r"[^\w=.-]", "_", "-".join(parts))


@dataclasses.dataclass(frozen=True)
class Table:
    """`overrides` apply to every row. The paper's figures are of `paper_data` and its recipe."""

    title: str
    paper_data: str
    columns: Mapping[str, Column]
    rows: Sequence[Row]
    overrides: Mapping[str, str] = dataclasses.field(default_factory=dict)
    digits: int = 1
    paper_recipe: str = ""

    def alone(self) -> "Table":
        """Without the paper's figures."""
        return dataclasses.replace(self, rows=[dataclasses.replace(r, paper=()) for r in self.rows])

    def trainings(self, splits: int, seeds: int = DEFAULT_SEEDS) -> int:
        return len({row.shares or row.folder for row in self.rows}) * splits * seeds


def metric(*keys: str) -> Column:
    """The column at this path in metrics.json."""

    def look_up(metrics: Any) -> float | None:
        for key in keys:
            metrics = (metrics or {}).get(key)
        return metrics

    return look_up
