"""Sentences to search for: one on each line, or a table with a column of them."""

import logging
import re
from collections.abc import Sequence

from etils import epath

from owtal_jax.core.annotations import fields
from owtal_jax.core.annotations.table import reader, workbooks
from owtal_jax.core.annotations.table.grid import Grid, read_grid
from owtal_jax.core.errors import InputError
from owtal_jax.core.storage import files

_PLAIN_HEADINGS = ("query", "queries")
_HEADINGS = ("sentence", "caption", "description", "text", "narration")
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
    is_table = file.suffix.lower() in reader.SUFFIXES or workbooks.is_workbook(file)
    # A sentence with a comma and a word such as "text" could pass for a header, so those go last.
    for headings in (_PLAIN_HEADINGS, _HEADINGS) if is_table else (_PLAIN_HEADINGS,):
        for delimiters, fewest in ((",;\t|", 2), (_NO_DELIMITER, 1)):
            if (table := _headed(file, headings, delimiters)) and sum(
                map(bool, table.header)
            ) >= fewest:
                # One column may be followed by empty ones, which the header then shows too.
                tail = table.header[0].removeprefix(table.header[0].rstrip(",;|"))
                cells = (fields.unescaped(c.removesuffix(tail)) for c in table.column(headings))
                return dict(zip(table.places, cells, strict=True))
    if is_table:
        raise InputError(f"{path} has no header row with a column called query. Add one.")
    return None


def _headed(file: epath.Path, headings: Sequence[str], delimiters: str) -> Grid | None:
    try:
        table = read_grid(file, headings, "query", delimiters)
    except InputError:
        # The fault is a table's only where a line has the heading beside others.
        text, names = fields.text_of(file), "|".join(headings)
        cell = rf'[ "]*({names})[ "]*'
        beside = rf"(?im)^({cell}[,;\t|]+[^,;|\s]|.*[,;\t|]{cell}([,;\t|]|$))"
        is_alone = delimiters == _NO_DELIMITER and re.search(rf"(?im)^{cell}[,;|]*$", text)
        if is_alone or workbooks.is_workbook(file) or re.search(beside, text[:10_000]):
            raise
        return None
    return None if table.position(headings) is None else table
