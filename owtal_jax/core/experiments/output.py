"""A table's results as Markdown, CSV and LaTeX."""

import dataclasses
import re
import statistics
from collections.abc import Mapping, Sequence

from etils import epath
from tabulate import tabulate

from owtal_jax.core.experiments.layout import Metrics, Row, Table
from owtal_jax.core.presentation.text import align, csv_text
from owtal_jax.core.storage import files

Grid = Sequence[Sequence[Metrics | None]]  # By seed, then by split; None for an unfinished run.

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "β": r"$\beta$",
    "×": r"$\times$",
}


@dataclasses.dataclass(frozen=True)
class Cell:
    mean: float | None
    deviation: float | None
    paper: float | None

    @classmethod
    def of(cls, samples: Sequence[float], paper: float | None = None) -> "Cell":
        deviation = statistics.stdev(samples) if len(samples) > 1 else None
        return cls(statistics.fmean(samples) if samples else None, deviation, paper)

    def text(self, digits: int) -> str:
        text = "n/a" if self.mean is None else f"{self.mean:.{digits}f}"
        if self.deviation is not None:
            text += f" ± {self.deviation:.{digits}f}"
        return text if self.paper is None else f"{text} ({self.paper:g})"


def _cells(table: Table, row: Row, grid: Grid) -> list[Cell]:
    cells = []
    for index, column in enumerate(table.columns.values()):
        paper = row.paper[index] if row.paper else None
        values = [[v for run in seed if run and (v := column(run)) is not None] for seed in grid]
        samples = values[0] if len(values) == 1 else [statistics.fmean(v) for v in values if v]
        is_whole = list(map(len, values)) == list(map(len, grid))
        cells.append(Cell.of(samples if is_whole else [], paper))
    return cells


def write_table(
    stem: epath.Path, table: Table, results: Mapping[str, Grid], origin: str, notes: Sequence[str]
) -> str:
    """Writes stem.md, stem.csv and stem.tex from each row's runs, and returns the Markdown."""
    cells = {row.label: _cells(table, row, results[row.label]) for row in table.rows}
    grid = results[table.rows[0].label]
    spread = "seeds" if len(grid) > 1 else "splits" if len(grid[0]) > 1 else ""
    caption = f"{table.title}, measured on {origin}. "
    caption += f"Mean of {len(grid[0])} split(s) × {len(grid)} seed(s)"
    caption += f", ± the standard deviation over {spread}." if spread else "."
    if any(row.paper for row in table.rows):
        caption += f" In brackets: the paper's figure, on {table.paper_data}."
    caption = " ".join([caption, *notes])
    rows = [["", *table.columns]]
    rows += [[label, *(cell.text(table.digits) for cell in row)] for label, row in cells.items()]

    # Cells are escaped here because tabulate leaves "|" in Markdown, and "±" and "β" in LaTeX.
    header, *body = (list(map(_markdown, row)) for row in rows)
    unpadded = tabulate(body, header, "github", stralign=None, disable_numparse=True)
    markdown = f"{_markdown(caption)}\n\n{unpadded}\n"
    files.write_text(f"{stem}.md", markdown)
    long = [
        [label, name, *dataclasses.astuple(cell)]
        for label, row in cells.items()
        for name, cell in zip(table.columns, row, strict=True)
    ]
    files.write_text(f"{stem}.csv", csv_text(["row", "column", "mean", "deviation", "paper"], long))
    files.write_text(f"{stem}.tex", latex_table(caption, rows))
    return markdown


def latex_table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    header, *body = (list(map(_latex, row)) for row in rows)
    # After a line's end, a bracket or star would be read as its argument.
    body = [[re.sub(r"^(?=[\[*])", "{}", first), *rest] for first, *rest in body]
    tabular = align(body, "latex_raw", header)
    return f"\\begin{{table}}\n\\caption{{{_latex(caption)}}}\n{tabular}\n\\end{{table}}\n"


def _markdown(text: str) -> str:
    return re.sub(r"[\\|*_<>`\[\]]", r"\\\g<0>", text)


def _latex(text: str) -> str:
    return re.sub(r"[\\~^±β×&%$#_{}]", lambda found: _LATEX.get(found[0], "\\" + found[0]), text)
