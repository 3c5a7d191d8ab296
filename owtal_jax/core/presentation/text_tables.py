"""Tables of numbers as cells of text, for the terminal and the report."""

from collections.abc import Mapping, Sequence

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
    blocks = [heading]
    for title, header, rows in tables:
        first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)])
            for name, *cells in (header, *rows)
        ]
        blocks.append("\n".join([title, *lines]))
    return "\n\n".join(blocks)
