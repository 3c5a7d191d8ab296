"""Sentences to search for: one on each line, or a table with a column of them."""

import logging

from owtal_jax.core.annotations import fields, tables
from owtal_jax.core.annotations.formats.query_table import QUERY
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_PLAIN_HEADINGS = ("query", "queries")
_NO_DELIMITER = "\x1f"  # A spreadsheet that saves one column may leave its commas unquoted.

logger = logging.getLogger(__name__)


def read_sentences(path: files.PathLike) -> list[str]:
    """In the file's order, with single spaces."""
    if (cells := _column(path)) is None:
        cells = dict(fields.lines(path))
    for where, cell in cells.items():
        if cell and not any(map(str.isalnum, cell)):
            raise InputError(f"{where}: {cell[:60]!r} has no words. Describe a moment there.")
    if not any(cells.values()):
        raise InputError(f"{path} holds no sentence. Write one on each line.")
    if blank := [where for where, cell in cells.items() if not cell]:
        logger.warning("Rows with no query are skipped: %d, from %s.", len(blank), blank[0])
    return [fields.sentence(cell, where) for where, cell in cells.items() if cell]


def _column(path: files.PathLike) -> dict[str, str] | None:
    """The cells by their places, or None for plain text."""
    file = files.open_path(path)
    sources = tables.Source(file), tables.Source(file, _NO_DELIMITER, min_columns=1)
    is_table = tables.matches(file)
    # A sentence with a comma and a word such as "text" could pass for a header, so those go last.
    for headings in (_PLAIN_HEADINGS, QUERY) if is_table else (_PLAIN_HEADINGS,):
        for source in sources:
            if source.has({"query": headings}):
                table = source.table({"query": headings})
                # One column may be followed by empty ones, which the header then shows too.
                tail = table.header[0].removeprefix(table.header[0].rstrip(",;|"))
                cells = (fields.unescaped(c.removesuffix(tail)) for c in table.column(headings))
                return dict(zip(table.places, cells, strict=True))
    if is_table:
        raise InputError(f"{path} has no header row with a column called query. Add one.")
    return None
