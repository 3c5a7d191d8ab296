"""Tables as text: aligned for the terminal, or as CSV for a spreadsheet."""

import codecs
import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from owtal_jax.core.annotations import fields

# The title, header and rows. The first column names the rows.
Table = tuple[str, list[str], list[list[str]]]


def number_table(
    title: str, corner: str, rows: Mapping[str, Mapping[str, float | None]], digits: int = 2
) -> Table:
    """The first row's keys head the columns."""
    body = [
        [name, *("n/a" if value is None else f"{value:.{digits}f}" for value in row.values())]
        for name, row in rows.items()
    ]
    return title, [corner, *next(iter(rows.values()))], body


def format_tables(heading: str, tables: Sequence[Table]) -> str:
    """The tables as aligned text, below a heading."""
    # The header goes in as a row, because tabulate widens a column around a header.
    blocks = (f"{title}\n{align([header, *rows])}" for title, header, rows in tables)
    return "\n\n".join([heading, *blocks])


def align(rows: Sequence[Sequence[str]], style: str = "plain", header: Sequence[str] = ()) -> str:
    """Names to the left and figures to the right, each as written, in one of tabulate's styles."""
    from tabulate import tabulate  # Slow to import, and most commands print no table.

    sides = ["left", *["right"] * (len(rows[0]) - 1)]
    return tabulate(rows, header, style, colalign=sides, disable_numparse=True)


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    escaped = (
        [fields.escaped(c) if isinstance(c, str) else c for c in row] for row in (header, *rows)
    )
    csv.writer(buffer := io.StringIO()).writerows(escaped)
    return buffer.getvalue()


def csv_bytes(text: str) -> bytes:
    """Without the byte-order mark, Excel reads UTF-8 as its local code page."""
    return (b"" if text.isascii() else codecs.BOM_UTF8) + text.encode(errors="replace")
